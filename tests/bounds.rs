//! No Application or set stalls another, or exhausts a process.

use std::{fs, time::Instant};

use swell_testbed::Scratch;

use crate::world::*;

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
/// Input past a limit is refused with less memory than this.
const MAX_MEGABYTES: usize = 500;

fn swell_pid(case: &Case, which: &str) -> u32 {
    case.swell().daemons(which).unwrap()[0].id().unwrap()
}

/// A field of the process's status in `/proc`; 0 if it has ended.
fn megabytes(pid: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0_usize) / 1000
}

fn megabytes_of_children(pid: u32) -> usize {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let children: String = threads.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    children.split_whitespace().map(|child| megabytes(child.parse().unwrap(), "RssAnon:")).sum()
}

#[track_caller]
fn assert_no_lease_was_lost(case: &Case) {
    let log = case.log(ALL);
    assert!(!log.contains("lost the cluster's Lease") && !log.contains("lost the Lease"));
}

#[test]
fn costly_jq_expressions_share_one_budget_and_nobody_else_notices() {
    let costly = Private::up().start();
    let neighbour = costly.sibling();
    neighbour.deploy([config_map("settings", "one")]);
    costly.deploy((0..24).map(|index| config_map(&format!("map-{index}"), "1")));

    let expressions: Vec<_> = (0..200).map(|n| format!(".data | select(last(range({})) == 1)", 50_000 + n)).collect();
    let ignoring = |expressions| json!({ "spec": { "ignoreDifferences": [{ "kind": "ConfigMap", "jqPathExpressions": expressions }] } });
    costly.patch_app(ignoring(expressions));
    neighbour.push_objects([config_map("settings", "two")]);
    neighbour.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "two");
    let warning = costly.wait_condition("ComparisonWarning", "the jqPathExpressions are over their budget");
    assert!(warning.contains("use jsonPointers") && !warning.contains("API server"), "{warning}");
    assert_eq!(sync(&costly.app()), "Synced");
    assert_no_lease_was_lost(&costly);

    costly.patch_app(ignoring(vec![".data.other".to_owned()]));
    costly.wait_app("the warning to clear", |app| condition(app, "ComparisonWarning").is_none());
}

