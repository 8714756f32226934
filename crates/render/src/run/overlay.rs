//! Runs Kustomize over manifests that are already rendered.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};
use swell_api::names::HELM_HOOK;
use swell_manifest::{Object, ObjectKey, yaml};

use super::{Runner, redact, scratch::Scratch, sealed};
use crate::{Error, Result};

impl Runner {
    /// The planner has checked that the overlay names no file.
    pub(super) async fn overlay(&self, objects: Vec<Value>, overlay: &Value) -> Result<Vec<Value>> {
        let (objects, others) = split_off_refused_hooks(objects);
        if objects.is_empty() {
            return Ok(others);
        }
        let mut kustomization = overlay.clone();
        kustomization["resources"] = json!(["manifests"]);
        kustomization["sortOptions"] = json!({ "order": "fifo" });

        let (parent, objects) = (self.scratch_parent.clone(), Arc::new(objects));
        let (laid, text) = (objects.clone(), yaml::write(&kustomization));
        let scratch = self.on_pool(move || {
            let mut scratch = Scratch::lay(&parent, &Default::default(), &Default::default(), false)?;
            let manifests: String = laid.iter().map(|object| format!("---\n{}", yaml::write(object))).collect();
            scratch.hold_in_memory("manifests", manifests.as_bytes())?;
            std::fs::write(scratch.locate("kustomization.yaml")?, text)?;
            Ok(scratch)
        });
        let scratch = scratch.await?;
        let mut command = sealed(&self.options.kustomize, &scratch);
        command.args(["build", "--load-restrictor=LoadRestrictionsNone"]);
        let output = self.call("kustomize", &mut command, &[], &scratch).await.map_err(|error| {
            let secrets = objects.iter().filter(|object| object.kind() == "Secret").chain([overlay]);
            let secrets: Vec<_> = secrets.map(yaml::write).collect();
            Error { message: redact::of_manifests(&error.message, &secrets), ..error }
        })?;
        Ok(self.read_output("kustomize", output).await?.into_iter().chain(others).collect())
    }
}

/// A chart's hook may lack a name, or have that of another object. Kustomize refuses both.
fn split_off_refused_hooks(objects: Vec<Value>) -> (Vec<Value>, Vec<Value>) {
    let is_hook = |object: &Value| object.annotation(HELM_HOOK).is_some();
    let mut taken: HashSet<_> = objects.iter().filter(|object| !is_hook(object)).map(ObjectKey::of).collect();
    let is_accepted =
        |object: &Value| !is_hook(object) || (!object.name().is_empty() && taken.insert(ObjectKey::of(object)));
    objects.into_iter().partition(is_accepted)
}
