use serde_json::{Value, json};
use swell_proto::{BranchCommit, Comparison, PendingChild, Report};

use super::*;
use crate::HubOnly;

const BRANCH: &str = "https://git.example/r HEAD";

fn app(name: &str, project: &str, rest: Value) -> Application {
    let source = json!({"repoURL": "https://git.example/r", "path": name});
    let mut object = rest;
    (object["metadata"]["name"], object["metadata"]["uid"]) = (name.into(), name.into());
    object["metadata"]["namespace"] = "hub".into();
    object["spec"] =
        json!({"project": project, "source": source, "destination": {"name": "in-cluster", "namespace": name}});
    Application::read(&object, None)
}

fn report(status: &str, commit: &str, children: &[&str], pending_children: Vec<PendingChild>) -> Report {
    let row = |name| json!({"group": "argoproj.io", "kind": "Application", "namespace": "hub", "name": name, "status": "Synced"});
    let comparison = Comparison {
        slot_id: "slot".into(),
        sync_json: json!({"status": status, "revision": commit}).to_string(),
        resources_json: Value::from_iter(children.iter().map(row)).to_string(),
        pending_children,
        ..Comparison::default()
    };
    Report { comparison: Some(comparison), ..Report::default() }
}

fn pending(is_imminent: bool) -> Vec<PendingChild> {
    vec![PendingChild {
        namespace: "hub".into(),
        name: "new".into(),
        is_missing: true,
        is_imminent,
        project: "other".into(),
        destination_name: "in-cluster".into(),
        destination_namespace: "there".into(),
        ..PendingChild::default()
    }]
}

/// What `old`, at commit `b`, is told about the others. It is a member of the set `set`.
fn outlook(others: Vec<(Application, Option<Report>)>, sets: Option<Vec<SetProgress>>) -> String {
    let world = World::new("hub", Default::default(), Box::new(HubOnly), Default::default());
    let generated = json!({"metadata": {"ownerReferences": [{"uid": "set", "controller": true}]}});
    let mut all = others;
    all.push((app("old", "team", generated), Some(report("OutOfSync", "b", &[], Vec::new()))));
    let members =
        all.iter().map(|(app, report)| Member { app, cluster: "in-cluster", slot_id: "slot", report: report.as_ref() });
    let apps: Vec<_> = all.iter().map(|(app, _)| app).collect();
    let commits = vec![BranchCommit { branch: BRANCH.into(), commit: "b".into() }];
    let request = OutlookRequest { commits, ..OutlookRequest::default() };
    let outlook = Fleet::new(&apps, members.collect(), sets.as_deref(), &world).outlook("old", &request).unwrap();
    let newcomers = outlook.newcomers.iter().map(|new| format!("new in {}", new.namespace.as_deref().unwrap_or("any")));
    let named =
        [("behind", outlook.creator_behind), ("unrendered", outlook.unrendered), ("broken", outlook.broken_parent)];
    let named = named.into_iter().filter(|(_, name)| !name.is_empty()).map(|(what, name)| format!("{what}: {name}"));
    named.chain(newcomers).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_parent_is_awaited_until_its_new_children_are_rendered() {
    let cases = [
        ("team", report("Synced", "b", &["old"], vec![]), ""),
        ("team", report("Synced", "a", &["old"], vec![]), "behind: application parent"),
        ("admins", report("Synced", "a", &["old"], vec![]), "behind: an application of another project"),
        ("team", report("Synced", "b", &["old", "unseen"], vec![]), "behind: application parent"),
        ("admins", report("OutOfSync", "b", &["old"], pending(true)), "new in any"),
        ("admins", report("OutOfSync", "b", &["old"], pending(false)), "new in there"),
        ("admins", report("OutOfSync", "b", &[], pending(true)), "new in there"),
        ("team", report("Unknown", "b", &["old"], vec![]), "broken: application parent"),
        ("team", report("Unknown", "a", &["parent"], vec![]), ""),
    ];
    for (index, (project, report, expected)) in cases.into_iter().enumerate() {
        let resources = report.comparison.as_ref().unwrap().resources_json.clone();
        let status = json!({"status": {"resources": serde_json::from_str::<Value>(&resources).unwrap()}});
        assert_eq!(
            outlook(vec![(app("parent", project, status), Some(report))], Some(Vec::new())),
            expected,
            "case {index}"
        );
    }
    assert_eq!(outlook(vec![(app("new", "team", json!({})), None)], Some(Vec::new())), "unrendered: application new");
}

#[test]
fn a_set_is_awaited_until_it_has_read_the_commit_and_its_members_are_seen() {
    let set = |commit: &str, applications, pending| {
        let commits = vec![BranchCommit { branch: BRANCH.into(), commit: commit.into() }];
        Some(vec![SetProgress { name: "web".into(), uid: "set".into(), commits, pending, applications }])
    };
    let cases = [
        (set("b", 1, vec![]), ""),
        (set("a", 1, vec![]), "behind: ApplicationSet web"),
        (set("", 0, vec![]), "behind: ApplicationSet web"),
        (set("b", 2, vec![]), "behind: ApplicationSet web"),
        (set("b", 1, pending(true)), "new in any"),
        (None, "behind: the generator, which does not answer,"),
    ];
    for (index, (sets, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outlook(Vec::new(), sets), expected, "case {index}");
    }
}
