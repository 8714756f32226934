//! Answers one render request with one `Desired`.

use std::sync::Arc;

use parking_lot::Mutex;
use swell_bus::{Address, Bundle, Bus, stage};
use swell_pool::panics::catch_async;
use swell_proto::{
    ClaimRequest, Desired, PassedOverFile, ReadFilesRequest, RenderJob, RenderRequest, SharedRender,
    renders_client::RendersClient,
};
use swell_render::{Cause, Contents, Error, OutputBudget, Recipe, Rendered, Runner, without_userinfo};
use swell_service::rpc;
use swell_util::WeakMap;
use tonic::{Code, Status};

use crate::{cache::Cache, kept, sidecars::Sidecars};

/// A `Desired` must stay small, whatever else lies among the manifests.
const MAX_PASSED_OVER: usize = 1000;

type Client = RendersClient<rpc::Channel>;

/// A worker claims jobs from the repo-watcher, renders them, and publishes the results.
pub struct Worker {
    bus: Bus,
    runner: Runner,
    cache: Cache,
    sidecars: Arc<Sidecars>,
    /// The repo-watcher that asked last, by address.
    client: Mutex<Option<(String, Client)>>,
    /// By name in the cache. A job waits for an equal render that is under way, and then finds it there.
    under_way: WeakMap<String, tokio::sync::Mutex<()>>,
}

enum Failure {
    /// Belongs in the answer.
    Render(Error),
    /// There is no answer: the repo-watcher is away, or has dropped the job.
    Call(Status),
}

impl Worker {
    pub fn new(bus: Bus, runner: Runner, cache: Cache, sidecars: Arc<Sidecars>) -> Self {
        Self { bus, runner, cache, sidecars, client: Mutex::default(), under_way: WeakMap::default() }
    }

    /// Fails only if the request should be tried again.
    pub async fn answer(&self, cluster: &str, request: &RenderRequest) -> anyhow::Result<()> {
        let mut client = self.client(&request.repo_watcher)?;
        let discovering_sidecars = self.sidecars.discovering().await?;
        let mut job = match client.claim(ClaimRequest { sequence: request.sequence, discovering_sidecars }).await {
            Ok(job) => job.into_inner(),
            Err(status) if status.code() == Code::Aborted => {
                self.sidecars.announce().await?;
                anyhow::bail!("{}", status.message());
            }
            Err(status) => return unless_dropped(&status),
        };
        tracing::Span::current().record("application", &job.application);

        let mut desired = job.desired.take().unwrap_or_default();
        let unwanted = until_unwanted(client.clone(), request.sequence);
        // Dropping the render kills its tools, and removes its scratch folder.
        let rendered = tokio::select! {
            rendered = catch_async(self.render_all(&mut client, &job, &mut desired)) => rendered,
            () = unwanted => {
                tracing::info!("stopped a render whose result nobody wants");
                return Ok(());
            }
        };
        match rendered.unwrap_or_else(|panicked| Err(Failure::Render(panicked.into()))) {
            Ok(bundle) => desired.bundle = self.bus.bundles(cluster).put(&bundle).await?,
            // That the commit is not signed matters more than what else is wrong with it.
            Err(Failure::Render(_)) if desired.is_signature_refused() => {}
            Err(Failure::Render(error)) => {
                desired.error = without_userinfo(&error.message);
                desired.retry = error.cause == Cause::Transient;
            }
            Err(Failure::Call(status)) => return unless_dropped(&status),
        }
        if job.is_preview {
            return client.deliver(desired).await.map(drop).or_else(|status| unless_dropped(&status));
        }
        let stage = if job.pinned { stage::PINNED } else { stage::DESIRED };
        self.bus.publish_desired(stage, &Address::new(cluster, job.uid), &desired).await?;
        Ok(())
    }

    async fn render_all(&self, client: &mut Client, job: &RenderJob, desired: &mut Desired) -> Result<Bundle, Failure> {
        let mut budget = self.runner.output_budget();
        let mut manifests = Vec::new();
        let mut unstable = Vec::new();
        for (index, step) in (0..).zip(&job.steps) {
            let files = ReadFilesRequest { sequence: desired.sequence, step: index };
            if step.recipe_json.is_empty() {
                desired.source_types.push(String::new());
                continue;
            }
            let unreadable =
                |_| Failure::Render(Error::transient("the renderer and the repo-watcher are of different releases"));
            let recipe: Recipe = serde_json::from_slice(&step.recipe_json).map_err(unreadable)?;
            let rendered = self.render(client, &job.project, &step.key, &recipe, files).await.map_err(|failure| {
                desired.source_types.extend(recipe.source_type().map(String::from));
                match (failure, job.steps.len()) {
                    (Failure::Render(error), count @ 2..) if !recipe.is_compiled() => {
                        Failure::Render(error.within(format!("source {} of {count}", index + 1)))
                    }
                    (failure, _) => failure,
                }
            })?;
            budget.add(&rendered.manifests).map_err(Failure::Render)?;
            desired.source_types.push(rendered.source_type);
            desired.warnings.extend(rendered.warnings);
            desired.files_with_objects.extend(rendered.files.gave_objects);
            let passed_over = rendered.files.passed_over.into_iter();
            desired
                .passed_over
                .extend(passed_over.map(|file| PassedOverFile { path: file.path, problem: file.problem }));
            kept::forget_replaced(&mut unstable, &rendered.manifests);
            manifests.extend(rendered.manifests);
            unstable.extend(rendered.unstable);
        }
        desired.passed_over.sort_by_key(|file| file.problem.is_empty());
        desired.passed_over.truncate(MAX_PASSED_OVER);
        kept::report(unstable, job.keep_unstable_fields, desired);
        Ok(swell_pool::run(&job.project, move || Bundle::pack(&manifests)).await)
    }

