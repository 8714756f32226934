//! The routes of repositories that need the repo-watcher. [`registered`] keeps their Secrets.

pub mod browse;
pub mod connection;
pub mod revisions;
pub mod sources;

use std::time::Duration;

use serde_json::{Value, json};
use swell_bus::Address;
use swell_cluster::Secret;
use swell_proto::{
    PluginsQuestion, RepositoryAnswer, RepositoryQuestion, preview_question::Subject, repository_question::Topic,
};

use super::{
    kinds::{Kind, Repositories, field},
    registered::{self, Request},
    shard,
};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    requests::{
        objects::Empty,
        repository::{CreateRequest, Query},
    },
};

/// Long enough for a first fetch and a render.
const TIMEOUT: Duration = Duration::from_secs(90);
/// Stands for the cluster in a question that concerns none.
const NO_CLUSTER: &str = "none";

/// A scope says whose credentials a question may use, and which repositories it may read.
struct Scope {
    project: String,
    allowed_repositories: Vec<String>,
    /// The id of the cluster that charts see.
    cluster: String,
}

impl Scope {
    /// For a caller who has a right to the repository itself.
    fn unbound(project: &str) -> Self {
        Self { project: project.into(), allowed_repositories: vec!["*".into()], cluster: NO_CLUSTER.into() }
    }

    /// What the project's Applications may read: its `sourceRepos`, and its own repositories.
    fn of_project(call: &Call, project: &str) -> Result<Self> {
        let rules = call.world.rules_of(project)?;
        let rules = rules.ok_or_else(|| Error::invalid(format!("project {project} does not exist")))?;
        let own = Repositories::secrets(&call.world).filter(|secret| field(secret, "project") == project);
        let own = own.map(|secret| field(secret, "url").to_owned());
        Ok(Self {
            allowed_repositories: rules.source_repos.iter().cloned().chain(own).collect(),
            ..Self::unbound(project)
        })
    }

    /// The repo-watcher stops working on the question when this future is dropped.
    async fn ask(self, call: &Call, mut topic: Topic) -> Result<RepositoryAnswer> {
        let Self { project, allowed_repositories, cluster } = self;
        // A render may run a plugin, which must not get a commit that the project refuses.
        if let Topic::Check(sources) | Topic::Details(sources) = &mut topic
            && let Some(rules) = call.world.rules_of(&project)?
        {
            sources.source_integrity_json = swell_policy::signatures::policies_json(rules);
        }
        let subject = Subject::Repository(RepositoryQuestion { project, allowed_repositories, topic: Some(topic) });
        let answer = async {
            let _permit = call.client.previews.acquire().await;
            call.api.context.bus.preview(&Address::new(cluster, "repositories"), subject).await.map_err(shard::refusal)
        };
        let late = |_| Error::new(Code::DeadlineExceeded, format!("no answer after {} s", TIMEOUT.as_secs()));
        Ok(tokio::time::timeout(TIMEOUT, answer).await.map_err(late)??.repository.unwrap_or_default())
    }
}

/// The repositories as they are shown, each with the state of its connection.
async fn show(call: &Call, secrets: &[Secret], force_refresh: bool) -> Vec<Value> {
    let mut shown: Vec<_> = secrets.iter().map(Repositories::show).collect();
    connection::add_states(call, secrets, &mut shown, force_refresh).await;
    shown
}

/// Every project may use every plugin, so their names are for anybody who has logged in.
pub async fn plugins(call: Call, _: Empty) -> Result<Value> {
    let names = Scope::unbound("").ask(&call, Topic::Plugins(PluginsQuestion {})).await?.plugins;
    Ok(json!({"plugins": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()}))
}

pub async fn list(call: Call, request: Query) -> Result<Value> {
    let force_refresh = request.force_refresh;
    let secrets = call.compute(move |call| Ok(registered::listed(call, &request))).await?;
    Ok(json!({"metadata": {}, "items": show(&call, &secrets, force_refresh).await}))
}

pub async fn get(call: Call, request: Query) -> Result<Value> {
    let secret = registered::find::<Repositories>(&call, &request.asked())?;
    Ok(show(&call, &[secret], request.force_refresh).await.pop().unwrap_or_default())
}

/// As in Argo CD, a project's repository is stored without a connection to it, unless the request asks for one.
pub async fn create(call: Call, request: CreateRequest) -> Result<Value> {
    let secret = Repositories::to_secret(&request.repo)?;
    if request.validate.unwrap_or_else(|| field(&secret, "project").is_empty()) {
        connection::test(&call, secret.data).await?;
    }
    registered::create(call, request).await
}
