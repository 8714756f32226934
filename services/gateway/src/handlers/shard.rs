//! Asks the shard that holds an Application's cluster. The gateway itself reaches no target cluster.

use serde_json::Value;
use swell_bus::Address;
use swell_manifest::Object;
use swell_proto::{Answer, ObjectKey, Query, query::Question};

use crate::{
    call::Call,
    error::{Code, Error, Result},
    masking,
};

pub fn address(call: &Call) -> Result<Address> {
    let cluster = call
        .world
        .clusters
        .resolve(call.app.str_at("/spec/destination/server"), call.app.str_at("/spec/destination/name"));
    Ok(Address::new(&cluster.map_err(Error::precondition)?.id, call.app.uid()))
}

pub async fn ask(call: &Call, question: Question) -> Result<Answer> {
    let query = Query { question: Some(question) };
    let _permit = call.client.questions.acquire().await;
    masked(call, call.api.context.bus.ask(&address(call)?, &query).await.map_err(refusal)?).await
}

pub async fn masked(call: &Call, mut answer: Answer) -> Result<Answer> {
    call.compute(move |call| {
        masking::objects(call, &mut answer);
        Ok(answer)
    })
    .await
}

pub fn refusal(status: tonic::Status) -> Error {
    // The cluster refused Swell. The caller's own login is good, and its client must not drop it.
    let code = if status.code() == Code::Unauthenticated { Code::FailedPrecondition } else { status.code() };
    Error::new(code, status.message())
}

pub fn key(group: &str, kind: &str, namespace: &str, name: &str) -> ObjectKey {
    ObjectKey { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

pub fn list(json: &str) -> Vec<Value> {
    serde_json::from_str(json).unwrap_or_default()
}
