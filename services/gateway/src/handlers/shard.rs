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
    let mut answer = call.api.context.bus.ask(&address(call)?, &query).await.map_err(refusal)?;
    masking::objects(call, &mut answer);
    Ok(answer)
}

pub fn refusal(status: tonic::Status) -> Error {
    // The cluster refused Swell. The caller's own login is good, and its client must not drop it.
    let code = if status.code() == Code::Unauthenticated { Code::FailedPrecondition } else { status.code() };
    Error::new(code, status.message())
}

/// The object that a request names, with its name in `name_field`.
pub fn key(call: &Call, name_field: &str) -> ObjectKey {
    let [group, kind, namespace, name] =
        ["group", "kind", "namespace", name_field].map(|field| call.text(field).to_owned());
    ObjectKey { group, kind, namespace, name }
}

pub fn list(json: &str) -> Vec<Value> {
    serde_json::from_str(json).unwrap_or_default()
}
