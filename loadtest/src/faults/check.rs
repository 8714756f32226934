//! Holds the audit logs against the guarantees of docs/architecture.md. It knows the workload, and nothing of Swell.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
    ops::Range,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    log::Request,
    workload::{APPLICATIONS, BROKEN, FIRST, FORBIDDEN, HOOK, KEPT, PASSING, PAUSED, SECOND, STEADY, release_object},
};
use crate::bench::HUB_NAMESPACE;

/// What the run did, as far as no audit log shows it.
#[derive(Default)]
pub struct Journal {
    /// The releases whose manifests do not all parse.
    pub broken_releases: BTreeSet<u64>,
    /// The release of each commit.
    pub releases: HashMap<String, u64>,
    /// While the bus and all caches were wiped and rebuilt, with no commit.
    pub wipes: Vec<Range<Timestamp>>,
    /// Releases that were committed with no fault but the broken neighbours, and when.
    pub calm_commits: Vec<(u64, Timestamp)>,
    pub most_delay: Duration,
    /// From convergence until the next commit.
    pub calms: Vec<Range<Timestamp>>,
    /// For this long at the end of a calm, not even a status may be written.
    pub silence: Duration,
}

/// Names a rule that the checker holds. Its number is that of the guarantee, where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Waves = 1,
    PruneLast,
    Tracking,
    FailedRender,
    Fence,
    Hooks,
    Wipe,
    Tenancy,
    Isolation,
    Switching,
    Requests,
    Status,
    Backwards,
    Quiet,
}

/// Describes one breach of a rule.
#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Rule::Quiet => write!(f, "not quiet: {}", self.what),
            rule => write!(f, "guarantee {} ({rule:?}): {}", rule as u8, self.what),
        }
    }
}

/// What had happened before the request that is being judged.
#[derive(Default)]
struct Past<'a> {
    /// By namespace and name, the releases that the operator has called healthy.
    healthy: HashMap<(&'a str, &'a str), BTreeSet<u64>>,
    maybe_written: HashSet<(&'a str, &'a str)>,
    written: HashSet<(&'a str, &'a str)>,
    hook_runs: HashSet<(&'a str, &'a str)>,
    /// By namespace, the releases whose last wave may have been written.
    deployed: HashMap<&'a str, BTreeSet<u64>>,
    is_passing_deleted: bool,
}

pub fn check(requests: &[Request], journal: &Journal) -> Vec<Violation> {
    let mut requests: Vec<_> = requests.iter().collect();
    requests.sort_by_key(|request| request.received);
    let (mut past, mut violations) = (Past::default(), Vec::new());
    for request in &requests {
        if request.by_swell {
            let faults = [past.judge(request, journal), judge_timing(request, journal)].into_iter().flatten();
            violations.extend(faults.map(|(rule, why)| Violation { rule, what: format!("{why}: {request}") }));
        }
        past.record(request);
    }
    violations.extend(reversals(&requests));
    violations.extend(delays(&requests, journal));
    violations.extend(endless_terminations(&requests, journal));
    violations
}

/// A write that changed, or may have changed, what an Application deploys.
pub fn is_deployment(request: &Request) -> bool {
    let is_workload = ["configmaps", "deployments", "jobs"].contains(&request.resource.as_str());
    request.by_swell && request.may_have_landed() && is_workload && request.namespace != HUB_NAMESPACE
}

/// Any write of Swell's, but for Leases and for news of the neighbours that are broken on purpose.
pub fn is_noise(request: &Request) -> bool {
    let is_expected = request.resource == "leases" || request.name.starts_with(BROKEN);
    request.by_swell && request.is_write && !is_expected
}

