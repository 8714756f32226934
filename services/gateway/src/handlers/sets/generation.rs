//! Has the generator try a set that is not stored.

use std::time::Duration;

use serde_json::{Value, json};
use swell_manifest::Object;
use swell_proto::{Query, SetPlanQuestion, query::Question};

use super::check_sent;
use crate::{
    call::Call,
    error::{Code, Error, Result},
    handlers::shard,
    masking::{self, Answer},
    requests::applicationset::GenerateRequest,
};

const TIMEOUT: Duration = Duration::from_secs(180);
/// Stands for the uid in the question's subject.
const UNSTORED: &str = "unstored";

pub async fn generate(call: Call, request: GenerateRequest) -> Result<Answer> {
    let mut set = request.application_set;
    let namespace = check_sent(&call.world, &set)?;
    Ok(Answer::Generated(applications(&call, &mut set, &namespace).await?))
}

/// The set as it was sent, with a status that lists what it would generate.
pub async fn dry_run(call: &Call, mut set: Value, namespace: &str) -> Result<Answer> {
    let generated = applications(call, &mut set, namespace).await?;
    let resource = |application: &Value| {
        json!({
            "group": "argoproj.io", "version": "v1alpha1", "kind": "Application",
            "namespace": namespace, "name": application.name(),
        })
    };
    set["status"] = json!({"resources": generated.iter().map(resource).collect::<Value>()});
    Ok(Answer::Set(set))
}

async fn applications(call: &Call, set: &mut Value, namespace: &str) -> Result<Vec<Value>> {
    // A mask is refused, and not filled from a stored set: the Applications would show what it hides.
    masking::restore_field(&mut set["spec"], &Value::Null, "spec")?;
    set["metadata"]["namespace"] = namespace.into();
    let question = SetPlanQuestion { set_json: set.to_string(), branch: None };
    let query = Query { question: Some(Question::SetPlan(question)) };
    let answer = async {
        let _permit = call.client.previews.acquire().await;
        call.api.context.bus.ask_generator(UNSTORED, &query).await
    };
    let late = |_| {
        Error::new(Code::DeadlineExceeded, format!("the generators have not answered after {} s", TIMEOUT.as_secs()))
    };
    let answer = tokio::time::timeout(TIMEOUT, answer).await.map_err(late)?.map_err(shard::refusal)?;
    call.compute(move |_| Ok(answer.manifests_json.iter().filter_map(|json| serde_json::from_str(json).ok()).collect()))
        .await
}
