//! Metrics, and the dashboard and alerts that read them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
};

use regex::{Captures, Regex};
use swell_testbed::{Scratch, Tls, Tool};

use crate::{
    notifications::{Inbox, settings},
    world::*,
};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring");
const IN_CLUSTER: &str = r#"server="https://kubernetes.default.svc""#;

/// What Argo CD's example dashboard selects and groups by, apart from what Prometheus adds.
const ARGOS_DASHBOARD: [&str; 13] = [
    "argocd_app_info namespace repo dest_server health_status sync_status operation",
    "argocd_app_sync_total namespace name project dest_server phase",
    "argocd_app_reconcile_bucket namespace le",
    "argocd_app_reconcile_count namespace dest_server",
    "argocd_app_k8s_request_total server verb resource_kind",
    "argocd_cluster_info server",
    "argocd_cluster_api_resources server",
    "argocd_cluster_api_resource_objects server",
    "argocd_cluster_events_total server",
    "argocd_git_request_total request_type",
    "argocd_git_request_duration_seconds_bucket request_type le",
    "grpc_server_handled_total grpc_service grpc_method grpc_code",
    "workqueue_depth name",
];

#[track_caller]
fn promtool(arguments: &[&str], input: &str) {
    let folder = Scratch::new("promtool").unwrap();
    let input = fs::File::open(folder.write("input", input).unwrap()).unwrap();
    let mut command = Command::new(Tool::PROMTOOL.ensure().unwrap());
    let output = command.args(arguments).current_dir(MONITORING).stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

fn our_queries() -> Vec<String> {
    let read = |name: &str| yaml(&fs::read_to_string(format!("{MONITORING}/{name}")).unwrap());
    let (dashboard, alerts) = (read("dashboard.json"), read("alerts.yaml"));
    let targets = dashboard.list_at("/panels").iter().flat_map(|panel| panel.list_at("/targets"));
    let rules = alerts.list_at("/groups").iter().flat_map(|group| group.list_at("/rules"));
    targets.chain(rules).map(|query| query.str_at("/expr").replace("$__rate_interval", "5m")).collect()
}

/// The labels of each metric.
fn exposed(page: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let (label, mut all) = (Regex::new(r#"[{,](\w+)=""#).unwrap(), BTreeMap::<_, BTreeSet<_>>::new());
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let labels = label.captures_iter(line).map(|found| found.get(1).unwrap().as_str());
        all.entry(line.split(['{', ' ']).next().unwrap()).or_default().extend(labels);
    }
    all
}

/// The metrics that a query names and that are not exposed, and the labels that none of its metrics has.
fn unknown_in(query: &str, exposed: &BTreeMap<&str, BTreeSet<&str>>) -> Vec<String> {
    let bare = Regex::new(r#""[^"]*"|\[\w+\]"#).unwrap().replace_all(query, "");
    let label_lists = Regex::new(r"\{[^}]*\}|\s(by|ignoring) \([^)]*\)").unwrap();
    let name = Regex::new(r"[a-z_]\w*\(?").unwrap();
    let names = |text: &str| {
        let words = name.find_iter(text).map(|word| word.as_str().to_owned());
        Vec::from_iter(
            words.filter(|word| !word.ends_with('(') && !["by", "ignoring", "and", "or"].contains(&word.as_str())),
        )
    };
    let metrics = names(
        &label_lists.replace_all(&bare, |list: &Captures<'_>| if list[0].starts_with(" by") { "(" } else { " " }),
    );
    let labels = label_lists.find_iter(&bare).flat_map(|list| names(list.as_str()));
    let has = |label: &String| {
        metrics.iter().any(|it| exposed.get(it.as_str()).is_some_and(|all| all.contains(label.as_str())))
    };
    let mut unknown = Vec::from_iter(labels.filter(|label| !has(label)));
    unknown.extend(metrics.iter().filter(|metric| !exposed.contains_key(metric.as_str())).cloned());
    unknown
}

/// The sum of a metric's series that have all these labels.
fn total(page: &str, metric: &str, labels: &[&str]) -> f64 {
    let is_chosen =
        |line: &&str| line.split(['{', ' ']).next() == Some(metric) && labels.iter().all(|label| line.contains(label));
    page.lines().filter(is_chosen).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn prometheus_takes_the_queries_and_each_alert_fires_for_its_cause() {
    promtool(&["test", "rules", "alerts.test.yaml"], "");
    let rules =
        our_queries().into_iter().enumerate().map(|(n, query)| json!({"record": format!("q{n}"), "expr": query}));
    let file = json!({"groups": [{"name": "all", "rules": Value::from_iter(rules)}]});
    promtool(&["check", "rules", "alerts.yaml", "/dev/stdin"], &file.to_string());
}

#[test]
fn a_scrape_tells_the_truth_and_holds_all_that_dashboards_and_alerts_name() {
    let inbox = Inbox::start(Tls::Off);
    let notifications = settings(json!({
        "service.webhook.log": {"url": inbox.url("/log")},
        "trigger.always": [{"when": "true", "send": []}],
        "subscriptions": [{"recipients": ["log"], "triggers": ["always"]}],
    }));
    let case = Private::up().object(notifications).start();
    let url = case.swell().metrics_url("up").unwrap();
    let scrape = || swell_testbed::get(&url).unwrap().body;
    let expect = |metric: &str, labels: &[&str], expected: f64| {
        case.eventually(&format!("{metric}{labels:?} to be {expected}"), scrape, |page| {
            total(page, metric, labels) == expected
        })
    };
    let own = format!("name=\"{}\"", case.name);

    case.commit([("kustomization.yaml", "resources: [manifests.yaml]")]);
    case.deploy([config_map("settings", "1")]);
    for value in ["2", "1"] {
        case.push_objects([config_map("settings", value)]);
        case.synced();
    }
    expect("argocd_app_info", &[&own, r#"sync_status="Synced",health_status="Healthy",operation="""#, IN_CLUSTER], 1.0);
    expect("argocd_app_sync_total", &[&own, r#"phase="Succeeded",dry_run="false""#], 3.0);
    expect("swell_commit_to_healthy_seconds_count", &[r#"project="default""#], 3.0);
    expect("swell_cache_requests_total", &[r#"cache="render",outcome="miss""#], 2.0);
    assert!(total(&scrape(), "swell_cache_requests_total", &[r#"cache="render",outcome="hit""#]) >= 1.0);
    let leases = |page: &str, change| total(page, "swell_lease_changes_total", &[IN_CLUSTER, change]);
    case.eventually("one Lease to be held", scrape, |page| leases(page, "acquired") - leases(page, "lost") == 1.0);
    expect("argocd_cluster_connection_status", &[IN_CLUSTER], 1.0);
    expect("argocd_notifications_deliveries_total", &[r#"succeeded="true""#], 1.0);

    // A set makes an Application whose cluster does not answer, with a login in its URL and awkward text in a label.
    let closed = swell_testbed::Port::reserve().unwrap();
    let server = format!("http://{}", closed.address());
    case.apply_in_hub(typed_secret("cluster", "far", json!({"name": "far", "server": server, "config": "{}"})));
    let source = json!({"repoURL": case.repo.url().replace("://", "://user:hunter2@")});
    let spec = json!({"source": source, "destination": {"server": server, "namespace": "a\"b\\c\nd"}});
    let template = json!({"metadata": {"name": "made"}, "spec": case.app_manifest(json!({ "spec": spec }))["spec"]});
    let set = json!({"spec": {"generators": [{"list": {"elements": [{}]}}], "template": template}});
    inbox.down();
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "set", set));
    case.swell().admin_token(&case.world.hub).unwrap();
    expect("argocd_appset_owned_applications", &[r#"name="set""#], 1.0);
    expect("argocd_app_condition", &[r#"name="made""#, "ComparisonError"], 1.0);
    case.until("the cluster to be cut off", || {
        scrape().contains(&format!("connection_status{{server=\"{server}\"}} 0"))
    });
    let page = expect("workqueue_depth", &[r#"name="notifications""#], 1.0);
    assert!(total(&page, "swell_queue_oldest_seconds", &[r#"name="notifications""#]) > 0.0);
    assert!(!page.contains("hunter2"), "{page}");

    promtool(&["check", "metrics"], &page);
    let exposed = exposed(&page);
    assert_eq!(
        unknown_in("sum by (colour) (rate(swell_absent_total[5m]) or workqueue_depth{name=\"a\"})", &exposed),
        ["colour", "swell_absent_total"]
    );
    for query in our_queries() {
        assert_eq!(unknown_in(&query, &exposed), [""; 0], "in {query}");
    }
    for (metric, labels) in ARGOS_DASHBOARD.map(|line| line.split_once(' ').unwrap()) {
        assert_eq!(unknown_in(&format!("{metric}{{{labels}}}"), &exposed), [""; 0], "of {metric}");
    }

    let beside_users = swell_testbed::get(&format!("{}/metrics", case.swell().url().unwrap())).unwrap();
    assert!(beside_users.status == 404 && !beside_users.body.contains(&case.name), "{beside_users:?}");
    case.delete_app();
    case.eventually("its series to go with the Application", scrape, |page| !page.contains(&own));
}
