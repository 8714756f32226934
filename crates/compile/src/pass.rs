//! One look at one unit: its reads, its writes, and why it stops short.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::foreign::{FLUX, FLUX_INSTANCE, Kind, SVELTOS};
use swell_manifest::{Object, ObjectKey};

use crate::{
    Filter, Objects, Question, Unknown, World,
    json::{difference, texts},
    world::{APPLICATION, CONFIG_MAP},
};

/// Carries the [`Stop`] that ends a pass early.
pub type Result<T = (), E = Stop> = std::result::Result<T, E>;

/// Says why a pass cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Something has yet to be read. No status is written, so a restart shows in none.
    Pending,
    Waiting(String),
    /// It may clear without a change to the object.
    Failed {
        reason: &'static str,
        message: String,
    },
    /// Only a change to the object helps.
    Refused {
        reason: &'static str,
        message: String,
    },
}

impl Stop {
    pub fn failed(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Failed { reason, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Refused { reason: "InvalidSpec", message: message.into() }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Pending => "",
            Self::Waiting(message) | Self::Failed { message, .. } | Self::Refused { message, .. } => message,
        }
    }

    /// Says what it is about.
    pub fn about(mut self, subject: impl std::fmt::Display) -> Self {
        if let Self::Waiting(message) | Self::Failed { message, .. } | Self::Refused { message, .. } = &mut self {
            *message = format!("{subject}: {message}");
        }
        self
    }

    pub fn because(self, reason: &'static str) -> Self {
        match self {
            Self::Failed { message, .. } => Self::Failed { reason, message },
            other => other,
        }
    }
}

impl From<Unknown> for Stop {
    fn from(unknown: Unknown) -> Self {
        match unknown {
            Unknown::Pending => Self::Pending,
            Unknown::Failed(message) => Self::failed("ReadFailed", message),
        }
    }
}

/// Writes go to the hub, in order, and each is conditional on the version that was read. The first to fail ends them.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Kind, Value),
    /// A JSON merge patch.
    Patch(Kind, Arc<Value>, Value),
    Status(Kind, Arc<Value>, Value),
    Delete(Kind, Arc<Value>),
    /// Asks an Application's shard to restart one of its workloads.
    Restart(Arc<Value>, ObjectKey),
}

impl Write {
    /// Names it in a message, and among the refusals.
    pub fn describe(&self) -> String {
        let (verb, object) = match self {
            Self::Create(_, object) => ("create", object),
            Self::Patch(_, object, _) => ("update", &**object),
            Self::Status(_, object, _) => ("report on", &**object),
            Self::Delete(_, object) => ("delete", &**object),
            Self::Restart(_, key) => return format!("restart {key}"),
        };
        format!("{verb} {}", name_of(object))
    }
}

/// As messages name an object.
pub fn name_of(object: &Value) -> String {
    match object.namespace() {
        "" => format!("{} {}", object.kind(), object.name()),
        namespace => format!("{} {namespace}/{}", object.kind(), object.name()),
    }
}

/// Collects the reads and writes of one reconciliation of one unit.
pub struct Pass<'a> {
    world: &'a dyn World,
    /// The hub's.
    pub(crate) namespace: &'a str,
    pub(crate) now: Timestamp,
    /// What the API server said to writes of the last passes. They are not tried in this one, which reports them.
    refusals: &'a BTreeMap<String, String>,
    pub writes: Vec<Write>,
    /// When another pass is due, even if nothing changes.
    pub due: Option<Timestamp>,
}

impl<'a> Pass<'a> {
    pub fn new(
        world: &'a dyn World,
        namespace: &'a str,
        now: Timestamp,
        refusals: &'a BTreeMap<String, String>,
    ) -> Self {
        Self { world, namespace, now, refusals, writes: Vec::new(), due: None }
    }

    pub(crate) fn list(&self, objects: Objects, filter: Filter) -> Result<Vec<Arc<Value>>> {
        Ok(self.world.read(&Question::Objects(objects), filter)?)
    }

    /// The only object, or the only value, of an answer.
    pub(crate) fn ask(&self, question: Question) -> Result<Option<Arc<Value>>> {
        Ok(self.world.read(&question, Filter::All)?.pop())
    }

    pub(crate) fn find(&self, objects: Objects) -> Result<Option<Arc<Value>>> {
        // As a question, an empty name would mean all.
        if objects.name.is_empty() { Ok(None) } else { self.ask(Question::Objects(objects)) }
    }

