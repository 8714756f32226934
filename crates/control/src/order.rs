//! Order between Applications: `swell.cd/depends-on`, and sync waves among siblings.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use swell_api::{ApplicationStatus, Cause, Reason, SyncCode, Time, Wait, names};
use swell_policy::{may_name, project_or_default};
use swell_proto::{Dependencies, DependencyCommit};

use crate::application::Application;

/// A set or a chart creates its Applications in no particular order, within about this long.
const SIBLINGS_ARRIVE: std::time::Duration = std::time::Duration::from_secs(3);
/// Beyond this many, a wave is awaited as a whole, or each sibling's progress would rewrite every later one's status.
const NAMED_SIBLINGS: usize = 5;

/// `namespace/name`.
type Id = String;

/// All that other Applications need to know of one.
#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    uid: String,
    name: String,
    project: String,
    depends_on: Vec<Id>,
    /// What created it, and its wave among what else that created.
    family: Option<(String, i64)>,
    created: Time,
    is_ready: bool,
    /// Each branch that it follows, and the commit that it was compared to.
    commits: Vec<(String, String)>,
    is_deleted: bool,
}

/// Knows which Applications wait for which.
#[derive(Default)]
pub struct Order {
    nodes: HashMap<Id, Node>,
    dependents: HashMap<Id, BTreeSet<Id>>,
    families: HashMap<String, BTreeMap<i64, BTreeSet<Id>>>,
}

/// Says what its place in the order means for one Application.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub dependencies: Option<Dependencies>,
    /// A missing name or a cycle.
    pub error: Option<String>,
}

fn id(app: &Application) -> Id {
    format!("{}/{}", app.namespace, app.name)
}

/// The gate may be holding an object for the very Application that depends on this one, and takes it only by syncing.
fn only_awaits_prunes(status: &ApplicationStatus) -> bool {
    status.sync.status == SyncCode::OutOfSync
        && status.resources.iter().all(|row| row.status != Some(SyncCode::OutOfSync) || row.requires_pruning)
        && status.conditions.iter().any(|condition| condition.cause.reason == Reason::PruneHeld)
}

impl Node {
    fn of(app: &Application, orders_siblings: bool) -> Self {
        let names =
            app.annotations.get(names::DEPENDS_ON).into_iter().flat_map(|list| list.split([',', '\n'])).map(str::trim);
        let qualify =
            |name: &str| if name.contains('/') { name.to_owned() } else { format!("{}/{name}", app.namespace) };
        let wave = app.annotations.get(names::SYNC_WAVE).and_then(|wave| wave.parse().ok()).unwrap_or(0);
        let (spec, status) = (app.spec.clone().unwrap_or_default(), &app.status);
        let compared = &status.sync.compared_to;
        let is_current = (compared.source.iter().chain(&compared.sources)).eq(spec.all_sources())
            && compared.destination == spec.destination;
        let is_idle =
            app.operation.is_none() && status.operation_state.as_ref().is_none_or(|state| state.is_finished());
        // A failed PostSync hook leaves an Application Synced and Healthy.
        let revisions =
            if spec.is_multi_source() { status.sync.revisions.clone() } else { vec![status.sync.revision.clone()] };
        let failed_here = status.operation_state.as_ref().is_some_and(|state| {
            state.phase.is_failure()
                && !state.was_superseded()
                && state.sync_result.as_ref().is_some_and(|result| result.all_revisions() == revisions)
        });
        let creator = if orders_siblings { app.creator.as_ref() } else { None };
        Self {
            uid: app.uid.clone(),
            name: app.name.clone(),
            depends_on: names.filter(|name| !name.is_empty()).map(qualify).collect(),
            family: creator.map(|creator| (format!("{}/{creator}", app.namespace), wave)),
            created: app.created,
            is_ready: is_current
                && is_idle
                && !failed_here
                && !app.is_deleted()
                && (status.sync.status == SyncCode::Synced || only_awaits_prunes(status))
                && status.health.status == "Healthy",
            commits: swell_policy::branches(spec.all_sources(), &revisions),
            is_deleted: app.is_deleted(),
            project: project_or_default(&spec.project).to_owned(),
        }
    }
}

