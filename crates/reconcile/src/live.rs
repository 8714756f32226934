//! The questions that are asked about live objects, and what their answers mean.

use std::sync::Arc;

use swell_manifest::ObjectKey;
use swell_proto::{Judgement, Search, search::Cause};
use swell_sync::{Action, GroupKind, Observation, Target, Targets, Task, Verdict, Writing};

use crate::{rendered::Rendered, spec::Spec};

/// A `View` is what the health-assessor knows about an Application's objects.
#[derive(Default)]
pub struct View {
    pub observation: Observation,
    pub orphans: Vec<ObjectKey>,
    /// The images that the live objects name.
    pub images: Vec<String>,
    pub urls: Vec<String>,
}

/// A `Look` says whether a query also sets what the Application is woken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    Passive,
    /// With `creates_namespace`, the operation under way may create the namespace, whatever the spec says.
    Active {
        creates_namespace: bool,
    },
}

/// A `LiveQuery` asks about these targets, and about everything that the Application tracks.
pub struct LiveQuery {
    pub spec: Arc<Spec>,
    pub targets: Arc<Targets>,
    pub look: Look,
}

impl LiveQuery {
    /// Returns the objects to look at, whether or not the Application tracks them.
    pub fn keys(&self) -> Vec<ObjectKey> {
        let scope = &self.spec.scope;
        let mut keys: Vec<_> = self.targets.readable_keys().cloned().collect();
        if self.look == (Look::Active { creates_namespace: true }) || scope.options().is_on("CreateNamespace") {
            keys.extend(scope.namespace_key());
        }
        let allowed = self.targets.list.iter().filter(|target| target.forbidden.is_none());
        keys.extend(scope.namespaces_to_create(allowed.map(|target| &target.key)));
        keys.extend(scope.inheritance().keys);
        keys
    }

    /// Returns the search of the kinds that are not watched, while a refresh or a sync that was asked for is open.
    pub fn search(&self) -> Option<Search> {
        let (cause, id) = match (&self.spec.intent.refresh, self.spec.request) {
            _ if self.look == Look::Passive => return None,
            (refresh, _) if !refresh.is_empty() => (Cause::Refresh, refresh.clone()),
            (_, Some(request)) => (if request.prunes { Cause::Prune } else { Cause::Sync }, request.id.to_string()),
            (_, None) => return None,
        };
        Some(Search { cause: cause.into(), id })
    }

    /// Returns whether an object that nobody tracks or wants is shown as an orphan of this Application.
    pub fn is_orphan(&self, key: &ObjectKey) -> bool {
        let scope = &self.spec.scope;
        !swell_policy::is_orphan_ignored(&scope.project, key) && scope.permits(key).is_ok() && *key != scope.own_key
    }

    /// Returns further kinds in which the Application may track objects.
    pub fn kinds(&self) -> impl Iterator<Item = GroupKind> {
        let scope = &self.spec.scope;
        let kinds = self.spec.intent.known_kinds.iter().filter_map(|kind| GroupKind::parse(kind));
        kinds.filter(|kind| !scope.settings.excludes(kind, &scope.cluster.server))
    }
}

/// `DryRuns` asks the API server whether applying some of the targets would change anything.
pub struct DryRuns {
    pub spec: Arc<Spec>,
    pub rendered: Rendered,
    /// The targets' indexes, ascending.
    pub indexes: Vec<usize>,
}

impl DryRuns {
    /// Reads the manifests, which is work for the CPU.
    pub fn tasks(&self) -> (Writing, Vec<Task>) {
        let options = self.spec.scope.options();
        let mut bodies = self.rendered.manifests().reader();
        let task = |index: &usize| Task {
            action: Action::Apply,
            ..self.rendered.targets().list[*index].trial(bodies.get(*index), &options)
        };
        let mut writing = self.spec.scope.writing(&options, &self.rendered.kept_fields());
        // As in Argo CD, an Application that has no account to sync with is compared with the shard's own rights.
        if !self.spec.intent.sync_refusal.is_empty() {
            writing.user.clear();
        }
        (writing, self.indexes.iter().map(task).collect())
    }
}

/// Returns what an apply's answer says about a target.
pub fn verdict_of(target: &Target, judgement: &Judgement) -> Verdict {
    Verdict {
        in_sync: judgement.in_sync,
        accepted: true,
        desired: target.digest,
        fingerprint: judgement.fingerprint,
        version: judgement.resource_version.as_str().into(),
        expires: None,
        provisional_reason: None,
    }
}
