//! Answers the gateway's questions about repositories, and about sources that no Application has yet.

mod connections;
mod sources;

use std::sync::Arc;

pub use connections::Connections;
use swell_api::source::ApplicationSource;
use swell_manifest::Object;
use swell_proto::{
    ChartSummary, ChartVersions, RepositoryAnswer, RepositoryQuestion, Revision, repository_question::Topic,
};
use swell_registry::Client;
use swell_render::{Application, Cause, Error, without_userinfo};
use tonic::Status;

use crate::{
    Shared,
    access::Remote,
    config::Config,
    previews,
    remote::{ClusterFacts, Lookup, ProbeContext, packages},
};

/// A scope says whose credentials a question may use, and which repositories it may read.
#[derive(Clone)]
struct Scope {
    shared: Arc<Shared>,
    project: String,
    allowed_repositories: Vec<String>,
}

/// `facts` are those of `cluster`, if it has reported any.
pub async fn answer(
    shared: &Arc<Shared>,
    cluster: &str,
    facts: Option<Arc<ClusterFacts>>,
    RepositoryQuestion { project, allowed_repositories, topic }: RepositoryQuestion,
) -> Result<RepositoryAnswer, Status> {
    let scope = Scope { shared: shared.clone(), project, allowed_repositories };
    let mut answer = RepositoryAnswer::default();
    match topic.ok_or_else(|| Status::unimplemented("the repo-watcher does not know that question"))? {
        Topic::Connections(asked) => answer.connections = shared.connections.states(shared, asked).await,
        Topic::Refs(url) => {
            let remote = scope.remote(url, |lookup, url| lookup.git_remote(url)).await?;
            let refs = shared.remotes.clones.of(&remote).list_refs(&remote, None).await.map_err(refusal)?;
            (answer.branches, answer.tags) = (refs.names_below("refs/heads/"), refs.names_below("refs/tags/"));
        }
        Topic::OciTags(url) => {
            let remote = scope.remote(url, |lookup, url| lookup.oci_remote(url)).await?;
            let list = async |client: Client| client.oci_tags(&packages::registry(&remote)?).await;
            let tags = packages::call(&shared.remotes.clients, &remote, list).await.map_err(refusal)?;
            // A tag cannot hold a `+`, so Helm writes `_`.
            answer.tags = tags.iter().map(|tag| tag.replace('_', "+")).collect();
        }
        Topic::HelmCharts(url) => {
            let source = ApplicationSource { repo_url: url, ..Default::default() };
            answer.charts = scope.look_at(source, |source, _, lookup| charts(source, lookup)).await?;
        }
        Topic::Apps(at) => {
            let find = |source: &ApplicationSource, config: &Config, lookup: &Lookup| {
                swell_render::details::tools_by_folder(source, &config.render, lookup)
            };
            answer.apps = scope.look_at(source_at(at), find).await?;
        }
        Topic::Chart(at) => {
            answer.chart = Some(scope.look_at(source_at(at), |source, _, lookup| chart(source, lookup)).await?);
        }
        Topic::Artifact(Revision { repository, revision, .. }) => {
            let remote = scope.remote(repository, |lookup, url| lookup.oci_remote(url)).await?;
            let read = async |client: Client| client.oci_annotations(&packages::registry(&remote)?, &revision).await;
            answer.annotations = packages::call(&shared.remotes.clients, &remote, read).await.map_err(refusal)?;
        }
        Topic::Plugins(_) => answer.plugins = shared.config.borrow().render.plugin_names(),
        Topic::Check(sources) => answer.problem = sources::problem(&scope, cluster, facts, sources).await?,
        Topic::Details(sources) => answer.details = Some(sources::details(&scope, cluster, sources).await?),
    }
    Ok(answer)
}

impl Scope {
    /// Calls `look`, which may block, until it has all its remote inputs.
    async fn look<T: Send + 'static>(
        &self,
        application: Application,
        look: impl Fn(&Config, &Lookup) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<T, Status> {
        let application = Application { project: self.project.clone(), ..application };
        let allowed_repositories = self.allowed_repositories.clone();
        let look = move |shared: &Shared, config: &Config, probe_context: &ProbeContext| {
            let lookup = Lookup {
                remotes: &shared.remotes,
                inputs: None,
                config,
                application: &application,
                allowed_repositories: &allowed_repositories,
                facts: &ClusterFacts::default(),
                probe_context,
            };
            let found = swell_pool::panics::catch(|| look(config, &lookup));
            match found.unwrap_or_else(|panicked| Err(panicked.into())) {
                Err(error) if error.cause == Cause::Waiting => None,
                found => Some(found),
            }
        };
        previews::resolve(&self.shared, &self.project, false, look).await?.0.map_err(refusal)
    }

    async fn look_at<T: Send + 'static>(
        &self,
        source: ApplicationSource,
        look: fn(&ApplicationSource, &Config, &Lookup) -> Result<T, Error>,
    ) -> Result<T, Status> {
        let application = Application { sources: vec![source], ..Default::default() };
        self.look(application, move |config, lookup| look(&lookup.application.sources[0], config, lookup)).await
    }

    async fn remote(&self, url: String, choose: fn(&Lookup, &str) -> Result<Remote, Error>) -> Result<Remote, Status> {
        self.look(Application::default(), move |_, lookup| choose(lookup, url.trim())).await
    }
}

fn refusal(error: Error) -> Status {
    Status::failed_precondition(without_userinfo(&error.message))
}

fn source_at(Revision { repository, revision, chart }: Revision) -> ApplicationSource {
    ApplicationSource { repo_url: repository, target_revision: revision, chart, ..Default::default() }
}

fn charts(source: &ApplicationSource, lookup: &Lookup) -> Result<Vec<ChartVersions>, Error> {
    let index = lookup.index(source.repo_url.trim())?;
    let chart = |name: &str| ChartVersions {
        name: name.into(),
        versions: index.versions(name).iter().map(|entry| entry.version.clone()).collect(),
    };
    Ok(index.names().map(chart).collect())
}

fn chart(source: &ApplicationSource, lookup: &Lookup) -> Result<ChartSummary, Error> {
    let definition = swell_render::details::chart_definition(source, lookup)?;
    let maintainers = definition.list_at("/maintainers").iter().map(|person| match person.str_at("/email") {
        "" => person.str_at("/name").to_owned(),
        email => format!("{} <{email}>", person.str_at("/name")).trim().to_owned(),
    });
    Ok(ChartSummary {
        description: definition.str_at("/description").into(),
        home: definition.str_at("/home").into(),
        maintainers: maintainers.collect(),
    })
}