impl Order {
    /// Returns the uids of the Applications whose placement may have changed.
    pub fn put(&mut self, app: &Application, orders_siblings: bool) -> Vec<String> {
        let (id, node) = (id(app), Node::of(app, orders_siblings));
        if self.nodes.get(&id) == Some(&node) {
            return Vec::new();
        }
        let mut affected = self.unlink(&id);
        for dependency in &node.depends_on {
            self.dependents.entry(dependency.clone()).or_default().insert(id.clone());
        }
        if let Some((family, wave)) = &node.family {
            self.families.entry(family.clone()).or_default().entry(*wave).or_default().insert(id.clone());
        }
        self.nodes.insert(id.clone(), node);
        affected.extend(self.around(&id));
        affected
    }

    pub fn remove(&mut self, app: &Application) -> Vec<String> {
        let id = id(app);
        // Its name may have been taken again already.
        if self.nodes.get(&id).is_some_and(|node| node.uid == app.uid) { self.unlink(&id) } else { Vec::new() }
    }

    fn unlink(&mut self, id: &Id) -> Vec<String> {
        let affected = self.around(id);
        let Some(node) = self.nodes.remove(id) else { return affected };
        for dependency in &node.depends_on {
            if self
                .dependents
                .get_mut(dependency)
                .is_some_and(|dependents| dependents.remove(id) && dependents.is_empty())
            {
                self.dependents.remove(dependency);
            }
        }
        if let Some((family, wave)) = &node.family
            && let Some(waves) = self.families.get_mut(family)
        {
            waves.entry(*wave).or_default().remove(id);
            waves.retain(|_, members| !members.is_empty());
            if waves.is_empty() {
                self.families.remove(family);
            }
        }
        affected
    }

    /// Itself, what it names, its siblings of other waves, and whatever leads to it, which a cycle may.
    fn around(&self, id: &Id) -> Vec<String> {
        let (mut reached, mut frontier) = (BTreeSet::from([id]), vec![id]);
        while let Some(next) = frontier.pop() {
            frontier
                .extend(self.dependents.get(next).into_iter().flatten().filter(|dependent| reached.insert(dependent)));
        }
        if let Some(node) = self.nodes.get(id) {
            reached.extend(&node.depends_on);
            reached.extend(self.waves(node).filter(|(order, ..)| order.is_ne()).flat_map(|(.., members)| members));
        }
        reached.into_iter().filter_map(|id| Some(self.nodes.get(id)?.uid.clone())).collect()
    }

    /// Its family's waves, each with how it compares to its own.
    fn waves<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (std::cmp::Ordering, i64, &'a BTreeSet<Id>)> {
        let family = node.family.iter().filter_map(|(family, own)| Some((self.families.get(family)?, own)));
        family.flat_map(|(waves, own)| waves.iter().map(move |(wave, members)| (wave.cmp(own), *wave, members)))
    }

    /// Whether anything waits for this Application's status.
    pub fn is_awaited(&self, app: &Application) -> bool {
        let id = id(app);
        self.dependents.contains_key(&id)
            || self.nodes.get(&id).is_some_and(|node| self.waves(node).any(|(order, ..)| order.is_gt()))
    }

