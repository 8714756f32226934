//! Describes the objects that answers pass on as they are stored, for the web UI's types.
//!
//! Kubernetes and Flux define most of them, so only the fields that the UI reads are listed.

// Nothing is ever read into these types.
#![allow(dead_code)]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;
use swell_api::{ApplicationSpec, ApplicationStatus, Operation};

/// Declares a struct whose fields after `optional` may be left out.
macro_rules! described {
    ($(
        $(#[$meta:meta])*
        struct $name:ident { $($field:ident: $type:ty),* } optional { $($optional:ident: $optional_type:ty),* }
    )*) => {$(
        $(#[$meta])*
        #[derive(JsonSchema)]
        #[allow(non_snake_case)]
        pub struct $name {
            $($field: $type,)*
            $(#[serde(default, skip_serializing_if = "Option::is_none")] $optional: Option<$optional_type>,)*
        }
    )*};
}

described! {
    struct Metadata { name: String, namespace: String, uid: String, creationTimestamp: String } optional {
        annotations: BTreeMap<String, String>, finalizers: Vec<String>, deletionTimestamp: String,
        ownerReferences: Vec<Owner>
    }
    struct Owner { kind: String, name: String } optional {}
    struct Application { metadata: Metadata, spec: ApplicationSpec } optional {
        operation: Operation, status: ApplicationStatus
    }
    struct KubernetesEvent { metadata: Metadata } optional {
        r#type: String, reason: String, message: String, count: i64, lastTimestamp: String
    }
    struct FieldChange { path: String, live: Value, desired: Value, managers: Vec<String> } optional {}
    struct FluxObject { metadata: Metadata } optional { spec: FluxSpec, status: FluxStatus }
    struct FluxSpec {} optional {
        suspend: bool, interval: String, url: String, path: String, targetNamespace: String, chart: FluxChart,
        version: String
    }
    struct ChartTemplate {} optional { spec: ChartSpec }
    struct ChartSpec {} optional { chart: String, version: String }
    struct FluxStatus {} optional { conditions: Vec<FluxCondition> }
    struct FluxCondition { r#type: String, status: String } optional {
        reason: String, message: String, lastTransitionTime: String
    }
    struct Feature { featureID: String } optional { status: String, failureReason: String, failureMessage: String }
}

/// A HelmChart names its chart, and a HelmRelease has a template for one.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum FluxChart {
    Name(String),
    Template(ChartTemplate),
}
