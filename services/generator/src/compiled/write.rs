//! Carries a pass's writes out.

use std::collections::HashMap;

use serde_json::{Value, json};
use swell_api::foreign::Kind;
use swell_bus::Address;
use swell_cluster::{ApiError, Clusters, Patch, Resource, WriteOptions};
use swell_compile::Write;
use swell_manifest::{Object, ObjectKey, split_api_version};
use swell_proto::{ObjectQuestion, Query, RunAction, object_question::Verb, query::Question};

use super::Shared;

const WRITES: WriteOptions =
    WriteOptions { dry_run: false, strict: false, manager: Some(swell_api::handover::COMPILER_MANAGER) };

/// Fails with the write that was refused and why, or with nothing if the pass was only out of date.
pub async fn carry_out(shared: &Shared, unit: &str, writes: Vec<Write>) -> Result<(), Option<(String, String)>> {
    // By uid, what this pass's own writes have made of an object's version.
    let mut versions = HashMap::new();
    for write in writes {
        match send(shared, &write, &mut versions).await {
            Ok(()) if matches!(write, Write::Status(..)) => {}
            Ok(()) => tracing::info!(unit, write = write.describe(), "compiled"),
            Err(error) => {
                // A name that stays taken, or a namespace that is missing, is worth reporting.
                let is_outdated = match write {
                    Write::Create(kind, _) => error.is_conflict() && kind.kind == "AppProject",
                    _ => error.is_conflict() || error.is_not_found(),
                };
                return Err((!is_outdated && !error.is_unanswered()).then(|| (write.describe(), error.message)));
            }
        }
    }
    Ok(())
}

async fn send(shared: &Shared, write: &Write, versions: &mut HashMap<String, String>) -> Result<(), ApiError> {
    let client = &shared.hub.client;
    let resource = |kind: &Kind, object: &Value| {
        Resource::new(kind.group, split_api_version(object.api_version()).1, kind.kind, kind.plural)
    };
    let version = |live: &Value| versions.get(live.uid()).map_or(live.resource_version(), String::as_str).to_owned();
    let conditional = |live: &Value, patch: &Value| {
        let mut patch = patch.clone();
        patch["metadata"]["resourceVersion"] = version(live).into();
        patch
    };
    if let Write::Restart(application, key) = write {
        return restart(shared, application, key).await;
    }
    let _turn = shared.writing.acquire().await;
    let written = match write {
        Write::Create(kind, object) => client.create(&resource(kind, object), object, WRITES).await?,
        Write::Patch(kind, live, patch) => {
            client
                .patch(
                    &resource(kind, live),
                    (live.namespace(), live.name()),
                    Patch::Merge,
                    &conditional(live, patch),
                    WRITES,
                )
                .await?
        }
        Write::Status(kind, live, patch) => {
            client
                .patch_status(&resource(kind, live), (live.namespace(), live.name()), &conditional(live, patch), WRITES)
                .await?
        }
        Write::Delete(kind, live) => {
            let options = json!({"preconditions": {"uid": live.uid(), "resourceVersion": version(live)}});
            match client.delete(&resource(kind, live), (live.namespace(), live.name()), &options).await? {
                held if held.is_deleting() => held,
                _ => {
                    shared.store.note(live, true);
                    return Ok(());
                }
            }
        }
        Write::Restart(..) => return Ok(()),
    };
    versions.insert(written.uid().into(), written.resource_version().into());
    shared.store.note(&written, written.is_deleting() && written.list_at("/metadata/finalizers").is_empty());
    Ok(())
}

/// Through the shard, which stays the only writer to its cluster.
async fn restart(shared: &Shared, application: &Value, key: &ObjectKey) -> Result<(), ApiError> {
    let ObjectKey { group, kind, namespace, name } = key.clone();
    let question = ObjectQuestion {
        key: Some(swell_proto::ObjectKey { group, kind, namespace, name }),
        verb: Some(Verb::RunAction(RunAction { name: "restart".into(), ..Default::default() })),
    };
    let address = Address::new(Clusters::id_of(application.str_at("/spec/destination/server")), application.uid());
    let answer = shared.bus.ask(&address, &Query { question: Some(Question::Object(question)) }).await;
    answer.map(drop).map_err(|status| ApiError::local(500, status.message()))
}
