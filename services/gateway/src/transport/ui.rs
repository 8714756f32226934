//! Serves the web UI, which the build has embedded.

use std::io::{Read, Write};

use axum::{
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;

use super::header_text;

/// Each path, and its content in gzip.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/ui.rs"));

/// The first parts of the paths that the UI's own router knows.
const PAGES: [&str; 9] = ["", "applications", "flux", "profiles", "sources", "projects", "sets", "clusters", "login"];

/// Nothing inline and nothing from elsewhere, so that text from a cluster could not run even if it became markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// `base` is the path at which browsers see the gateway.
pub fn serve(path: &str, base: &str, headers: &HeaderMap) -> Option<Response> {
    let is_page = PAGES.contains(&path.split('/').nth(1)?);
    let (path, content) = FILES.iter().find(|(own, _)| *own == if is_page { "/index.html" } else { path })?;
    let content_type = match path.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let own = [
        (header::CONTENT_TYPE, content_type),
        // The names of assets hold a hash of their content.
        (header::CACHE_CONTROL, if path.starts_with("/assets/") { "max-age=31536000, immutable" } else { "no-cache" }),
        (header::VARY, "accept-encoding"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    let content = if *path == "/index.html" { below(base, content)?.into() } else { Bytes::from_static(content) };
    if header_text(headers, header::ACCEPT_ENCODING).contains("gzip") {
        return Some((own, [(header::CONTENT_ENCODING, "gzip")], content).into_response());
    }
    Some((own, unpacked(&content)?).into_response())
}

fn unpacked(content: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(content).read_to_end(&mut plain).ok()?;
    Some(plain)
}

/// The page is served at every depth, so its relative addresses are made absolute.
fn below(base: &str, page: &[u8]) -> Option<Vec<u8>> {
    let page = String::from_utf8(unpacked(page)?).ok()?.replace("=\"./", &format!("=\"{base}/"));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(page.as_bytes()).ok()?;
    packed.finish().ok()
}
