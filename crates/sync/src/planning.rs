//! Turns a comparison into a plan.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt::Display,
};

use serde_json::{Value, json};
use swell_api::{EndReason, Ending, ResourceResult, ResultCode, SelectedResource, SyncOperation, names};
use swell_drift::ignore;
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{
    Action, Comparison, Entry, Extra, GroupKind, KindInfo, Manifests, Observed, Options, Phase, Plan, Role, Scope,
    Standing, Task, flux,
    gate::{Fate, Propagation},
    records,
};

/// A change that prunes more objects than this, and over half of the Application, waits for a person.
const MASS_PRUNE: usize = 20;

/// Argo CD's order within a wave. Other kinds follow, by name.
const KIND_ORDER: [&str; 35] = [
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
];

/// A `Request` asks for the plan of one attempt at an operation.
pub struct Request<'a> {
    pub sync: &'a SyncOperation,
    pub automated: bool,
    pub run: String,
    /// Goes into generated hook names.
    pub revision: &'a str,
    /// When an operation that Argo CD began did so: the names of its hooks hold that time.
    pub argo_start: Option<i64>,
    pub kept_fields: &'a [ignore::Rule],
    pub resumed: &'a [ResourceResult],
}

/// A `Selection` tells in constant time whether a sync includes an object.
struct Selection(HashSet<ObjectKey>);

impl Selection {
    fn of(sync: &SyncOperation) -> Self {
        let key = |selected: &SelectedResource| {
            GroupKind::new(&selected.group, &selected.kind).key(&selected.namespace, &selected.name)
        };
        Self(sync.resources.iter().map(key).collect())
    }

    /// An empty selection includes everything, and an empty namespace stands for any.
    fn includes(&self, key: &ObjectKey) -> bool {
        self.0.is_empty() || self.0.contains(key) || self.0.contains(&GroupKind::of(key).key("", &key.name))
    }
}

