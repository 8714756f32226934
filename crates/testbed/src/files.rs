//! A web server for files, which is also a Helm repository.

use crate::http::challenge;
use crate::{HttpServer, Scratch, ServerOptions};
use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use swell_tools::{Tool, output};

/// Serves files and Helm charts over HTTP, and records the requests.
pub struct FileServer {
    pub http: HttpServer,
    site: Arc<Site>,
}

/// Describes one request that a [`FileServer`] has answered.
#[derive(Clone, Debug, PartialEq)]
pub struct FileRequest {
    /// With its query.
    pub path: String,
    pub had_credentials: bool,
    pub status: u16,
}

struct Site {
    folder: Scratch,
    login: Option<(String, String)>,
    requests: Mutex<Vec<FileRequest>>,
}

impl FileServer {
    pub fn start(options: ServerOptions) -> Result<Self> {
        let site = Arc::new(Site { folder: Scratch::new("files")?, login: options.login, requests: Mutex::default() });
        let router = Router::new().fallback(serve).with_state(site.clone());
        Ok(Self { http: HttpServer::start(router, options.tls)?, site })
    }

    /// Serves a file, and returns its URL.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> Result<String> {
        // In one step, since the old one may be being read.
        let draft = self.site.folder.write(format!("{path}.draft"), content)?;
        std::fs::rename(draft, self.site.folder.join(path))?;
        Ok(format!("{}/{path}", self.http.url()))
    }

    /// Adds a chart to the Helm repository at [`HttpServer::url`]. Helm writes the index, with relative URLs.
    pub fn publish(&self, chart: &Chart) -> Result<()> {
        self.put(&chart.file_name, chart.bytes()?)?;
        output(chart.helm()?.args(["repo", "index"]).arg(self.site.folder.path())).map(drop)
    }

    pub fn requests(&self) -> Vec<FileRequest> {
        self.site.requests.lock().clone()
    }
}

async fn serve(State(site): State<Arc<Site>>, request: Parts) -> Response {
    let response = challenge(&request.headers, site.login.as_ref()).unwrap_or_else(|| site.file(&request));
    site.requests.lock().push(FileRequest {
        path: request.uri.to_string(),
        had_credentials: request.headers.contains_key(header::AUTHORIZATION),
        status: response.status().as_u16(),
    });
    response
}

impl Site {
    fn file(&self, request: &Parts) -> Response {
        let path = Some(request.uri.path().trim_start_matches('/')).filter(|path| !path.contains(".."));
        let Some(content) = path.and_then(|path| std::fs::read(self.folder.join(path)).ok()) else {
            return StatusCode::NOT_FOUND.into_response();
        };
        let etag = format!("{:?}", hex::encode(digest(&SHA256, &content)));
        if request.headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == etag) {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        ([(header::ETAG, etag)], content).into_response()
    }
}

/// A chart as `helm package` made it.
pub struct Chart {
    folder: Scratch,
    file_name: String,
}

impl Chart {
    /// `files` are relative to the chart. Unless one of them is `Chart.yaml`, a plain one is made.
    pub fn package(name: &str, version: &str, files: &[(&str, &str)]) -> Result<Self> {
        let chart = Self { folder: Scratch::new("chart")?, file_name: format!("{name}-{version}.tgz") };
        let description = format!("apiVersion: v2\nname: {name}\nversion: {version:?}\n");
        for (path, content) in [("Chart.yaml", description.as_str())].iter().chain(files) {
            chart.folder.write(format!("{name}/{path}"), content)?;
        }
        output(chart.helm()?.args(["package", name]))?;
        Ok(chart)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.file_name)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.path())?)
    }

    /// Helm, away from the user's own settings.
    pub fn helm(&self) -> Result<Command> {
        let mut command = Command::new(Tool::HELM.ensure()?);
        command.env_clear().env("HOME", self.folder.path()).current_dir(self.folder.path());
        Ok(command)
    }
}