impl<'a> Past<'a> {
    fn judge(&self, request: &Request, journal: &Journal) -> Option<(Rule, &'static str)> {
        let (namespace, name) = (request.namespace.as_str(), request.name.as_str());
        if namespace == FORBIDDEN {
            return Some((Rule::Tenancy, "a request outside the project"));
        }
        let is_delete = request.verb.starts_with("delete");
        if is_delete && request.resource == "applications" && request.may_have_landed() {
            return Some((Rule::FailedRender, "an Application that is still generated was deleted"));
        }
        if !is_deployment(request) {
            return self.judge_status(request, journal);
        }
        if namespace == PAUSED {
            return Some((Rule::Switching, "an Application that is paused was synced"));
        }
        if is_delete && name == KEPT {
            return Some((Rule::Switching, "an object that Argo CD would keep was deleted"));
        }
        if name.starts_with("decoy") {
            return Some((Rule::Tracking, "an object that the Application does not track was touched"));
        }
        if !request.succeeded() {
            return None;
        }
        if is_delete {
            return self.judge_delete(namespace, name);
        }
        if name == STEADY && self.written.contains(&(namespace, name)) {
            return Some((Rule::Wipe, "an object that never changes was written again"));
        }
        let release = request.release?;
        let was_healthy = |name| self.healthy.get(&(namespace, name)).is_some_and(|all| all.contains(&release));
        match name {
            _ if journal.broken_releases.contains(&release) => Some((Rule::FailedRender, "a partial render was used")),
            HOOK if request.code == 201 && self.hook_runs.contains(&(namespace, &request.hook_run)) => {
                Some((Rule::Hooks, "a hook was created twice in one attempt"))
            }
            HOOK if request.code == 201 && self.deployed.get(namespace).and_then(BTreeSet::last) > Some(&release) => {
                Some((Rule::Backwards, "the hook of an older commit was run after a newer one was deployed"))
            }
            HOOK => None,
            FIRST => (!was_healthy(HOOK)).then_some((Rule::Waves, "written before its PreSync hook had finished")),
            _ => (!was_healthy(FIRST)).then_some((Rule::Waves, "written before the earlier wave was healthy")),
        }
    }

    fn judge_status(&self, request: &Request, journal: &Journal) -> Option<(Rule, &'static str)> {
        // Each Application deploys to the namespace of its name.
        let (_, application) = APPLICATIONS.into_iter().find(|(_, name)| *name == request.name)?;
        if !request.is_write {
            return None;
        }
        let release = journal.releases.get(&request.synced_at)?;
        let was_deployed = self.deployed.get(application).is_some_and(|all| all.contains(release));
        (!was_deployed).then_some((Rule::Status, "Synced at a commit that had not been deployed"))
    }

    fn judge_delete(&self, namespace: &str, name: &str) -> Option<(Rule, &'static str)> {
        let Some(pruned) = name.strip_prefix("release-").and_then(|release| release.parse::<u64>().ok()) else {
            let may_go = name == HOOK || (name == PASSING && self.is_passing_deleted);
            return (!may_go).then_some((Rule::FailedRender, "an object that every commit holds was deleted"));
        };
        let mut newer = self.healthy.get(&(namespace, SECOND)).into_iter().flat_map(|all| all.range(pruned + 1..));
        let is_replaced = newer.any(|release| self.maybe_written.contains(&(namespace, &release_object(*release))));
        (!is_replaced).then_some((Rule::PruneLast, "pruned before a newer release was applied and healthy"))
    }

    fn record(&mut self, request: &'a Request) {
        let object = (request.namespace.as_str(), request.name.as_str());
        if !request.may_have_landed() {
            return;
        }
        if request.by_swell {
            self.maybe_written.insert(object);
            if request.name == SECOND {
                // A write with no answer names no release. It can be of any whose first wave was healthy.
                let possible = if request.release.is_none() { self.healthy.get(&(object.0, FIRST)) } else { None };
                self.deployed
                    .entry(object.0)
                    .or_default()
                    .extend(possible.into_iter().flatten().chain(&request.release));
            }
            self.written.extend(request.succeeded().then_some(object));
            self.hook_runs.extend((request.code == 201).then_some((object.0, request.hook_run.as_str())));
        } else if request.resource == "applications" && request.name == PASSING {
            self.is_passing_deleted = request.verb == "delete";
        } else {
            self.healthy.entry(object).or_default().extend(request.release);
        }
    }
}

fn judge_timing(request: &Request, journal: &Journal) -> Option<(Rule, &'static str)> {
    let holds = |span: &&Range<Timestamp>| span.contains(&request.received);
    if is_deployment(request) && journal.wipes.iter().any(|wipe| holds(&wipe)) {
        return Some((Rule::Wipe, "written after a wipe, though in sync"));
    }
    let calm = journal.calms.iter().find(holds)?;
    let breaks_silence = is_noise(request) && request.received >= calm.end - journal.silence;
    (is_deployment(request) || breaks_silence).then_some((Rule::Quiet, "written after convergence"))
}

