//! Which Applications may be about to want an object that another one is about to delete.

use std::collections::{HashMap, HashSet};

use swell_api::{ApplicationSpec, ResourceStatus, SyncCode, SyncStatus, source::ApplicationSource};
use swell_policy::{
    branches, is_at_another_commit, may_name, mention, normalize_url, project_or_default, repository_of,
};
use swell_proto::{BranchCommit, Comparison, Newcomer, Outlook, OutlookRequest, PendingChild, Report, SetProgress};

use crate::{
    application::Application,
    join::normalized,
    world::{HUB, World},
};

/// An Application, with what has been published for it and reported of it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub app: &'a Application,
    pub cluster: &'a str,
    /// Empty if it is invalid or paused.
    pub slot_id: &'a str,
    pub report: Option<&'a Report>,
}

impl<'a> Member<'a> {
    /// The comparison of its present sources.
    fn comparison(&self) -> Option<&'a Comparison> {
        self.report?.comparison.as_ref().filter(|comparison| comparison.slot_id == self.slot_id)
    }

    fn spec(&self) -> Option<&'a ApplicationSpec> {
        self.app.spec.as_ref().ok()
    }

    fn project(&self) -> &'a str {
        project_or_default(self.spec().map_or("", |spec| &spec.project))
    }

    fn namespace(&self) -> &'a str {
        self.spec().map_or("", |spec| &spec.destination.namespace)
    }

    fn sources(&self) -> &'a [ApplicationSource] {
        self.spec().map_or(&[], ApplicationSpec::all_sources)
    }

    fn reads(&self, request: &OutlookRequest) -> bool {
        self.sources().iter().any(|source| is_of_repository(&request.commits, &normalize_url(&source.repo_url)))
    }

    /// No shard has ever said what it wants with these sources.
    fn is_unrendered(&self) -> bool {
        let compared = &self.app.status.sync.compared_to;
        let known = if compared.sources.is_empty() { compared.source.as_slice() } else { &compared.sources };
        self.comparison().is_none() && normalized(known) != normalized(self.sources())
    }
}

/// The uid of the set that made it. A Helm release that did is named with a slash.
fn set_of(app: &Application) -> Option<&str> {
    app.creator.as_deref().filter(|creator| !creator.contains('/'))
}

fn is_of_repository(commits: &[BranchCommit], repository: &str) -> bool {
    commits.iter().any(|own| repository_of(&own.branch) == repository)
}

fn pairs(commits: &[BranchCommit]) -> impl Iterator<Item = (&String, &String)> + Clone {
    commits.iter().map(|at| (&at.branch, &at.commit))
}

fn is_child(resource: &ResourceStatus) -> bool {
    swell_policy::is_child(&resource.group, &resource.kind)
}

/// An Application that deploys Applications or sets, or is placed to.
struct Parent<'a> {
    member: Member<'a>,
    /// `None` until its present sources have been compared.
    sync: Option<SyncStatus>,
    children: Vec<ResourceStatus>,
}

impl<'a> Parent<'a> {
    fn of(member: Member<'a>, world: &World) -> Option<Self> {
        let (app, comparison) = (member.app, member.comparison());
        let may_have_children = member.namespace() == world.namespace
            || app.status.resources.iter().any(is_child)
            || comparison.is_some_and(|comparison| !comparison.pending_children.is_empty());
        // Only a parent that deploys to the hub creates Applications for it.
        if member.cluster != HUB || member.slot_id.is_empty() || app.is_deleted() || !may_have_children {
            return None;
        }
        let reported = comparison.and_then(|comparison| serde_json::from_str(&comparison.resources_json).ok());
        let mut children: Vec<ResourceStatus> = reported.unwrap_or_else(|| app.status.resources.clone());
        children.retain(is_child);
        let sync = comparison.and_then(|comparison| serde_json::from_str(&comparison.sync_json).ok());
        Some(Self { member, sync, children })
    }

    fn is_behind(&self, request: &OutlookRequest) -> bool {
        self.sync.as_ref().is_none_or(|sync| {
            let revisions =
                if sync.revisions.is_empty() { std::slice::from_ref(&sync.revision) } else { &sync.revisions };
            let commits = branches(self.member.sources(), revisions);
            // If the parent's commit is the newer one, the asker will follow.
            is_at_another_commit(commits.iter().map(|(branch, commit)| (branch, commit)), pairs(&request.commits))
        })
    }

