//! A watch that never ends: it lists, follows, and lists again after any failure.

use std::{collections::VecDeque, time::Duration};

use futures::{StreamExt, stream, stream::BoxStream};
use kube::core::{
    ListMeta, ObjectList, Request, WatchEvent,
    params::{ListParams, WatchParams},
};
use serde_json::{Map, Value, value::RawValue};
use swell_manifest::Object;
use tokio::time::{Instant, timeout};

use crate::{ApiError, Client, Resource};

/// Small pages bound memory. A CRD can be a megabyte.
const PAGE: u32 = 200;
const CRD_PAGE: u32 = 20;

/// The server is asked to end each watch after so long. One that stays silent for longer has been cut unnoticed.
const WATCH_SECONDS: u32 = 290;
const WATCH_IDLE_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// Above the API server's own 60 s, so that its better message usually comes first.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);

/// A change is one thing that a watch reports.
pub enum Change {
    /// A full listing follows, in which every object is put again.
    Listing,
    Listed,
    Put(Value),
    /// If the watch missed the deletion, the object has only its type, namespace, name and uid.
    Deleted(Value),
    /// What was reported may be stale until the next [`Change::Listed`].
    Failed(ApiError),
}

/// A selection says which objects of a kind are watched.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Selection {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn named(namespace: &str, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..Self::in_namespace(namespace) }
    }

    async fn list(&self, kube: &kube::Client, resource: &Resource, token: Option<String>) -> kube::Result<Page> {
        let parameters = ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            limit: Some(if *resource == Resource::crds() { CRD_PAGE } else { PAGE }),
            continue_token: token,
            ..ListParams::default()
        };
        let request = Request::new(resource.collection_path(&self.namespace)).list(&parameters);
        let list: ObjectList<_> = kube.request(request.map_err(kube::Error::BuildRequest)?).await?;
        Ok(Page { objects: list.items.into(), end: Some(list.metadata) })
    }

    fn watch_request(&self, resource: &Resource, version: &str) -> kube::Result<http::Request<Vec<u8>>> {
        let parameters = WatchParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = Request::new(resource.collection_path(&self.namespace)).watch(&parameters, version);
        request.map_err(kube::Error::BuildRequest)
    }
}

struct Watch {
    kube: kube::Client,
    resource: Resource,
    selection: Selection,
    stage: Stage,
    failures: u32,
    /// When the latest watch request was sent.
    opened_at: Instant,
}

enum Stage {
    Starting,
    Listing(Page),
    /// Between two requests, with the resourceVersion to go on from.
    Resuming(String),
    Following(String, BoxStream<'static, kube::Result<WatchEvent<Fields>>>),
}

type Fields = Map<String, Value>;

/// Each object is text until its turn comes: as trees, a page would be ten times as large. kube's `watcher` has no
/// way to do that.
#[derive(Default)]
struct Page {
    objects: VecDeque<Box<RawValue>>,
    /// `None` before the first page.
    end: Option<ListMeta>,
}

impl Client {
    /// Returns the watch's own changes, which do not say what a new listing left out.
    pub(crate) fn changes(&self, resource: &Resource, selection: Selection) -> BoxStream<'static, Change> {
        let watch = Watch::new(self.kube.clone(), resource.clone(), selection);
        stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    /// Lists once and then follows, but ends at the first failure, or when a connection ends before its time.
    pub fn watch_until_cut(&self, resource: &Resource, selection: Selection) -> BoxStream<'static, Change> {
        let watch = Watch::new(self.kube.clone(), resource.clone(), selection);
        stream::unfold(watch, |mut watch| async { Some((watch.next_unless_cut().await?, watch)) }).boxed()
    }
}

impl Watch {
    fn new(kube: kube::Client, resource: Resource, selection: Selection) -> Self {
        Self { kube, resource, selection, stage: Stage::Starting, failures: 0, opened_at: Instant::now() }
    }

