//! One commit is one trace.

use std::collections::BTreeSet;

use crate::{webhooks::announce, world::*};

#[test]
fn one_trace_leads_from_the_webhook_through_all_five_services() {
    let case = Private::separate(2, 1).settings(json!({ "timeout.reconciliation": "24h" })).otlp().start();
    case.deploy([deployment("web", "web:1")]);
    case.commit_objects([deployment("web", "web:2")]);
    assert_eq!(announce(&case, "github", "").status, 200);
    case.synced();

    let find_root = || case.world.spans().into_iter().find(|span| span.name == "webhook");
    let trace = case.eventually("the webhook's span", find_root, Option::is_some).unwrap().trace_id;
    let services = ["repo-watcher", "renderer", "planner", "applier", "health-assessor"];
    let exporters = || -> BTreeSet<_> {
        case.world.spans().into_iter().filter(|span| span.trace_id == trace).map(|span| span.service).collect()
    };
    case.eventually("every service to export a span of that trace", exporters, |exporters| {
        services.iter().all(|service| exporters.contains(&format!("swell-{service}")))
    });

    for service in services {
        let lines = || -> Vec<Value> { case.log(service).lines().flat_map(serde_json::from_str).collect() };
        let what = format!("the {service} to log the trace id {trace}");
        case.eventually(&what, lines, |lines| lines.iter().any(|line| line["trace_id"] == trace));
    }
    case.swell().stop(ALL).unwrap();
    for line in case.log(ALL).lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()), "not JSON: {line}");
    }
}