/// `manifests` are the bodies of the comparison's entries, of which only those with a task are read. An error means that
/// nothing may be applied.
pub fn plan(scope: &Scope, comparison: &Comparison, manifests: &Manifests, request: &Request) -> Result<Plan, Ending> {
    let sync = request.sync;
    let options = Options::from_list(&sync.sync_options);
    let yields = (request.automated && scope.settings.protect_shared_objects) || scope.tier().is_some();
    if options.is_on("FailOnSharedResource")
        && let Some(shared) =
            comparison.conditions.iter().find(|condition| condition.r#type == swell_api::Condition::SHARED_RESOURCE)
    {
        let reason = if scope.tier().is_some() { EndReason::AwaitsOwner } else { EndReason::SharedObject };
        return Err(Ending::new(reason, format!("Shared resource found: {}", shared.message)));
    }

    let selection = Selection::of(sync);
    let recorded: HashSet<_> = request.resumed.iter().map(ResourceResult::key).collect();
    let prunes = prune_tasks(scope, comparison, sync, &selection, &options);
    let mass = if scope.settings.hold_mass_prunes { mass_prune(comparison, &prunes, request.resumed) } else { None };
    let prunes_last = prunes.iter().any(|(task, last)| *last && task.action == Action::Prune);
    let is_left = |entry: &Entry| yields && entry.held_by.is_some();
    // A self-heal looks at the release too: `helm uninstall` or `rollback` may be what it undoes.
    let checks_release = |entry: &Entry| {
        let is_checked = selection.includes(&entry.target.key) || (request.automated && !entry.is_out_of_sync());
        entry.target.is_marker() && is_checked && !is_left(entry)
    };
    let is_release = comparison.entries.iter().any(|entry| entry.target.is_marker());
    let runs_helm_hooks = (sync.runs_hooks() || request.automated) && comparison.entries.iter().any(checks_release);
    // No comparison shows ignored fields. As in Argo CD, a sync that is asked for gives them Git's values.
    let is_reset = !request.automated && !options.is_on("RespectIgnoreDifferences");
    let reset = ignoring(if is_reset { scope.writing(&options, &[]).ignored } else { Vec::new() });
    let mut tasks = Vec::new();
    let mut bodies = manifests.reader();
    for (index, entry) in comparison.entries.iter().enumerate() {
        let target = entry.target;
        if target.is_ordinary() && !is_left(entry) {
            // A last prune waits for everything else to be healthy, even in a sync of a few objects.
            let watched_only = prunes_last && !target.is_marker() && matches!(entry.standing, Standing::InSync { .. });
            let is_selected = selection.includes(&target.key);
            if is_selected || watched_only || checks_release(entry) {
                let manifest = bodies.get(index);
                // Unless told to wait, Helm runs post hooks at once, and some charts only become ready through them.
                let is_unawaited = is_release && !prunes_last && manifest.annotation(names::HEALTH_RULES).is_none();
                let mut task = apply_task(entry, manifest, request, &options)?;
                // Together, `Replace` and `Force` are how users have a Job run again on every sync. `Replace` alone
                // removes what others have added, which no comparison shows, so a person who asks for it gets it.
                let is_wanted = task.force || !(request.automated || target.is_marker());
                let is_rewritten = (task.replace && is_wanted) || (!is_release && reset.applies_to(&task.key));
                if is_rewritten && is_selected && !recorded.contains(&task.key) && !options.is_on("ApplyOutOfSyncOnly")
                {
                    task.in_sync_at = None;
                }
                let is_skipped = task.in_sync_at.is_some() && options.is_on("ApplyOutOfSyncOnly");
                // An Application that manages itself is not healthy before this very sync has ended.
                task.ungated =
                    task.key == scope.own_key || is_unawaited || (is_skipped && !scope.settings.gate_unchanged_objects);
                tasks.push(task);
            }
        } else if !target.is_ordinary() && (runs_helm_hooks || sync.runs_hooks()) {
            let manifest = bodies.get(index);
            let runs = if is_release && records::is_helm_hook(&manifest) { runs_helm_hooks } else { sync.runs_hooks() };
            if !runs {
                continue;
            }
            for phase in target.phases().iter().filter(|phase| !phase.is_deletion()) {
                tasks.push(hook_task(scope, entry, manifest.clone(), *phase, request, &options)?);
            }
        }
    }
    add_prunes(&mut tasks, prunes);
    records::restrict_hooks(&mut tasks);
    records::put_markers_last(&mut tasks, Task::writes_records);
    if options.is_on("CreateNamespace") {
        tasks.extend(destination_task(scope, comparison)?);
    }
    add_namespaces(&mut tasks, scope, comparison);
    order(&mut tasks);

    let propagation = match options.value("PrunePropagationPolicy") {
        Some("background") => Propagation::Background,
        Some("orphan") => Propagation::Orphan,
        _ => Propagation::Foreground,
    };
    Ok(Plan {
        run: request.run.clone(),
        tasks,
        writing: scope.writing(&options, request.kept_fields),
        options,
        dry_run: sync.dry_run,
        cascade: false,
        mass,
        propagation,
        yields,
        settle_millis: scope.settings.settle.as_millis() as u64,
        wave_delay_millis: scope.settings.wave_delay.as_millis() as u64,
        resumed: request.resumed.to_vec(),
    })
}

/// Returns rules that tell which objects have ignored fields, without the cost of compiling jq.
fn ignoring(mut rules: Vec<ignore::Rule>) -> ignore::Rules {
    rules.retain(|rule| rule.known_type_fields.is_empty());
    rules.iter_mut().for_each(|rule| rule.jq_path_expressions.clear());
    ignore::Rules::compile(rules).0
}

fn invalid(key: &ObjectKey, why: impl Display) -> Ending {
    Ending::new(EndReason::InvalidPlan, format!("one or more synchronization tasks are not valid: {key}: {why}"))
}

fn apply_task(entry: &Entry, manifest: Value, request: &Request, options: &Options) -> Result<Task, Ending> {
    let target = entry.target;
    if let Some(why) = &target.forbidden {
        return Err(invalid(&target.key, why));
    }
    let own = &target.directives.options;
    let on_object = |name| own.is_on(name) || entry.live.is_some_and(|live| live.options.is_on(name));
    let replace = options.is_on("Replace") || on_object("Replace");
    let force = request.sync.is_forced() || on_object("Force") || flux::forces(&manifest);
    Ok(Task {
        action: Action::Apply,
        wave: target.directives.wave,
        records: records::selector_of(&target.key),
        in_sync_at: match entry.standing {
            Standing::InSync { fingerprint } => Some(fingerprint),
            _ => None,
        },
        accepted: entry.standing == Standing::Differs { accepted: true } && !replace,
        replace,
        force,
        crd_included: target.crd_included,
        may_depend_on_others: options.is_on("SkipDryRunOnMissingResource") || own.is_on("SkipDryRunOnMissingResource"),
        planned_owner: entry.live.map(|live| live.owner.to_string()).unwrap_or_default(),
        ..target.trial(manifest, options)
    })
}

pub(crate) fn hook_task(
    scope: &Scope,
    entry: &Entry,
    manifest: Value,
    phase: Phase,
    request: &Request,
    options: &Options,
) -> Result<Task, Ending> {
    let mut task = apply_task(entry, manifest, request, options)?;
    if let Role::Hook { policy, .. } = entry.target.directives.role {
        task.action = Action::Hook(policy);
    }
    task.phase = phase;
    task.records = None;
    if entry.target.generated_name {
        // As long as Argo CD's suffix, so a name that fitted there fits here. Where it has the start
        // time, this has a number that a successor derives again.
        let revision: String = request.revision.chars().filter(char::is_ascii_alphanumeric).take(7).collect();
        let number =
            Digest::of_parts([request.run.as_str(), &entry.target.digest.to_string()]).short() % 10_000_000_000;
        let number = request.argo_start.map_or(number, i64::unsigned_abs);
        task.key.name += &format!("{revision}-{}-{number:010}", phase.name()).to_lowercase();
        task.manifest["metadata"]["name"] = task.key.name.as_str().into();
        task.manifest["metadata"].as_object_mut().map(|metadata| metadata.remove("generateName"));
        scope.settings.tracking.stamp(&mut task.manifest, &scope.app, &scope.spec.destination.namespace);
    }
    task.manifest.set_annotation(names::HOOK_RUN, format!("{}/{}", request.run, phase.name()));
    // It keeps a Job that deletes itself on finishing until its result has been recorded.
    let mut finalizers = task.manifest.list_at("/metadata/finalizers").to_vec();
    finalizers.retain(|finalizer| finalizer != names::HOOK_FINALIZER);
    finalizers.push(names::HOOK_FINALIZER.into());
    task.manifest["metadata"]["finalizers"] = finalizers.into();
    Ok(task)
}

/// Each prune, and whether it goes last.
fn prune_tasks(
    scope: &Scope,
    comparison: &Comparison,
    sync: &SyncOperation,
    selection: &Selection,
    options: &Options,
) -> Vec<(Task, bool)> {
    let task = |extra: &Extra| {
        let action = match extra.fate(scope, options) {
            _ if !sync.prune => Action::Keep("ignored (requires pruning)".into()),
            Fate::Keep(reason) => Action::Keep(format!("ignored ({reason})")),
            Fate::Delete(_) | Fate::Wait(_) | Fate::NeedsApproval(_) => Action::Prune,
        };
        let task = Task {
            key: extra.key.clone(),
            version: extra.live.api_version.to_string(),
            wave: extra.live.wave,
            action,
            marks: extra.marks.clone(),
            records: records::selector_of(extra.key),
            ..Task::default()
        };
        (task, options.is_on("PruneLast") || extra.live.options.is_on("PruneLast"))
    };
    comparison.prunable().filter(|extra| selection.includes(extra.key)).map(task).collect()
}

/// How many objects are pruned, and of how many, if that is too many. A resumed attempt counts those that have gone.
fn mass_prune(comparison: &Comparison, prunes: &[(Task, bool)], resumed: &[ResourceResult]) -> Option<(usize, usize)> {
    let has_gone = |result: &&ResourceResult| {
        result.status == Some(ResultCode::Pruned) && !comparison.observation.contains_key(&result.key())
    };
    let gone = resumed.iter().filter(has_gone).count();
    let pruned = gone + prunes.iter().filter(|(task, _)| task.action == Action::Prune).count();
    let wanted = comparison.entries.iter().filter(|entry| entry.target.is_ordinary() && entry.live.is_some());
    let existing = gone + comparison.prunable().count() + wanted.count();
    (pruned > MASS_PRUNE && pruned * 2 > existing).then_some((pruned, existing))
}

/// What was created last is removed first: the waves that hold prunes are mirrored.
fn add_prunes(tasks: &mut Vec<Task>, prunes: Vec<(Task, bool)>) {
    let waves: BTreeSet<_> = prunes.iter().map(|(task, _)| task.wave).collect();
    let synced = tasks.iter().filter(|task| task.phase == Phase::Sync).map(|task| task.wave);
    let highest = synced.chain(waves.iter().copied()).fold(0, i64::max);
    // Each wave has its mirror image, and its rank from the highest, which is 1.
    let mirrored: HashMap<i64, (i64, i64)> = waves.iter().rev().copied().zip(waves.iter().copied().zip(1..)).collect();
    for (mut task, last) in prunes {
        let (mirror, rank) = mirrored[&task.wave];
        task.wave = if last { highest.saturating_add(rank) } else { mirror };
        tasks.push(task);
    }
}

fn destination_task(scope: &Scope, comparison: &Comparison) -> Result<Option<Task>, Ending> {
    let Some(key) = scope.namespace_key() else { return Ok(None) };
    let metadata = scope.spec.sync_policy.as_ref().and_then(|policy| policy.managed_namespace_metadata.as_ref());
    let is_missing = comparison.observation.get(&key) == Some(&Observed::Absent);
    if is_in_git(comparison, &key) || (!is_missing && metadata.is_none()) {
        return Ok(None);
    }
    scope.permits(&key).map_err(|why| invalid(&key, why))?;

    let mut task = namespace_task(key, json!(metadata.cloned().unwrap_or_default()));
    // Argo CD puts it there, so without it every switch between the two would write the Namespace. Options that the
    // metadata has itself are kept, since they may forbid a deletion.
    if metadata.is_some() && task.manifest.annotation(names::SYNC_OPTIONS).is_none() {
        task.manifest.set_annotation(names::SYNC_OPTIONS, "ServerSideApply=true");
    }
    Ok(Some(task))
}

fn is_in_git(comparison: &Comparison, key: &ObjectKey) -> bool {
    comparison.entries.iter().any(|entry| entry.target.is_ordinary() && entry.target.key == *key)
}

fn add_namespaces(tasks: &mut Vec<Task>, scope: &Scope, comparison: &Comparison) {
    let mut missing = scope.namespaces_to_create(tasks.iter().filter(|task| !task.is_prune()).map(|task| &task.key));
    missing.retain(|key| comparison.observation.get(key) == Some(&Observed::Absent));
    let in_git = comparison.entries.iter().map(|entry| entry.target).filter(|target| target.is_ordinary());
    for key in in_git.map(|target| &target.key).chain(tasks.iter().map(|task| &task.key)) {
        missing.remove(key);
    }
    tasks.extend(missing.into_iter().map(|key| namespace_task(key, json!({}))));
}

fn namespace_task(key: ObjectKey, metadata: Value) -> Task {
    let mut manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    manifest["metadata"]["name"] = key.name.as_str().into();
    Task {
        key,
        version: "v1".into(),
        phase: Phase::PreSync,
        wave: i64::MIN,
        action: Action::EnsureNamespace,
        manifest,
        validate: true,
        ..Task::default()
    }
}

pub(crate) fn order(tasks: &mut [Task]) {
    // A Namespace or a CRD moves up to the first object that needs it.
    let mut first_need: HashMap<ObjectKey, (Phase, i64)> = HashMap::new();
    let definitions: HashMap<_, _> = (tasks.iter().filter(|task| !task.is_prune() && GroupKind::crd().is(&task.key)))
        .map(|task| (KindInfo::from_crd(&task.manifest).0, task.key.clone()))
        .collect();
    for task in tasks.iter().filter(|task| !task.is_prune()) {
        let namespace = GroupKind::namespace().key("", &task.key.namespace);
        for needed in [Some(namespace), definitions.get(&GroupKind::of(&task.key)).cloned()].into_iter().flatten() {
            first_need.entry(needed).and_modify(|step| *step = task.step().min(*step)).or_insert(task.step());
        }
    }
    for task in tasks.iter_mut() {
        task.crd_included &= definitions.contains_key(&GroupKind::of(&task.key));
        if let Some(step) =
            first_need.get(&task.key).filter(|step| task.action == Action::Apply && **step < task.step())
        {
            task.phase = step.0;
            task.wave = step.1;
        }
        if task.phase == Phase::SyncFail {
            task.wave = 0;
        }
    }
    tasks.sort_by_cached_key(|task| {
        (task.step(), !task.is_prune(), kind_rank(task), task.key.kind.clone(), task.key.name.clone())
    });
}

/// A custom kind that shares a built-in one's name must still follow its CRD.
pub(crate) fn kind_rank(task: &Task) -> usize {
    KIND_ORDER.iter().position(|kind| *kind == task.key.kind && !task.crd_included).unwrap_or(KIND_ORDER.len())
}

#[cfg(test)]
mod tests;
