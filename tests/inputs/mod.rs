//! What compiled Applications are made from: their inputs, and the sources that the generator tracks.

mod secrets;
mod steps;
mod tracking;

use crate::world::*;

/// Makes a ConfigMap named after its release, which holds `.Values.value` and the chart's version.
const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {value: {{ .Values.value | default \"\" | quote }}, version: {{ .Chart.Version | quote }} }
";

fn only_source(source: Value) -> Value {
    json!({ "spec": { "source": null, "sources": [source] } })
}

#[track_caller]
fn wait_value(case: &Case, config_map: &str, value: &str) -> Value {
    case.wait("ConfigMap", config_map, |object| object["data"]["value"] == value)
}

#[track_caller]
fn wait_error(case: &Case, text: &str) -> String {
    case.wait_condition("ComparisonError", text)
}