    pub fn placement(&self, app: &Application) -> Placement {
        let id = id(app);
        let Some(node) = self.nodes.get(&id) else { return Placement::default() };
        let cycle =
            self.cycle(&id).map(|cycle| format!("{} goes in a circle: {}", names::DEPENDS_ON, cycle.join(" → ")));
        if node.is_deleted {
            // In a cycle, each would wait for the others to go.
            let waiting = if cycle.is_none() { self.dependent(&id, node) } else { None };
            return Placement { dependencies: waiting.map(Dependencies::from), error: None };
        }
        let missing = node.depends_on.iter().find(|dependency| !self.nodes.contains_key(*dependency));
        let error = cycle
            .or(missing
                .map(|missing| format!("{} names application {missing}, which does not exist", names::DEPENDS_ON)));
        let dependencies = match &error {
            Some(error) => Some(Wait::new(Reason::InvalidDependency, format!("waiting, because {error}")).into()),
            None => self.dependencies(node),
        };
        Placement { dependencies, error }
    }

    fn dependencies(&self, node: &Node) -> Option<Dependencies> {
        if node.depends_on.is_empty() && node.family.is_none() {
            return None;
        }
        let named = node.depends_on.iter().map(|id| (id, None));
        let earlier = self.waves(node).filter(|(order, ..)| order.is_lt());
        let siblings = earlier.flat_map(|(_, wave, members)| {
            members.iter().map(move |id| (id, (members.len() > NAMED_SIBLINGS).then_some(wave)))
        });

        let mut dependencies = Dependencies::default();
        for (other, crowded_wave) in named.chain(siblings).filter_map(|(id, wave)| Some((self.nodes.get(id)?, wave))) {
            let is_unnamed = crowded_wave.is_some() || !self.may_name(other, node);
            let wave = other.family.as_ref().and_then(|(_, wave)| is_unnamed.then_some(*wave));
            let name = || wave.map_or_else(|| other.name.clone(), |wave| format!("wave {wave}"));
            if !other.is_ready {
                let cause =
                    Cause::from(Reason::Dependency).with_application(wave.is_none().then_some(other.name.as_str()));
                let message = format!("waiting for application {} to be Synced and Healthy", name());
                return Some(Wait::new(cause, message).into());
            }
            for (branch, commit) in
                other.commits.iter().filter(|(branch, _)| node.commits.iter().any(|own| own.0 == *branch))
            {
                if !dependencies.commits.iter().any(|known| (&known.branch, &known.commit) == (branch, commit)) {
                    dependencies.commits.push(DependencyCommit {
                        application: name(),
                        is_wave: wave.is_some(),
                        branch: branch.clone(),
                        commit: commit.clone(),
                    });
                }
            }
        }
        if node.family.is_some() {
            dependencies.not_before = node.created.after(SIBLINGS_ARRIVE).to_string();
        }
        Some(dependencies)
    }

    /// Why a deletion waits. Another project's Application cannot hold it for ever just by naming it.
    fn dependent(&self, id: &Id, node: &Node) -> Option<Wait> {
        let named = self.dependents.get(id).into_iter().flatten().filter_map(|id| self.nodes.get(id));
        let later = self
            .waves(node)
            .filter(|(order, ..)| order.is_gt())
            .flat_map(|(.., members)| members)
            .filter_map(|id| self.nodes.get(id));
        let holder =
            named.filter(|other| other.project == node.project).chain(later.filter(|other| other.is_deleted)).next()?;
        let name = self.may_name(holder, node).then_some(holder.name.as_str());
        let message: String = match holder.is_deleted {
            true if name.is_none() => {
                "waiting for an application of another project, which comes after this one, to be deleted".into()
            }
            true => format!("waiting for application {}, which comes after this one, to be deleted", holder.name),
            false => format!(
                "application {} depends on this one: delete it, or change its {}",
                holder.name,
                names::DEPENDS_ON
            ),
        };
        Some(Wait::new(Cause::from(Reason::Dependency).with_application(name), message))
    }

    /// A tenant learns no name in another project, but those that it has written itself.
    fn may_name(&self, other: &Node, reader: &Node) -> bool {
        let is_named = |id: &Id| self.nodes.get(id).is_some_and(|named| named.uid == other.uid);
        may_name(&other.project, &reader.project) || reader.depends_on.iter().any(is_named)
    }