    async fn render(
        &self,
        client: &mut Client,
        project: &str,
        key: &str,
        recipe: &Recipe,
        files: ReadFilesRequest,
    ) -> Result<Rendered, Failure> {
        // Reading plain files again is as cheap as reading a cache.
        let name = (!recipe.is_quick()).then(|| format!("{key} {}", self.runner.tool_versions(recipe)));
        let name = name.map(|inputs| self.cache.name_for(&inputs));
        let sequence = files.sequence;
        let _turn = match &name {
            Some(name) => Some(self.under_way.get_or_insert_with(name, Default::default).lock_owned().await),
            None => None,
        };
        if let Some(name) = &name {
            let cached = match self.cache.get(project, name).await {
                None => self.borrow(client, project, sequence, name).await,
                own => own,
            };
            swell_telemetry::metrics::count_lookups("render", cached.is_some().into(), cached.is_none().into());
            if let Some(rendered) = cached {
                return Ok(rendered);
            }
        }

        // Plain files are the manifests themselves, so too many are refused before all have arrived.
        let budget = recipe.is_quick().then(|| self.runner.output_budget());
        let runner = self.runner.for_project(project).delegating(self.sidecars.delegate(sequence, files.step));
        let contents = Arc::new(read_files(client, files, budget).await?);
        let rendered = runner.run(recipe, &contents).await.map_err(Failure::Render)?;
        tracing::info!(tool = rendered.source_type, objects = rendered.manifests.len(), "rendered");
        let Some(name) = name else { return Ok(rendered) };
        let cache = self.cache.clone();
        let (sealed, rendered) = swell_pool::run(project, move || (cache.seal(&rendered), rendered)).await;
        match sealed {
            Ok(sealed) => {
                self.cache.put(&name, &sealed).await;
                // If it is not taken, the others render for themselves.
                let _ = client.lend(SharedRender { sequence, name, sealed: sealed.into() }).await;
            }
            Err(error) => tracing::warn!("cannot cache a render: {error}"),
        }
        Ok(rendered)
    }

    async fn borrow(&self, client: &mut Client, project: &str, sequence: u64, name: &str) -> Option<Rendered> {
        let request = SharedRender { sequence, name: name.to_owned(), ..Default::default() };
        let sealed = Client::borrow(client, request).await.ok()?.into_inner().sealed;
        let rendered = self.cache.unseal(project, sealed.to_vec()).await?;
        self.cache.put(name, &sealed).await;
        Some(rendered)
    }

    fn client(&self, address: &str) -> anyhow::Result<Client> {
        let mut last = self.client.lock();
        if let Some((_, client)) = last.as_ref().filter(|(known, _)| known == address) {
            return Ok(client.clone());
        }
        let client =
            RendersClient::new(rpc::channel(&self.bus, address)?).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
        *last = Some((address.to_owned(), client.clone()));
        Ok(client)
    }
}

/// Returns when the repo-watcher says so. If it cannot say, the render goes on.
async fn until_unwanted(mut client: Client, sequence: u64) {
    match client.wait_until_unwanted(ClaimRequest { sequence, ..Default::default() }).await {
        Err(status) if status.code() != Code::NotFound => std::future::pending().await,
        _ => {}
    }
}

fn unless_dropped(status: &Status) -> anyhow::Result<()> {
    anyhow::ensure!(status.code() == Code::NotFound, "cannot reach the repo-watcher: {}", status.message());
    Ok(())
}

async fn read_files(
    client: &mut Client,
    request: ReadFilesRequest,
    budget: Option<OutputBudget>,
) -> Result<Contents, Failure> {
    let failed = |status: Status| match status.code() {
        Code::FailedPrecondition => Failure::Render(Error::input(status.message())),
        Code::DataLoss => Failure::Render(Error::transient(status.message())),
        _ => Failure::Call(status),
    };
    let mut messages = client.read_files(request).await.map_err(failed)?.into_inner();
    let mut contents = Contents::default();
    while let Some(message) = messages.message().await.map_err(failed)? {
        for chunk in message.chunks {
            contents.append(chunk.id.into(), &chunk.data).map_err(Failure::Render)?;
        }
        if let Some(budget) = &budget {
            budget.check_bytes(contents.bytes()).map_err(Failure::Render)?;
        }
    }
    Ok(contents)
}