#[test]
fn a_set_whose_whole_output_is_too_large_is_refused() {
    let case = Private::up().start();
    let list =
        |key: &str| json!({ "list": { "elements": Vec::from_iter((0..30).map(|n| json!({ key: n.to_string() }))) } });
    let metadata = json!({ "name": "a{{.a}}-b{{.b}}", "annotations": { "large": r#"{{repeat 8000000 "x"}}"# } });
    let spec = json!({
        "goTemplate": true,
        "generators": [{ "matrix": { "generators": [list("a"), list("b")] } }],
        "template": { "metadata": metadata, "spec": case.app_manifest(json!({}))["spec"] },
    });
    let started = Instant::now();
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", &case.name, json!({ "spec": spec })));

    let pid = swell_pid(&case, ALL);
    let conditions = || {
        assert!(megabytes(pid, "VmHWM:") < MAX_MEGABYTES, "Swell took {} MB", megabytes(pid, "VmHWM:"));
        case.get_in_hub("ApplicationSet", &case.name)["status"]["conditions"].to_string()
    };
    let refusal = case.eventually("the refusal", conditions, |text| text.contains("larger than the limit of 256 MiB"));
    println!("refused after {:?}, at {} MB", started.elapsed(), megabytes(pid, "VmHWM:"));
    assert!(refusal.contains("split it into several sets"), "{refusal}");
    assert_eq!(case.world.hub.api.list("Application", case.hub_namespace()).unwrap(), [Value::Null; 0]);
}

#[test]
fn jsonnet_that_makes_too_many_objects_is_refused() {
    let case = Private::up().start();
    let many = "[{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'm' + i}} for i in std.range(1, 200000)]";
    case.commit([("many.jsonnet", many)]);
    let started = Instant::now();
    case.create_app(json!({}));

    let (pid, mut peak) = (swell_pid(&case, ALL), 0);
    let error = || {
        peak = peak.max(megabytes(pid, "VmHWM:") + megabytes_of_children(pid));
        assert!(peak < MAX_MEGABYTES, "Swell and its tools took {peak} MB");
        condition(&case.app(), "ComparisonError").map(str::to_owned)
    };
    let error = case.eventually("the refusal", error, Option::is_some).unwrap();
    println!("refused after {:?}, at {peak} MB", started.elapsed());
    assert!(error.contains("many.jsonnet: the manifests have more than the limit of 20000 objects"), "{error}");
    assert!(error.contains("--render-object-limit"), "{error}");
    assert_no_lease_was_lost(&case);
}

#[test]
fn the_object_limit_counts_all_sources_together_and_a_refusal_prunes_nothing() {
    let case = Private::up().env("SWELL_RENDER_OBJECT_LIMIT", 3).start();
    case.commit(["one/a", "one/b", "two/c"].map(|path| (format!("{path}.json"), config_map(&path[4..], "1"))));
    let sources = ["one", "two"].map(|path| json!({ "repoURL": case.repo.url(), "path": path }));
    case.create_app(json!({ "spec": { "source": null, "sources": sources } }));
    case.wait_exists("ConfigMap", "c");
    case.commit([("two/d.json", config_map("d", "1"))]);
    case.refresh();
    case.wait_condition("ComparisonError", "more than the limit of 3 objects");
    assert!(case.exists("ConfigMap", "c") && !case.exists("ConfigMap", "d"));
}

#[test]
fn runaway_charts_share_one_memory_budget_and_an_ordinary_one_renders() {
    const BUDGET: usize = 200;
    const RUNAWAY: &str =
        r#"{{ $all := list }}{{ range until 400 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}"#;
    let ordinary =
        Private::separate(1, 1).env("SWELL_RENDER_WORKERS", 6).env("SWELL_RENDER_MEMORY_BUDGET", BUDGET).start();
    // The requests wait in the queue, so that all start at once.
    ordinary.swell().stop("renderer").unwrap();
    let runaways: Vec<_> = (0..6).map(|_| ordinary.sibling()).collect();
    for case in &runaways {
        case.commit([("Chart.yaml", CHART), ("templates/a.yaml", RUNAWAY)]);
        case.create_app(json!({}));
    }
    ordinary.commit([("Chart.yaml", CHART.to_owned()), ("templates/a.yaml", config_map("a", "1").to_string())]);
    ordinary.create_app(json!({}));
    ordinary.restart("renderer");

    let (pid, mut peak) = (swell_pid(&ordinary, "renderer"), 0);
    ordinary.until("every runaway to be stopped", || {
        runaways.iter().all(|case| {
            peak = peak.max(megabytes_of_children(pid));
            // Tools go on allocating between two of the renderer's checks.
            assert!(peak < 3 * BUDGET, "the tools took {peak} MB");
            condition(&case.app(), "ComparisonError").is_some()
        })
    });
    println!("the tools took {peak} MB");
    for case in &runaways {
        case.wait_condition("ComparisonError", "helm template was stopped at the limit of 160 MiB of memory");
    }
    assert!(ordinary.log("renderer").contains("the tools are over their memory budget"));
    assert_eq!(condition(&ordinary.synced(), "ComparisonError"), None);
}

#[test]
fn a_render_ends_when_its_application_is_deleted_or_its_commit_replaced() {
    let pids = Scratch::new("pids").unwrap();
    let script =
        format!("test -e hang && echo $$ > {}/$ARGOCD_APP_NAME && exec sleep 600; cat *.json", pids.path().display());
    let plugin = json!({
        "kind": "ConfigManagementPlugin",
        "metadata": { "name": "test" },
        "spec": { "generate": { "command": ["sh", "-c", script] } },
    });
    let settings = json!({ "swell.plugin.test": plugin.to_string() });
    let replaced =
        Private::up().env("SWELL_RENDER_TIMEOUT", 3600).env("SWELL_RENDER_WORKERS", 3).settings(settings).start();
    let (deleted, cascaded) = (replaced.sibling(), replaced.sibling());
    let start = |case: &Case, finalizers: Value| {
        case.commit([("a.json", config_map("a", "1").to_string()), ("hang", String::new())]);
        let source = json!({ "plugin": { "name": "test" } });
        case.create_app(json!({ "metadata": { "finalizers": finalizers }, "spec": { "source": source } }));
        let read = || fs::read_to_string(pids.join(&case.name)).ok()?.trim().parse::<u32>().ok();
        case.eventually("the render to start", read, Option::is_some).unwrap()
    };
    let wait_ended = |case: &Case, pid: u32| {
        // A process that has ended has no command line, even before it is reaped.
        case.until("the render to end", || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
    };

    let replaced_pid = start(&replaced, json!([]));
    replaced.commit_removal("hang");
    replaced.refresh();
    for (case, finalizers) in [(&deleted, json!([])), (&cascaded, json!(["resources-finalizer.argocd.argoproj.io"]))] {
        let pid = start(case, finalizers);
        case.delete_app();
        wait_ended(case, pid);
        case.wait_app_gone();
    }
    replaced.synced();
    wait_ended(&replaced, replaced_pid);
}
