//! What users ask of the applier: a diff in full, and their own patches, deletes and actions.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use swell_cluster::{Patch, WriteOptions};
use swell_drift::{fields, mask, ownership::USER_EDIT};
use swell_manifest::{Object, ObjectKey};
use swell_proto::{self as proto, Answer, ManagedResource, edit::Write, editor_server::Editor};
use swell_service::rpc::code_of_http;
use swell_shard::{Field, Wire, from_json, to_json};
use swell_sync::{
    GroupKind, Live, Task,
    gate::{Cause, Fate, Neighbours, Propagation, fate},
    refusal,
};
use tonic::{Request, Response, Status};

use crate::{
    held_lease::{Failure, Fenced, HeldLease, deposed},
    service::{JUDGED_AT_ONCE, Service},
    write::{Basis, HOUSEKEEPING, Writer},
};

impl Writer {
    async fn show(&self, task: Task, sensitive: &[String]) -> Result<ManagedResource, Status> {
        let _permits = self.limits.acquire().await;
        let mut basis = Basis::Absent;
        let compared = match task.is_prune() || task.is_hook() {
            true => self.read_only(&task, &mut basis).await.map(|()| None),
            false => self.compare(&task, &mut basis).await,
        };
        let (prediction, refusal) = match compared {
            Ok(prediction) => (prediction, String::new()),
            Err(Failure::Api(error)) if !error.is_unanswered() => {
                (None, refusal::redact(&error.message, &task.manifest))
            }
            Err(failure) => return Err(to_status(failure, &task.manifest)),
        };
        let mut live = basis.object().cloned().unwrap_or_default();
        let managers = live.list_at("/metadata/managedFields").to_vec();
        let (mut normalized, mut predicted) = match prediction {
            Some(prediction) if prediction.differs => (prediction.live, prediction.predicted),
            Some(prediction) => (prediction.live.clone(), prediction.live),
            None if task.is_hook() => (live.clone(), live.clone()),
            None if live.is_null() || task.is_prune() => (live.clone(), task.manifest.clone()),
            // The server will not say, so show the manifest laid over the object.
            None => (live.clone(), merged(live.clone(), &task.manifest)),
        };
        let (hook, mut target) = (task.is_hook(), task.manifest);
        mask(&mut [&mut live, &mut normalized, &mut predicted, &mut target], sensitive);
        Ok(ManagedResource {
            key: Some(task.key.encode()),
            modified: normalized != predicted,
            changes_json: to_json(&fields::diff(&normalized, &predicted, &managers)),
            target_json: to_json(&target),
            live_json: to_json(&live),
            normalized_live_json: to_json(&normalized),
            predicted_live_json: to_json(&predicted),
            hook,
            refusal,
        })
    }
}

fn merged(mut live: Value, manifest: &Value) -> Value {
    json_patch::merge(&mut live, manifest);
    live
}

fn to_status(failure: Failure, manifest: &Value) -> Status {
    match failure {
        Failure::Deposed => deposed(),
        Failure::Api(error) => Status::new(code_of_http(error.code()), refusal::redact(&error.message, manifest)),
    }
}

async fn carry_out(held_lease: &HeldLease, edit: proto::Edit) -> Result<Value, Status> {
    let task = Task { key: ObjectKey::require(edit.key)?, version: edit.version, ..Task::default() };
    let key = &task.key;
    let options = if edit.is_action {
        HOUSEKEEPING
    } else {
        WriteOptions { manager: Some(USER_EDIT), strict: true, dry_run: false }
    };
    let is_secret = GroupKind::new("", "Secret").is(key);
    let of_this_object = |mut patch: Value| {
        if !patch.is_object() || !(patch["metadata"].is_object() || patch["metadata"].is_null()) {
            return Err(Status::invalid_argument("a merge patch must be a JSON object, and so must its metadata"));
        }
        patch["metadata"]["uid"] = edit.uid.as_str().into();
        Ok(patch)
    };
    let _permit = held_lease.requests.acquire().await;
    let resource = held_lease
        .kinds
        .resource(&held_lease.reader, &task)
        .await
        .map_err(|error| Status::new(code_of_http(error.code()), error.message))?;

    let written = match edit.write.ok_or_else(|| Status::invalid_argument("no write"))? {
        Write::CreateJson(object) => {
            held_lease.write(&resource, key, Fenced::Create(&from_json(&object)?), options).await
        }
        Write::Patch(patch) => {
            let body: Value = from_json(&patch.patch_json)?;
            let (kind, body) = match patch.content_type.as_str() {
                "application/json-patch+json" => (Patch::Json, json_patch_of(&edit.uid, body, is_secret)?),
                "application/strategic-merge-patch+json" => (Patch::Strategic, of_this_object(body)?),
                "application/merge-patch+json" | "" => (Patch::Merge, of_this_object(body)?),
                other => return Err(Status::invalid_argument(format!("{other:?} is not a type of patch"))),
            };
            held_lease.write(&resource, key, Fenced::Patch(kind, &body), options).await
        }
        Write::StatusPatchJson(patch) => {
            let patch = of_this_object(from_json(&patch)?)?;
            match held_lease.write(&resource, key, Fenced::PatchStatus(&patch), options).await {
                Err(Failure::Api(error)) if error.is_not_found() => {
                    held_lease.write(&resource, key, Fenced::Patch(Patch::Merge, &patch), options).await
                }
                written => written,
            }
        }
        Write::Delete(propagation) => {
            let propagation = Propagation::read(propagation)?;
            let named = Live { uid: edit.uid.as_str().into(), ..Live::default() };
            match fate(key, &named, Cause::Request, &Neighbours::default()) {
                Fate::Delete(permit) => {
                    held_lease.write(&resource, key, Fenced::Delete(&permit, propagation), options).await
                }
                other => return Err(Status::failed_precondition(other.reason().unwrap_or_default())),
            }
        }
    };
    written.map_err(|failure| {
        to_status(failure, &if is_secret { json!({"apiVersion": "v1", "kind": "Secret"}) } else { Value::Null })
    })
}

fn json_patch_of(uid: &str, patch: Value, is_secret: bool) -> Result<Value, Status> {
    let Value::Array(mut steps) = patch else { return Err(Status::invalid_argument("a JSON patch must be an array")) };
    // These would move a value out from under its mask, or confirm a guess at it.
    if is_secret && steps.iter().any(|step| !matches!(step.str_at("/op"), "add" | "replace" | "remove")) {
        return Err(Status::invalid_argument("a JSON patch of a Secret may only add, replace and remove"));
    }
    steps.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": uid}));
    Ok(steps.into())
}

#[tonic::async_trait]
impl Editor for Service {
    async fn preview(&self, request: Request<proto::PreviewRequest>) -> Result<Response<Answer>, Status> {
        let request = request.into_inner();
        let (writer, tasks) = self.prepare_judging(request.judge.unwrap_or_default())?;
        let shown = stream::iter(tasks).map(|task| writer.show(task, &request.sensitive_annotations));
        Ok(Response::new(Answer {
            resources: shown.buffered(JUDGED_AT_ONCE).try_collect().await?,
            ..Answer::default()
        }))
    }

    async fn edit(&self, request: Request<proto::EditRequest>) -> Result<Response<Answer>, Status> {
        let request = request.into_inner();
        let held_lease = self.held_lease(&request.cluster)?.acting_as(&request.user);
        let mut object = Value::Null;
        for edit in request.edits {
            object = carry_out(&held_lease, edit).await?;
        }
        mask(&mut [&mut object], &request.sensitive_annotations);
        Ok(Response::new(Answer { object_json: to_json(&object), ..Answer::default() }))
    }
}
