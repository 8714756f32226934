//! The download half of Git LFS's batch protocol.

use crate::Tls;
use crate::api::{items, text};
use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

/// Where git-lfs itself would keep the object, so that it finds it in a local repository too.
fn object_path(repository: &Path, id: &str) -> Option<PathBuf> {
    Some(repository.join("lfs/objects").join(id.get(..2)?).join(id.get(2..4)?).join(id))
}

/// Keeps the content, and returns the pointer that stands for it in a commit.
pub(super) fn store(repository: &Path, content: &[u8]) -> Result<String> {
    let id = hex::encode(digest(&SHA256, content));
    let path = object_path(repository, &id).context("the digest is too short")?;
    fs::create_dir_all(path.parent().unwrap_or(repository))?;
    fs::write(path, content)?;
    Ok(format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {}\n", content.len()))
}

pub(super) fn answer(repository: &Path, tls: Tls, request: &Parts, action: &str, body: &[u8]) -> Result<Response> {
    if action != "objects/batch" {
        let content =
            object_path(repository, action.trim_start_matches("objects/")).and_then(|path| fs::read(path).ok());
        return Ok(content.ok_or(StatusCode::NOT_FOUND).into_response());
    }
    let scheme = if tls == Tls::Off { "http" } else { "https" };
    let host = request.headers.get(header::HOST).context("the request names no host")?.to_str()?;
    let base = format!("{scheme}://{host}{}", request.uri.path().trim_end_matches("batch"));
    let batch: Value = serde_json::from_slice(body)?;
    let offer = |object: &Value| {
        let download = json!({ "href": format!("{base}{}", text(&object["oid"])) });
        json!({ "oid": object["oid"], "size": object["size"], "actions": { "download": download } })
    };
    let answer = json!({ "objects": items(&batch["objects"]).iter().map(offer).collect::<Vec<_>>() });
    Ok(([(header::CONTENT_TYPE, "application/vnd.git-lfs+json")], answer.to_string()).into_response())
}