    fn shown<'a>(&self, other: &'a Node, reader: &Node) -> &'a str {
        if self.may_name(other, reader) { &other.name } else { "(of another project)" }
    }

    /// The names along a way from an Application back to itself.
    fn cycle(&self, start: &Id) -> Option<Vec<&str>> {
        let mut came_from: HashMap<&Id, &Id> = HashMap::new();
        let mut frontier = vec![self.nodes.get_key_value(start)?.0];
        while !came_from.contains_key(start)
            && let Some(id) = frontier.pop()
        {
            for next in self.nodes.get(id).into_iter().flat_map(|node| &node.depends_on) {
                came_from.entry(next).or_insert_with(|| {
                    frontier.push(next);
                    id
                });
            }
        }
        let back = std::iter::successors(Some(*came_from.get(start)?), |id| (*id != start).then(|| came_from[id]));
        let mut names: Vec<_> =
            [start].into_iter().chain(back).map(|id| self.shown(&self.nodes[id], &self.nodes[start])).collect();
        names.reverse();
        Some(names)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn app(name: &str, depends_on: &str, project: &str) -> Application {
        let metadata =
            json!({"namespace": "hub", "name": name, "uid": name, "annotations": {names::DEPENDS_ON: depends_on}});
        Application::read(&json!({"metadata": metadata, "spec": {"project": project}}), None)
    }

    #[test]
    fn a_cycle_is_named_and_mending_it_wakes_all_of_it() {
        let apps = [app("a", "b", ""), app("b", "c", ""), app("c", "a", ""), app("outside", "a", "")];
        let mut order = Order::default();
        apps.iter().for_each(|app| drop(order.put(app, false)));
        assert_eq!(order.placement(&apps[0]).error.unwrap(), "swell.cd/depends-on goes in a circle: a → b → c → a");
        assert_eq!(order.placement(&apps[3]).error, None);

        let affected = order.put(&app("c", "", ""), false);
        assert!(["a", "b"].iter().all(|uid| affected.contains(&uid.to_string())));
        assert_eq!(order.placement(&apps[0]).error, None);
    }

    #[test]
    fn a_cycle_names_no_application_of_another_project_that_its_reader_has_not_named() {
        let apps = [app("a", "b", "tenant"), app("b", "c", "other"), app("c", "a", "other")];
        let mut order = Order::default();
        apps.iter().for_each(|app| drop(order.put(app, false)));
        assert!(order.placement(&apps[0]).error.unwrap().ends_with("a → b → (of another project) → a"));
    }

    #[test]
    fn a_prune_that_the_gate_holds_does_not_hold_the_dependents() {
        for (reason, requires_pruning, waits) in
            [(Reason::PruneHeld, true, false), (Reason::PruneHeld, false, true), (Reason::Window, true, true)]
        {
            let (mut base, web) = (app("base", "", ""), app("web", "base", ""));
            let resources = json!([{"status": "OutOfSync", "requiresPruning": requires_pruning}]);
            let status =
                json!({"sync": {"status": "OutOfSync"}, "health": {"status": "Healthy"}, "resources": resources});
            base.status = serde_json::from_value(status).unwrap();
            base.status.conditions.push(swell_api::Wait::new(reason, "").into());
            let mut order = Order::default();
            order.put(&base, false);
            order.put(&web, false);
            assert_eq!(!order.placement(&web).dependencies.unwrap().waiting.is_empty(), waits, "{reason:?}");
        }
    }

    #[test]
    fn only_its_own_project_can_hold_a_deletion() {
        let base = Application { deleted_at: "now".into(), ..app("base", "", "platform") };
        let mut order = Order::default();
        order.put(&base, false);
        order.put(&app("stranger", "base", "tenant"), false);
        assert_eq!(order.placement(&base).dependencies, None);
        order.put(&app("colleague", "base", "platform"), false);
        assert!(order.placement(&base).dependencies.unwrap().waiting.contains("colleague depends on this one"));
    }
}