    /// Nobody waits for it to catch up, since it may never. Its status also says so when no shard reports on it.
    fn is_broken(&self, request: &OutlookRequest) -> bool {
        let stored = &self.member.app.status;
        let was_broken = stored.sync.status == SyncCode::Unknown && !stored.conditions.is_empty();
        self.sync.as_ref().is_some_and(|sync| sync.status == SyncCode::Unknown)
            || (was_broken && self.is_behind(request))
    }

    fn has_child(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.children.iter().any(|child| (&*child.kind, &*child.namespace, &*child.name) == (kind, namespace, name))
    }
}

/// All Applications and sets at one moment.
pub struct Fleet<'a> {
    world: &'a World,
    members: HashMap<&'a str, Member<'a>>,
    names: HashSet<(&'a str, &'a str)>,
    parents: Vec<Parent<'a>>,
    unrendered: Vec<Member<'a>>,
    /// `None` if no generator answers.
    sets: Option<&'a [SetProgress]>,
    /// How many Applications each set has, by its uid.
    generated: HashMap<&'a str, u64>,
}

impl<'a> Fleet<'a> {
    /// `members` are those of `all` that are on a cluster.
    pub fn new(
        all: &[&'a Application],
        mut members: Vec<Member<'a>>,
        sets: Option<&'a [SetProgress]>,
        world: &'a World,
    ) -> Self {
        // Equal situations must give equal answers.
        members.sort_by_key(|member| &member.app.uid);
        let mut generated = HashMap::new();
        for set in all.iter().filter_map(|app| set_of(app)) {
            *generated.entry(set).or_default() += 1;
        }
        Self {
            world,
            names: all.iter().map(|app| (&*app.namespace, &*app.name)).collect(),
            parents: members.iter().filter_map(|member| Parent::of(*member, world)).collect(),
            unrendered: members
                .iter()
                .copied()
                .filter(|member| !member.app.is_deleted() && member.is_unrendered())
                .collect(),
            members: members.into_iter().map(|member| (&*member.app.uid, member)).collect(),
            sets,
            generated,
        }
    }

    /// `None` if the Application has gone.
    pub fn outlook(&self, uid: &str, request: &OutlookRequest) -> Option<Outlook> {
        let asker = *self.members.get(uid)?;
        let mut outlook = Outlook { request_id: request.id.clone(), ..Outlook::default() };
        self.add_parents(asker, request, &mut outlook);
        self.add_sets(asker, request, &mut outlook);
        let is_near = |other: &&Member| {
            other.app.uid != uid
                && other.cluster == asker.cluster
                && (other.reads(request) || other.namespace() == asker.namespace())
        };
        for other in self.unrendered.iter().filter(is_near) {
            if !other.slot_id.is_empty() {
                outlook.unrendered = self.mention(*other, asker);
            } else if other.app.status.resources.is_empty() && !other.app.is_skipped() && other.reads(request) {
                // It is new and invalid, as when its project is yet to come.
                let creator = format!("the owner of {}", self.mention(*other, asker));
                outlook.newcomers.push(Newcomer {
                    creator,
                    namespace: Some(other.namespace().into()),
                    is_imminent: false,
                });
            }
        }
        outlook.newcomers.sort_by(|a, b| (!a.is_imminent, &a.namespace).cmp(&(!b.is_imminent, &b.namespace)));
        outlook.newcomers.dedup_by(|a, b| a.namespace == b.namespace);
        Some(outlook)
    }

    fn add_parents(&self, asker: Member, request: &OutlookRequest, outlook: &mut Outlook) {
        let own_set = self.sets.into_iter().flatten().find(|set| set_of(asker.app) == Some(&set.uid));
        for parent in &self.parents {
            let is_self = parent.member.app.uid == asker.app.uid;
            let is_own = parent.has_child("Application", &asker.app.namespace, &asker.app.name)
                || own_set.is_some_and(|set| parent.has_child("ApplicationSet", &asker.app.namespace, &set.name));
            if !is_self && !is_own && !parent.member.reads(request) {
                continue;
            }
            let name = self.mention(parent.member, asker);
            if parent.is_broken(request) {
                // The commit that broke it may have added a child. A deletion cannot be its doing.
                if is_own && !is_self && !asker.app.is_deleted() && parent.member.reads(request) {
                    outlook.broken_parent = name;
                }
                continue;
            }
            let is_unseen = |child: &ResourceStatus| {
                child.kind == "Application"
                    && child.status == Some(SyncCode::Synced)
                    && self.world.manages(&child.namespace)
                    && !self.names.contains(&(&*child.namespace, &*child.name))
            };
            if parent.is_behind(request) || parent.children.iter().any(is_unseen) {
                outlook.creator_behind = name;
                continue;
            }
            let is_related = is_self || is_own || parent.member.project() == asker.project();
            let pending = parent.member.comparison().into_iter().flat_map(|comparison| &comparison.pending_children);
            if set_of(asker.app).is_some() && pending.clone().any(|child| self.succeeds(child, asker)) {
                outlook.successor.clone_from(&name);
            }
            outlook.newcomers.extend(pending.filter_map(|child| self.newcomer(child, &name, is_related, asker)));
        }
    }

    fn add_sets(&self, asker: Member, request: &OutlookRequest, outlook: &mut Outlook) {
        let Some(sets) = self.sets else {
            let is_generated = |other: &Member| {
                set_of(other.app).is_some() && (other.app.uid == asker.app.uid || other.reads(request))
            };
            if self.members.values().any(is_generated) {
                outlook.creator_behind = "the generator, which does not answer,".into();
            }
            return;
        };
        for set in sets {
            let is_own = set_of(asker.app) == Some(&set.uid);
            if !is_own
                && !set.commits.iter().any(|theirs| is_of_repository(&request.commits, repository_of(&theirs.branch)))
            {
                continue;
            }
            let name = if is_own { format!("ApplicationSet {}", set.name) } else { "an ApplicationSet".into() };
            if is_at_another_commit(pairs(&set.commits), pairs(&request.commits))
                || self.generated.get(&*set.uid).copied().unwrap_or(0) < set.applications
            {
                outlook.creator_behind = name;
                continue;
            }
            if !is_own && set.pending.iter().any(|child| self.succeeds(child, asker)) {
                outlook.successor.clone_from(&name);
            }
            outlook.newcomers.extend(set.pending.iter().filter_map(|child| self.newcomer(child, &name, is_own, asker)));
        }
    }

    /// A write that is under way, and close to the asker, may take any of its objects. One that waits for a person may
    /// wait for ever, so it counts only in its destination namespace, and only if the child is new.
    fn newcomer(&self, child: &PendingChild, creator: &str, is_related: bool, asker: Member) -> Option<Newcomer> {
        let key = (child.namespace.as_str(), child.name.as_str());
        let is_new = child.is_missing && (child.is_set || !self.names.contains(&key));
        let is_changing = !child.is_missing && child.is_imminent && key != (&*asker.app.namespace, &*asker.app.name);
        let is_anywhere = child.is_imminent && (is_related || project_or_default(&child.project) == asker.project());
        let is_near = if child.is_set { is_related && child.is_imminent } else { self.shares_cluster(child, asker) };
        ((is_new || is_changing) && is_near).then(|| Newcomer {
            creator: creator.to_owned(),
            namespace: (!is_anywhere).then(|| child.destination_namespace.clone()),
            is_imminent: child.is_imminent,
        })
    }

    /// Whether the child is the asker itself, which only moves from one parent or set to another.
    fn succeeds(&self, child: &PendingChild, asker: Member) -> bool {
        let is_namesake = (&child.namespace, &child.name) == (&asker.app.namespace, &asker.app.name);
        asker.app.is_deleted() && is_namesake && !child.is_set && self.shares_cluster(child, asker)
    }

    fn shares_cluster(&self, child: &PendingChild, asker: Member) -> bool {
        let cluster = self.world.clusters.resolve(&child.destination_server, &child.destination_name);
        cluster.is_ok_and(|cluster| cluster.id == asker.cluster)
    }

    fn mention(&self, other: Member, asker: Member) -> String {
        mention(&other.app.instance_name(self.world), may_name(other.project(), asker.project()))
    }
}