    /// Kinds that hold units are watched whole; of others, only what is named.
    pub(crate) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Arc<Value>>> {
        let key = Filter::Key(format!("{namespace}/{name}"));
        if FLUX.contains(&kind) || SVELTOS.contains(&kind) || kind == FLUX_INSTANCE {
            Ok(self.list(Objects::of(kind), key)?.pop())
        } else if kind == APPLICATION {
            Ok(self.list(self.compiled(kind), key)?.pop())
        } else {
            self.find(Objects::of(kind).named(namespace, name))
        }
    }

    pub(crate) fn require(&self, kind: Kind, namespace: &str, name: &str) -> Result<Arc<Value>> {
        let missing = || Stop::failed("NotFound", format!("{} {namespace}/{name} not found", kind.kind));
        self.get(kind, namespace, name)?.ok_or_else(missing)
    }

    /// All that has been compiled of a kind, in the hub's namespace.
    pub(crate) fn compiled(&self, kind: Kind) -> Objects {
        Objects::of(kind).within(self.namespace).labelled(swell_api::names::COMPILED, "")
    }

    /// A key of `argocd-cm`.
    pub(crate) fn setting(&self, key: &str) -> Result<String> {
        let config = self.get(CONFIG_MAP, self.namespace, "argocd-cm")?;
        Ok(config.and_then(|config| Some(config["data"][key].as_str()?.trim().to_owned())).unwrap_or_default())
    }

    pub(crate) fn write(&mut self, write: Write) -> Result {
        let what = write.describe();
        match self.refusals.get(&what) {
            Some(why) => Err(Stop::failed("WriteRefused", format!("cannot {what}: {why}"))),
            None => {
                self.writes.push(write);
                Ok(())
            }
        }
    }

    /// Makes the live object equal to `wanted` in the parts that `wanted` has. Others' labels and annotations stay.
    pub(crate) fn put(&mut self, kind: Kind, live: Option<&Arc<Value>>, mut wanted: Value) -> Result {
        let Some(live) = live else {
            let api_version = if kind.group.is_empty() { kind.version.into() } else { kind.api_version() };
            (wanted["apiVersion"], wanted["kind"]) = (api_version.into(), kind.kind.into());
            return self.write(Write::Create(kind, wanted));
        };
        let mut next = Value::clone(live);
        for part in ["spec", "data"].into_iter().filter(|part| !wanted[*part].is_null()) {
            next[part] = wanted[part].clone();
        }
        texts(&wanted["metadata"]["labels"]).into_iter().for_each(|(key, value)| next.set_label(&key, value));
        texts(&wanted["metadata"]["annotations"]).into_iter().for_each(|(key, value)| next.set_annotation(&key, value));
        self.update(kind, live, &next)
    }

    pub(crate) fn update(&mut self, kind: Kind, live: &Arc<Value>, next: &Value) -> Result {
        difference(live, next).map_or(Ok(()), |patch| self.write(Write::Patch(kind, live.clone(), patch)))
    }

    pub(crate) fn report(&mut self, kind: Kind, live: &Arc<Value>, status: &Value) -> Result {
        let patch = difference(&live["status"], status);
        patch.map_or(Ok(()), |status| self.write(Write::Status(kind, live.clone(), json!({ "status": status }))))
    }

    pub(crate) fn delete(&mut self, kind: Kind, live: &Arc<Value>) -> Result {
        if live.is_deleting() { Ok(()) } else { self.write(Write::Delete(kind, live.clone())) }
    }

    pub(crate) fn set_finalizer(&mut self, kind: Kind, live: &Arc<Value>, finalizer: &str, is_wanted: bool) -> Result {
        let mut finalizers = live.list_at("/metadata/finalizers").to_vec();
        if finalizers.iter().any(|other| other == finalizer) == is_wanted {
            return Ok(());
        }
        finalizers.retain(|other| other != finalizer);
        finalizers.extend(is_wanted.then(|| finalizer.into()));
        self.write(Write::Patch(kind, live.clone(), json!({"metadata": {"finalizers": finalizers}})))
    }

    /// Whether `wait` has passed since `start`. If not, a pass is due when it has.
    pub(crate) fn has_passed(&mut self, start: Timestamp, wait: Duration) -> bool {
        let end = start.checked_add(wait).unwrap_or(Timestamp::MAX);
        if end > self.now {
            self.due = Some(self.due.map_or(end, |due| due.min(end)));
        }
        end <= self.now
    }

    pub(crate) fn salt(&self, application: &str) -> String {
        self.world.salt(application)
    }

    pub(crate) fn now_text(&self) -> String {
        format!("{:.0}", self.now)
    }
}
