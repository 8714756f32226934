//! Knows the renderers' plugin sidecars, and runs those that need a repository's credentials.
//!
//! Such a sidecar runs beside the repo-watcher too, so that no credential passes through a renderer.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use swell_proto::{Delivered, SidecarList, SidecarOutput, SidecarStep, sidecars_server::Sidecars};
use swell_render::{Contents, Error, Recipe, Result, SidecarInput};
use swell_sidecar::{sidecars_in, socket_folder};
use tokio::{sync::watch, time::Instant};
use tonic::{Request, Response, Status};

use crate::Shared;

const ANNOUNCEMENT_LIFETIME: Duration = Duration::from_secs(60);

/// By name: whether the sidecar has discovery rules.
type Named = BTreeMap<String, bool>;

/// Serves the `Sidecars` calls. Its clones share what the renderers have announced.
#[derive(Clone)]
pub struct SidecarService {
    shared: Arc<OnceLock<Arc<Shared>>>,
    /// By renderer.
    announced: Arc<Mutex<HashMap<String, (Instant, Named)>>>,
    all: watch::Sender<Named>,
}

impl SidecarService {
    /// `shared` is set once the hub's settings have been read.
    pub fn new(shared: Arc<OnceLock<Arc<Shared>>>) -> Self {
        Self { shared, announced: Arc::default(), all: watch::Sender::default() }
    }

    /// Follows the sidecars that any renderer has.
    pub fn subscribe(&self) -> watch::Receiver<Named> {
        self.all.subscribe()
    }

    fn update(&self) {
        let mut announced = self.announced.lock();
        announced.retain(|_, (at, _)| at.elapsed() < ANNOUNCEMENT_LIFETIME);
        let mut all = Named::new();
        for (name, discovers) in announced.values().flat_map(|(_, sidecars)| sidecars) {
            *all.entry(name.clone()).or_default() |= *discovers;
        }
        if *self.all.borrow() != all {
            self.all.send_replace(all);
        }
    }
}

#[tonic::async_trait]
impl Sidecars for SidecarService {
    async fn announce(&self, request: Request<SidecarList>) -> std::result::Result<Response<Delivered>, Status> {
        let SidecarList { renderer, sidecars } = request.into_inner();
        self.announced.lock().insert(renderer, (Instant::now(), sidecars));
        self.update();
        let service = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(ANNOUNCEMENT_LIFETIME).await;
            service.update();
        });
        Ok(Response::new(Delivered {}))
    }

    async fn generate_with_credentials(
        &self,
        request: Request<SidecarStep>,
    ) -> std::result::Result<Response<SidecarOutput>, Status> {
        let shared = self.shared.get().ok_or_else(|| Status::unavailable("the repo-watcher is starting"))?;
        Ok(Response::new(match generate(shared, request.into_inner()).await {
            Ok(documents) => SidecarOutput { documents, error: String::new() },
            Err(error) => SidecarOutput { documents: Vec::new(), error: error.message },
        }))
    }
}

/// The renderer names only the step, so it decides neither the files nor the credentials that the plugin gets.
async fn generate(shared: &Shared, asked: SidecarStep) -> Result<Vec<String>> {
    let step = shared.jobs.step(asked.sequence, asked.step as usize);
    let (recipe, files, repository) = step.map_err(|status| Error::transient(status.message()))?;
    let failed = |error: swell_sidecar::Error| Error::transient(error.to_string());
    let sidecar = sidecars_in(&socket_folder())?.into_iter().find(|sidecar| sidecar.name == asked.sidecar);
    let sidecar = sidecar.ok_or_else(|| {
        Error::transient(
            "it has provideGitCreds, and so must be a sidecar of the repo-watcher too: set gitCredentials for it in \
             the chart's plugins.sidecars",
        )
    })?;
    let wants_credentials = sidecar.configuration().await.map_err(failed)?.wants_git_credentials;
    let repository = repository.filter(|_| wants_credentials);

    let name = sidecar.name.clone();
    let pack = tokio::task::spawn_blocking(move || {
        let recipe: Recipe = serde_json::from_slice(&recipe).map_err(|_| Error::input("the step has no recipe"))?;
        let mut contents = Contents::default();
        for file in files {
            contents.append(file.id.clone(), &file.read()?)?;
        }
        SidecarInput::pack(&recipe, &contents, &name)
    });
    let mut input = pack.await.map_err(|_| Error::transient("packing the repository failed"))??;
    let loan = match &repository {
        Some(remote) => Some(shared.remotes.clones.lend_credentials(remote).await?),
        None => None,
    };
    input.environment.extend(loan.iter().flat_map(|loan| loan.environment.clone()));
    let source = input.source(Duration::from_secs(asked.timeout_seconds));
    let generated = sidecar.generate(&source, asked.max_bytes as usize).await;
    generated.map_err(|error| match &loan {
        Some(loan) => Error::transient(loan.redact(&error.to_string())),
        None => failed(error),
    })
}
