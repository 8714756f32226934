//! One commit is one trace.

use std::{collections::BTreeSet, net::TcpListener, sync::mpsc};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use swell_testbed::{HttpServer, Span, Tls};

use crate::{webhooks::announce, world::*};

#[test]
fn one_trace_leads_from_the_webhook_through_all_five_services() {
    let case = Private::separate(2, 1).settings(json!({ "timeout.reconciliation": "24h" })).otlp().start();
    case.deploy([deployment("web", "web:1")]);
    case.commit_objects([deployment("web", "hold"), config_map("settings", "1").wave(3)]);
    assert_eq!(announce(&case, "github", "").status, 200);
    case.wait_phase("Running");
    case.release("web");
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

    let own = || Vec::from_iter(case.world.spans().into_iter().filter(|span| span.trace_id == trace));
    let has = |spans: &[Span], name: &str| spans.iter().any(|span| span.name == name);
    let spans = case.eventually("the trace's end", own, |spans| has(spans, "healthy") && has(spans, "execute"));
    let parent = |span: &Span| spans.iter().find(|parent| parent.span_id == span.parent_id).unwrap();
    for (request, wave) in [("PATCH deployments", "0"), ("PATCH configmaps", "3")] {
        let is_write = |span: &&Span| span.name == request && span.attributes["dry_run"] == "false";
        let request = spans.iter().rfind(is_write).unwrap_or_else(|| panic!("no {request} in {spans:#?}"));
        assert!(request.attributes["http.response.status_code"].starts_with("20"), "{request:?}");
        let (step, around) = (parent(request), parent(parent(request)));
        assert_eq!([&step.name, &around.name, &around.attributes["wave"]], ["step", "wave", wave]);
        assert_eq!(parent(around).name, "execute");
    }
    assert!(!has(&case.world.spans(), "PUT leases"), "renewals are traced");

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

#[test]
fn the_standard_variables_choose_the_sample_and_the_protocol() {
    let case = Private::up().otlp().env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio");
    let case = case.env("OTEL_TRACES_SAMPLER_ARG", 0).start();
    case.deploy([config_map("settings", "1")]);
    // Stopping flushes.
    case.swell().stop(ALL).unwrap();
    assert_eq!(case.world.spans().len(), 0);

    let (sender, exports) = mpsc::channel();
    let export = move |headers: HeaderMap, body: Bytes| async move { drop(sender.send((headers, body))) };
    let collector = HttpServer::start(Router::new().route("/v1/traces", post(export)), Tls::Off).unwrap();
    let case = Private::up().otlp().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    let case = case.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf").env("OTEL_EXPORTER_OTLP_HEADERS", "team=web");
    let case = case.env("OTEL_SERVICE_NAME", "renamed").start();
    case.deploy([config_map("settings", "1")]);
    let (headers, body) = case.eventually("an export", || exports.try_recv(), Result::is_ok).unwrap();
    assert_eq!(headers["team"], "web");
    assert!(String::from_utf8_lossy(&body).contains("renamed"));
}

#[test]
fn a_collector_that_hangs_holds_up_no_sync_and_no_exit() {
    // Whatever waited for an export, or for room in the queue, would wait for an hour.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let case =
        Private::up().otlp().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    let case = case.env("OTEL_EXPORTER_OTLP_TIMEOUT", 3_600_000).env("OTEL_BSP_MAX_QUEUE_SIZE", 4).start();
    case.deploy([config_map("settings", "1")]);
    silent.set_nonblocking(true).unwrap();
    let _connection = case.eventually("an export to begin", || silent.accept(), Result::is_ok);
    case.push_objects([config_map("settings", "2")]);
    case.synced();
    case.swell().stop(ALL).unwrap();
}
