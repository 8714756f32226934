//! A Git server that speaks smart HTTP through the real `git http-backend`, with LFS.

mod lfs;
mod repository;
mod ssh;

pub use repository::{Change, Repository, git};
pub use ssh::SshServer;

use crate::http::challenge;
use crate::{HttpServer, Scratch, ServerOptions};
use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use parking_lot::{Condvar, Mutex};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Classifies the requests that a [`GitServer`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitRequest {
    /// The first request of every `ls-remote`, `fetch` or `clone`.
    Contact,
    /// Asks for the refs, in protocol version 2.
    ListRefs,
    /// Is answered with a pack.
    Fetch,
    Push,
    Lfs,
}

/// Serves Git repositories over HTTP or HTTPS.
pub struct GitServer {
    pub http: HttpServer,
    backend: Arc<Backend>,
}

struct Backend {
    folder: Scratch,
    options: ServerOptions,
    /// By the repository's path in URLs.
    requests: Mutex<Vec<(String, GitRequest)>>,
    hanging: Mutex<HashSet<String>>,
    resumed: Condvar,
}

impl GitServer {
    pub fn start(options: ServerOptions) -> Result<Self> {
        swell_tools::Tool::GIT.ensure()?;
        let tls = options.tls;
        let backend = Arc::new(Backend {
            folder: Scratch::new("git")?,
            options,
            requests: Mutex::default(),
            hanging: Mutex::default(),
            resumed: Condvar::new(),
        });
        let router = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(backend.clone());
        Ok(Self { http: HttpServer::start(router, tls)?, backend })
    }

    /// Makes an empty repository at `<url>/<name>.git`, whose default branch is `main`.
    pub fn create(&self, name: &str) -> Result<Repository> {
        let repository = self.repository(name);
        std::fs::create_dir_all(repository.path())?;
        repository.git(&["init", "--quiet", "--bare", "--template=", "--initial-branch=main"])?;
        Ok(repository)
    }

    /// Serves a copy of a local repository.
    pub fn import(&self, name: &str, origin: &Path) -> Result<Repository> {
        let repository = self.repository(name);
        let mut clone = repository::git();
        swell_tools::output(clone.args(["clone", "--quiet", "--bare", "--"]).arg(origin).arg(repository.path()))?;
        Ok(repository)
    }

    fn repository(&self, name: &str) -> Repository {
        Repository::new(name, format!("{}/{name}.git", self.http.url()), self.backend.clone())
    }
}

async fn serve(State(backend): State<Arc<Backend>>, request: Parts, body: Bytes) -> Response {
    if let Some(challenge) = challenge(&request.headers, backend.options.login.as_ref()) {
        return challenge;
    }
    let answer = tokio::task::spawn_blocking(move || backend.answer(&request, &body)).await;
    let answer = answer.unwrap_or_else(|panic| Err(panic.into()));
    answer.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response())
}

impl Backend {
    fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.git"))
    }

    fn answer(&self, request: &Parts, body: &[u8]) -> Result<Response> {
        let path = request.uri.path();
        let end_of_name = path.find("/info/").or_else(|| path.rfind("/git-"));
        if path.contains("..") {
            return Ok(StatusCode::NOT_FOUND.into_response());
        }
        let Some((name, action)) = end_of_name.map(|end| path.split_at(end)) else {
            return Ok(StatusCode::NOT_FOUND.into_response());
        };
        // As on the big hosts, `.git` is optional.
        let name = name.trim_matches('/').trim_end_matches(".git");
        let record = |kind| self.requests.lock().push((name.into(), kind));
        if let Some(action) = action.strip_prefix("/info/lfs/") {
            record(GitRequest::Lfs);
            return lfs::answer(&self.path_of(name), self.options.tls, request, action, body);
        }

        if action == "/info/refs" && request.uri.query() == Some("service=git-upload-pack") {
            record(GitRequest::Contact);
        }
        self.resumed.wait_while(&mut self.hanging.lock(), |hanging| hanging.contains(name));

        let output = self.run_backend(&format!("/{name}.git{action}"), request, body)?;
        let contains = |bytes: &[u8], word: &[u8]| bytes.windows(word.len()).any(|window| window == word);
        match action {
            "/git-upload-pack" if contains(body, b"command=ls-refs") => record(GitRequest::ListRefs),
            // The first byte of the pack may come in a packet of its own.
            "/git-upload-pack" if contains(&output, b"packfile\n") || contains(&output, b"PACK") => {
                record(GitRequest::Fetch);
            }
            "/git-receive-pack" if body != b"0000" => record(GitRequest::Push),
            _ => {}
        }
        from_cgi(&output)
    }

    fn run_backend(&self, path: &str, request: &Parts, body: &[u8]) -> Result<Vec<u8>> {
        let mut command = repository::git();
        for setting in ["http.receivepack", "uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"] {
            command.arg("-c").arg(format!("{setting}=true"));
        }
        command.arg("http-backend").env("GIT_PROJECT_ROOT", self.folder.path()).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", path),
            ("REQUEST_METHOD", request.method.as_str()),
            ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ]);
        let passed_on = [
            ("content-type", "CONTENT_TYPE"),
            ("content-encoding", "HTTP_CONTENT_ENCODING"),
            ("git-protocol", "GIT_PROTOCOL"),
        ];
        for (header, variable) in passed_on {
            if let Some(value) = request.headers.get(header) {
                command.env(variable, value.to_str()?);
            }
        }
        Ok(repository::feed(&mut command, body)?.stdout)
    }
}

fn from_cgi(output: &[u8]) -> Result<Response> {
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").context("git printed no headers")?;
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..end])?.lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap_or_default()),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(output[end + 4..].to_vec().into())?)
}