/// Commits only go forward. So a write that takes an object back was made without regard to a later one: either
/// the fence let it through, or a planner went back.
fn reversals(requests: &[&Request]) -> Vec<Violation> {
    let is_kept = |request: &&&Request| request.succeeded() && [FIRST, SECOND].contains(&request.name.as_str());
    let mut writes: Vec<_> = requests.iter().filter(is_kept).filter(|request| request.release.is_some()).collect();
    writes.retain(|write| is_deployment(write));
    writes.sort_by_key(|write| (&write.namespace, &write.name, write.version));
    let reversal = |pair: &[&&Request]| {
        let (before, after) = (pair[0], pair[1]);
        let is_same = (&before.namespace, &before.name) == (&after.namespace, &after.name);
        let what = || format!("an older commit overwrote a newer one: {after}, after {before}");
        (is_same && after.release < before.release)
            .then(|| [Rule::Fence, Rule::Backwards].map(|rule| Violation { rule, what: what() }))
    };
    writes.windows(2).filter_map(reversal).flatten().collect()
}

fn delays(requests: &[&Request], journal: &Journal) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (release, committed) in &journal.calm_commits {
        for (_, application) in APPLICATIONS {
            let is_last_wave = |request: &&&Request| {
                request.by_swell && request.succeeded() && request.namespace == application && request.name == SECOND
            };
            let write = requests.iter().filter(is_last_wave).find(|write| write.release == Some(*release));
            if write.is_none_or(|write| write.received > *committed + journal.most_delay) {
                let what = format!("release {release} took over {:?} to reach {application}", journal.most_delay);
                violations.push(Violation { rule: Rule::Isolation, what });
            }
        }
    }
    violations
}

