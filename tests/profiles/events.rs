//! EventSources and EventTriggers.

use super::*;

#[test]
fn an_event_on_one_cluster_deploys_its_data_and_its_end_withdraws_it() {
    let fleet = Fleet::new();
    let Fleet { hub, workload } = &fleet;
    let lib = |kind: &str, spec: Value| {
        hub.apply(object("lib.projectsveltos.io/v1beta1", kind, &hub.name, json!({ "spec": spec })))
    };
    let content = fleet.content(
        "copy",
        [config_map(
            "{{ .Resource.metadata.name }}-copy",
            "{{ .Resource.data.word | b64dec }} {{ .Cluster.metadata.name }}",
        )],
    );
    hub.patch("ConfigMap", "copy", json!({}).annotated("projectsveltos.io/instantiate", "ok"));
    let destination = json!({ "kind": "Cluster", "namespace": hub.name, "name": "{{ .Resource.metadata.labels.to }}" });
    let trigger = json!({
        "sourceClusterSelector": { "matchLabels": { "test": hub.name } },
        "destinationCluster": destination, "eventSourceName": hub.name, "oneForEvent": true,
    });
    lib("EventTrigger", content.with(trigger));
    hub.wait_reason("EventTrigger", &hub.name, "ClustersFailed", &format!("EventSource {} not found", hub.name));

    let script =
        "function evaluate() return {matching = obj.metadata.labels ~= nil and obj.metadata.labels.to ~= nil} end";
    let source = |script: &str| {
        let selector =
            json!({ "group": "", "version": "v1", "kind": "Secret", "namespace": hub.name, "evaluate": script });
        lib("EventSource", json!({ "collectResources": true, "resourceSelectors": [selector] }))
    };
    source(script);
    workload.create_namespace();
    workload.apply(secret("unlabelled", json!({ "word": "no" })));
    let event = |name: &str, word: &str| workload.apply(secret(name, json!({ "word": word })).labelled("to", "east"));
    for (name, word) in [("a", "one"), ("b", "other"), ("a", "two")] {
        event(name, word);
        fleet.wait_value(&format!("{name}-copy"), &format!("{word} east"));
    }
    hub.wait_reason("EventTrigger", &hub.name, "Watching", "2 profiles");

    source("function evaluate() error('broken') end");
    hub.wait_reason("EventTrigger", &hub.name, "ClustersFailed", "broken");
    source(script);
    let kept = workload.get("ConfigMap", "b-copy");
    workload.delete("Secret", "a");
    workload.wait_gone("ConfigMap", "a-copy");
    assert_eq!(workload.get("ConfigMap", "b-copy"), kept);
    hub.delete("EventTrigger", &hub.name);
    workload.wait_gone("ConfigMap", "b-copy");
}