    async fn next_unless_cut(&mut self) -> Option<Change> {
        loop {
            if let Some(change) = self.advance().await.ok()? {
                return Some(change);
            }
            let has_run_its_time = self.opened_at.elapsed().as_secs() >= u64::from(WATCH_SECONDS);
            match self.stage {
                Stage::Starting => return None,
                Stage::Resuming(_) if !has_run_its_time => return None,
                _ => {}
            }
        }
    }

    async fn next(&mut self) -> Change {
        loop {
            match self.advance().await {
                Ok(Some(change)) => return change,
                Ok(None) => {}
                Err(error) => {
                    // Resuming would be cheaper, but gives no sign of success while the kind is quiet.
                    self.stage = Stage::Starting;
                    self.failures += 1;
                    if error.code() != Some(410) {
                        return Change::Failed(error);
                    }
                }
            }
        }
    }

    async fn advance(&mut self) -> Result<Option<Change>, ApiError> {
        match &mut self.stage {
            Stage::Starting => {
                if self.failures > 0 {
                    // The jitter spreads the listings after a server's restart, which ends every watch.
                    let delay = Duration::from_millis(50 << self.failures.min(7));
                    tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
                }
                self.stage = Stage::Listing(Page::default());
                Ok(Some(Change::Listing))
            }
            Stage::Listing(page) => match (page.objects.pop_front(), &page.end) {
                (Some(text), _) => {
                    let object = serde_json::from_str(text.get()).map_err(kube::Error::SerdeError)?;
                    Ok(Some(Change::Put(typed(object, &self.resource))))
                }
                (None, Some(end)) if end.continue_.as_ref().is_none_or(String::is_empty) => {
                    self.stage = Stage::Resuming(required_version(end.resource_version.as_deref())?);
                    // Not zero: a server that allows listing but not watching must not be hammered.
                    self.failures = self.failures.min(4);
                    Ok(Some(Change::Listed))
                }
                (None, end) => {
                    let token = end.as_ref().and_then(|end| end.continue_.clone());
                    let listed = timeout(PAGE_TIMEOUT, self.selection.list(&self.kube, &self.resource, token)).await;
                    *page = listed.map_err(|_| ApiError::timeout())??;
                    Ok(None)
                }
            },
            Stage::Resuming(version) => {
                let request = self.selection.watch_request(&self.resource, version)?;
                self.opened_at = Instant::now();
                self.stage = match timeout(WATCH_IDLE_TIMEOUT, self.kube.request_events(request)).await {
                    Ok(events) => Stage::Following(std::mem::take(version), events?.boxed()),
                    // A proxy may keep a quiet watch's headers back. Only a listing tells that from a dead link.
                    Err(_) => Stage::Starting,
                };
                Ok(None)
            }
            Stage::Following(version, events) => {
                let Ok(Some(event)) = timeout(WATCH_IDLE_TIMEOUT, events.next()).await else {
                    self.stage = Stage::Resuming(std::mem::take(version));
                    return Ok(None);
                };
                let (object, change): (_, fn(_) -> _) = match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Change::Put),
                    WatchEvent::Deleted(object) => (object, Change::Deleted),
                    WatchEvent::Bookmark(bookmark) => {
                        *version = bookmark.metadata.resource_version;
                        return Ok(None);
                    }
                    WatchEvent::Error(status) => return Err((*status).into()),
                };
                let object = typed(object, &self.resource);
                *version = required_version(Some(object.resource_version()))?;
                self.failures = 0;
                Ok(Some(change(object)))
            }
        }
    }
}

/// Items of a list come without their type.
fn typed(mut object: Fields, resource: &Resource) -> Value {
    object.insert("apiVersion".into(), resource.api_version().into());
    object.insert("kind".into(), resource.kind.as_str().into());
    object.into()
}

/// A watch from no version would not show what has been deleted since.
fn required_version(version: Option<&str>) -> Result<String, ApiError> {
    let missing = || ApiError::unanswered("it gives no resourceVersion to watch from");
    version.filter(|version| !version.is_empty()).map(String::from).ok_or_else(missing)
}

#[cfg(test)]
mod tests;