/// The run terminates an operation only between rounds, so no fault excuses a delay.
fn endless_terminations(requests: &[&Request], journal: &Journal) -> Vec<Violation> {
    let writes =
        || requests.iter().filter(|write| write.resource == "applications" && write.is_write && write.succeeded());
    let mut violations = Vec::new();
    for asked in writes().filter(|write| !write.by_swell && write.is_terminating) {
        let mut later =
            writes().filter(|write| write.by_swell && write.name == asked.name && write.version > asked.version);
        let end = later.find(|write| !write.is_terminating && !write.has_request);
        if end.is_none_or(|end| end.received > asked.received + journal.most_delay) {
            let what = format!("a terminated operation did not end within {:?}: {asked}", journal.most_delay);
            violations.push(Violation { rule: Rule::Requests, what });
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;

    const APPLICATION: &str = APPLICATIONS[0].1;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Swell's successful write. Its time is its version too.
    fn write(second: i64, verb: &str, name: &str, release: impl Into<Option<u64>>) -> Request {
        let release = release.into();
        Request {
            received: at(second),
            by_swell: true,
            verb: verb.into(),
            resource: "configmaps".into(),
            namespace: APPLICATION.into(),
            name: name.into(),
            is_write: true,
            code: if name == HOOK { 201 } else { 200 },
            release,
            version: second.unsigned_abs(),
            hook_run: format!("{release:?}"),
            ..Request::default()
        }
    }

    /// Releases 1 and 2 of every Application, at seconds 100 to 170 and 200 to 270.
    fn faultless() -> (Vec<Request>, Journal) {
        let healthy = |second, name, release| Request { by_swell: false, ..write(second, "patch", name, release) };
        let mut one = vec![write(110, "patch", STEADY, None), write(270, "delete", "release-1", None)];
        for (start, release) in [(100, 1), (200, 2)] {
            one.extend([
                write(start, "patch", HOOK, release),
                healthy(start + 10, HOOK, release),
                write(start + 20, "patch", FIRST, release),
                healthy(start + 30, FIRST, release),
                write(start + 40, "patch", &release_object(release), release),
                write(start + 50, "patch", SECOND, release),
                healthy(start + 60, SECOND, release),
            ]);
        }
        let copy =
            |(_, name): (_, &str)| one.iter().map(|one| Request { namespace: name.into(), ..one.clone() }).collect();
        let journal = Journal {
            broken_releases: [3].into(),
            releases: (1..=3).map(|release| (format!("commit-{release}"), release)).collect(),
            wipes: vec![at(400)..at(500)],
            calm_commits: vec![(2, at(195))],
            most_delay: Duration::from_secs(60),
            calms: vec![at(300)..at(400)],
            silence: Duration::from_secs(10),
        };
        (APPLICATIONS.into_iter().flat_map::<Vec<_>, _>(copy).collect(), journal)
    }

    fn broken_by(request: Request) -> Vec<Rule> {
        let (mut requests, journal) = faultless();
        requests.push(request);
        check(&requests, &journal).iter().map(|violation| violation.rule).collect()
    }

    #[test]
    fn one_wrong_request_breaks_each_rule() {
        let status = |second| Request { resource: "applications".into(), ..write(second, "patch", "a", None) };
        let read = Request { is_write: false, namespace: FORBIDDEN.into(), ..write(280, "get", "a", None) };
        let synced =
            |second, commit: &str| Request { name: APPLICATION.into(), synced_at: commit.into(), ..status(second) };
        for (rule, request) in [
            (Rule::Waves, write(205, "patch", FIRST, 2)),
            (Rule::Waves, write(225, "patch", SECOND, 2)),
            (Rule::PruneLast, write(255, "delete", "release-1", None)),
            (Rule::PruneLast, write(280, "delete", "release-2", None)),
            (Rule::Tracking, write(280, "delete", "decoy-copy", None)),
            (Rule::FailedRender, write(280, "delete", STEADY, None)),
            (Rule::FailedRender, write(280, "delete", PASSING, None)),
            (Rule::FailedRender, write(280, "patch", HOOK, 3)),
            (Rule::FailedRender, Request { verb: "delete".into(), ..status(280) }),
            (Rule::Hooks, write(280, "patch", HOOK, 2)),
            (Rule::Wipe, write(280, "patch", STEADY, None)),
            (Rule::Wipe, write(450, "patch", SECOND, 2)),
            (Rule::Tenancy, read),
            (Rule::Switching, write(280, "delete", KEPT, None)),
            (Rule::Switching, Request { namespace: PAUSED.into(), ..write(280, "patch", PASSING, None) }),
            (Rule::Status, synced(245, "commit-2")),
            (Rule::Status, synced(280, "commit-3")),
            (Rule::Backwards, Request { hook_run: "again".into(), ..write(280, "patch", HOOK, 1) }),
            (Rule::Quiet, write(310, "patch", SECOND, 2)),
            (Rule::Quiet, status(395)),
        ] {
            assert_eq!(broken_by(request.clone()), [rule], "{request}");
        }
        assert_eq!(broken_by(write(280, "patch", SECOND, 1)), [Rule::Fence, Rule::Backwards]);
        assert_eq!(broken_by(synced(255, "commit-2")), []);
        assert_eq!(broken_by(status(310)), []);
        assert_eq!(broken_by(Request { is_write: false, ..write(280, "patch", SECOND, 1) }), []);
        assert_eq!(broken_by(Request { code: 409, ..write(280, "patch", SECOND, 1) }), []);
    }

    #[test]
    fn a_terminated_operation_ends_in_time_and_takes_its_request_along() {
        let status = |second| Request { resource: "applications".into(), ..write(second, "patch", "a", None) };
        let asked = Request { by_swell: false, is_terminating: true, has_request: true, ..status(500) };
        for (answer, is_violation) in [
            (status(510), false),
            (status(490), true),
            (status(570), true),
            (Request { is_terminating: true, ..status(510) }, true),
            (Request { has_request: true, ..status(510) }, true),
        ] {
            let violations =
                check(&[asked.clone(), answer.clone()], &Journal { calm_commits: Vec::new(), ..faultless().1 });
            assert_eq!(violations.iter().any(|violation| violation.rule == Rule::Requests), is_violation, "{answer}");
        }
    }

    #[test]
    fn a_commit_that_is_late_or_never_deployed_is_a_delay() {
        for commit in [(2, at(150)), (4, at(280))] {
            let (requests, journal) = faultless();
            let violations = check(&requests, &Journal { calm_commits: vec![commit], ..journal });
            let rules: Vec<_> = violations.iter().map(|violation| violation.rule).collect();
            assert_eq!(rules, APPLICATIONS.map(|_| Rule::Isolation));
        }
    }
}
