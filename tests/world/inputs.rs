//! The inputs Secret of a compiled Application, written as the generator writes it.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use swell_api::inputs::{KEY, URL, secret_name};
use swell_manifest::Digest;

use super::{Case, object};

/// The Secret that gives an Application these inputs, and their revision. `inputs` is the JSON of an `Inputs`.
pub fn inputs_secret(application: &str, inputs: &Value) -> (Value, String) {
    let text = inputs.to_string();
    let revision = Digest::of_bytes(&text).to_string();
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    let data = json!({ "data": { KEY: STANDARD.encode(packed.finish().unwrap()) } });
    (object("v1", "Secret", &secret_name(application, &revision), data), revision)
}

impl Case {
    /// Writes the Secret for the case's Application, and returns the source that names it: with the path `.` if the
    /// inputs have `files`, else with a `ref`, to follow one ordinary source.
    #[track_caller]
    pub fn write_inputs(&self, inputs: Value) -> Value {
        let (secret, revision) = inputs_secret(&self.name, &inputs);
        self.apply_in_hub(secret);
        let (field, value) = if inputs["files"].is_null() { ("ref", "inputs") } else { ("path", ".") };
        json!({ "repoURL": URL, "targetRevision": revision, field: value })
    }

    /// Writes the inputs, and returns the patch of an Application that renders `first` with them.
    #[track_caller]
    pub fn with_inputs(&self, first: Value, inputs: Value) -> Value {
        json!({ "spec": { "source": null, "sources": [first, self.write_inputs(inputs)] } })
    }
}
