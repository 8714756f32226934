//! Reads whole objects, events and logs for users.

use std::sync::Arc;

use futures::{StreamExt, stream, stream::BoxStream};
use serde_json::Value;
use swell_cluster::Resource;
use swell_health::{ActionError, Change};
use swell_manifest::{Object, ObjectKey, split_api_version};
use swell_proto::{self as proto, Answer, TreeNode, edit::Write, inspector_server::Inspector, object_question::Verb};
use swell_service::rpc::code_of_http;
use swell_shard::{Wire, to_json};
use swell_sync::GroupKind;
use tonic::{Request, Response, Status};

use crate::{
    cluster::{Cluster, resource},
    service::Service,
};

/// Argo CD's limit too: each Pod costs a connection to its kubelet.
const MAX_LOGGED_PODS: usize = 10;
const LINES_PER_ANSWER: usize = 500;

type Answers = BoxStream<'static, Result<Answer, Status>>;

fn refused(error: swell_cluster::ApiError) -> Status {
    Status::new(code_of_http(error.code()), error.message)
}

impl Cluster {
    async fn fetch(&self, node: Option<&TreeNode>) -> Result<Value, Status> {
        let node = node.ok_or_else(|| Status::invalid_argument("no object"))?;
        let key = ObjectKey::require(node.key.clone())?;
        let kind = GroupKind::of(&key);
        let gone = || Status::not_found(format!("{key} no longer exists"));
        let info = self.state.lock().index.catalog.get(&kind).cloned().ok_or_else(gone)?;
        let object = self.client.get(&resource(&kind, &info), &key.namespace, &key.name).await.map_err(refused)?;
        object.filter(|object| object.uid() == node.uid).ok_or_else(gone)
    }

    async fn read(self: Arc<Self>, nodes: Vec<TreeNode>, verb: Verb) -> Result<Answers, Status> {
        if let Verb::Logs(options) = verb {
            return self.logs(nodes, options).await;
        }
        let mut object = self.fetch(nodes.first()).await?;
        let answer = match verb {
            Verb::Get(_) => {
                swell_drift::mask(&mut [&mut object], &self.settings.sensitive_annotations);
                Answer { object_json: to_json(&object), ..Answer::default() }
            }
            Verb::Events(_) => {
                // Events about a cluster-scoped object are kept in `default`.
                let namespace = Some(object.namespace()).filter(|namespace| !namespace.is_empty()).unwrap_or("default");
                let events = self
                    .client
                    .list(&Resource::events(), namespace, &format!("involvedObject.uid={}", object.uid()))
                    .await;
                Answer { events_json: events.map_err(refused)?.iter().map(to_json).collect(), ..Answer::default() }
            }
            Verb::ListActions(_) => {
                let actions = run_script(move || self.checks.actions(&object)).await?;
                Answer { actions_json: to_json(&actions), ..Answer::default() }
            }
            _ => return Err(Status::invalid_argument("that is not a read")),
        };
        Ok(stream::iter([Ok(answer)]).boxed())
    }

    async fn logs(&self, pods: Vec<TreeNode>, options: proto::LogOptions) -> Result<Answers, Status> {
        if pods.len() > MAX_LOGGED_PODS {
            return Err(Status::invalid_argument(format!(
                "{} Pods match, and {MAX_LOGGED_PODS} is the most: name one",
                pods.len()
            )));
        }
        let positive = |number: i64| if number > 0 { number.to_string() } else { String::new() };
        let mut parameters = vec![
            ("timestamps", "true".to_owned()),
            ("follow", options.follow.to_string()),
            ("previous", options.previous.to_string()),
            ("container", options.container),
            ("tailLines", positive(options.tail_lines)),
            ("sinceSeconds", positive(options.since_seconds)),
            ("sinceTime", options.since_time),
        ];
        parameters.retain(|(_, value)| !value.is_empty());

        let mut logs = Vec::new();
        for pod in pods {
            let key = ObjectKey::require(pod.key)?;
            let lines = self.client.log((&key.namespace, &key.name), &parameters).await.map_err(refused)?;
            let split = move |line: std::io::Result<String>| {
                let line = line.map_err(|error| Status::unavailable(format!("the log of {key} broke off: {error}")))?;
                let (time, text) = line.split_once(' ').unwrap_or(("", &line));
                Ok(proto::LogLine { pod: key.name.clone(), time: time.into(), text: text.into() })
            };
            logs.push(lines.map(split).boxed());
        }
        let batch = |lines: Vec<Result<_, Status>>| {
            Ok(Answer { log_lines: lines.into_iter().collect::<Result<_, _>>()?, ..Answer::default() })
        };
        Ok(stream::select_all(logs).ready_chunks(LINES_PER_ANSWER).map(batch).boxed())
    }
}

async fn run_script<T: Send + 'static>(
    script: impl FnOnce() -> Result<T, ActionError> + Send + 'static,
) -> Result<T, Status> {
    let outcome =
        swell_pool::try_run("(actions)", script).await.map_err(|panicked| Status::internal(panicked.to_string()))?;
    outcome.map_err(|error| Status::invalid_argument(error.to_string()))
}

fn edit(object: &Value, change: Change) -> proto::Edit {
    let target = if let Change::Create(created) = &change { created } else { object };
    let (key, version) = (Some(ObjectKey::of(target).encode()), split_api_version(target.api_version()).1.to_owned());
    let write = match change {
        Change::Create(created) => Write::CreateJson(to_json(&created)),
        Change::Patch(patch) => {
            Write::Patch(proto::PatchObject { content_type: String::new(), patch_json: to_json(&patch) })
        }
        Change::PatchStatus(patch) => Write::StatusPatchJson(to_json(&patch)),
    };
    proto::Edit { key, version, uid: object.uid().into(), write: Some(write), is_action: true }
}

#[tonic::async_trait]
impl Inspector for Service {
    type ReadStream = Answers;

    async fn tree(&self, request: Request<proto::TreeRequest>) -> Result<Response<Answer>, Status> {
        let request = request.into_inner();
        let nodes =
            self.cluster(&request.cluster)?.tree(ObjectKey::decode_all(request.roots)?).await.map_err(refused)?;
        Ok(Response::new(Answer { nodes, ..Answer::default() }))
    }

    async fn read(&self, request: Request<proto::ReadRequest>) -> Result<Response<Answers>, Status> {
        let request = request.into_inner();
        let verb =
            request.question.and_then(|question| question.verb).ok_or_else(|| Status::invalid_argument("no verb"))?;
        self.cluster(&request.cluster)?.read(request.nodes, verb).await.map(Response::new)
    }

    async fn plan_action(&self, request: Request<proto::ReadRequest>) -> Result<Response<proto::EditRequest>, Status> {
        let request = request.into_inner();
        let Some(Verb::RunAction(action)) = request.question.and_then(|question| question.verb) else {
            return Err(Status::invalid_argument("no action"));
        };
        let cluster = self.cluster(&request.cluster)?;
        let object = cluster.fetch(request.nodes.first()).await?;
        let edits = run_script(move || {
            let changes =
                cluster.checks.plan_action(&object, &action.name, &action.parameters, jiff::Timestamp::now())?;
            Ok(changes.into_iter().map(|change| edit(&object, change)).collect())
        });
        Ok(Response::new(proto::EditRequest { cluster: request.cluster, edits: edits.await?, ..Default::default() }))
    }
}
