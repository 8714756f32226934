//! Stands in for `argocd-cmp-server`: it answers on a Unix socket, and runs a plugin's shell commands.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use swell_sidecar::protocol::{
    Configuration, Empty, Manifests, Match, Upload,
    config_management_plugin_service_server::{ConfigManagementPluginService, ConfigManagementPluginServiceServer},
    upload::Part,
};
use tokio::net::UnixListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{Scratch, runtime::RUNTIME};

/// Holds what a `plugin.yaml` would say. The commands are for `sh`, and files keep their modes.
#[derive(Clone, Default)]
pub struct PluginDefinition {
    /// It claims a source if this prints something. Empty stands for no discovery rules.
    pub find: &'static str,
    pub generate: &'static str,
    pub provide_git_creds: bool,
}

/// Serves one plugin until it is dropped. Its socket stays, as that of a container that has crashed does.
pub struct PluginSidecar {
    _stops: DropGuard,
}

impl PluginSidecar {
    pub fn start(folder: &Path, name: &str, definition: PluginDefinition) -> Result<Self> {
        let (socket, _entered) = (folder.join(format!("{name}.sock")), RUNTIME.enter());
        let _ = std::fs::remove_file(&socket);
        let (listener, stopped) = (UnixListener::bind(socket)?, CancellationToken::new());
        let router = Routes::new(ConfigManagementPluginServiceServer::new(definition)).into_axum_router();
        let server = axum::serve(listener, router).with_graceful_shutdown(stopped.clone().cancelled_owned());
        RUNTIME.spawn(server.into_future());
        Ok(Self { _stops: stopped.drop_guard() })
    }
}

#[tonic::async_trait]
impl ConfigManagementPluginService for PluginDefinition {
    async fn check_plugin_configuration(&self, _: Request<Empty>) -> Result<Response<Configuration>, Status> {
        let has_discovery_rules = !self.find.is_empty();
        Ok(Response::new(Configuration { has_discovery_rules, wants_git_credentials: self.provide_git_creds }))
    }

    async fn match_repository(&self, request: Request<Streaming<Upload>>) -> Result<Response<Match>, Status> {
        let found = run(self.find, request.into_inner()).await;
        let found = found.map_err(|error| Status::unknown(format!("error running find command: {error:#}")))?;
        Ok(Response::new(Match { is_claimed: !found.is_empty() }))
    }

    async fn generate_manifest(&self, request: Request<Streaming<Upload>>) -> Result<Response<Manifests>, Status> {
        let printed = run(self.generate, request.into_inner()).await;
        let printed = printed.map_err(|error| Status::unknown(format!("{error:#}")))?;
        Ok(Response::new(Manifests { documents: printed.split("\n---\n").map(String::from).collect() }))
    }
}

async fn run(script: &'static str, mut upload: Streaming<Upload>) -> Result<String> {
    let (mut header, mut archive) = (None, Vec::new());
    while let Some(message) = upload.message().await? {
        match message.part.context("a message is empty")? {
            Part::Header(first) => header = Some(first),
            Part::Chunk(chunk) => archive.extend(chunk.data),
        }
    }
    let header = header.context("there is no header")?;
    let checksum = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &archive));
    ensure!(checksum == header.checksum, "the checksum is wrong");
    let work = move || {
        let folder = Scratch::new("sidecar")?;
        tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice())).unpack(folder.path())?;
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(folder.join(&header.path));
        shell.env_clear().env("PATH", swell_tools::search_path()).env("HOME", folder.path());
        swell_tools::output(shell.envs(header.variables.into_iter().map(|variable| (variable.name, variable.value))))
    };
    tokio::task::spawn_blocking(work).await?
}
