//! Helm repositories: an `index.yaml`, and archives wherever it says.

use std::collections::BTreeMap;

use reqwest::{
    StatusCode,
    header::{ETAG, HeaderValue, IF_NONE_MATCH},
};
use serde_json::Value;
use swell_manifest::{Digest, Object, yaml};
use url::Url;

use crate::{
    Client, Constraint,
    ErrorKind::{Denied, Invalid, NotFound, Unavailable},
    Result,
    client::{parse_url, read, require_http, send},
    without_credentials,
};

/// Of an `index.yaml`, only what is needed to choose and fetch a chart.
#[derive(Clone, Debug, Default)]
pub struct Index {
    charts: BTreeMap<String, Vec<ChartVersion>>,
    /// Of the file, as `sha256:<hex>`.
    pub digest: String,
    /// For messages.
    source: String,
    etag: Option<HeaderValue>,
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// Holds one entry of a Helm repository's index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartVersion {
    pub version: String,
    /// As in the index, so it may be relative.
    pub url: String,
    /// What the index claims, or empty. Helm never checks it, and so some working repositories have it wrong:
    /// take it as a sign of change, not as the archive's identity.
    pub digest: String,
}

impl Index {
    fn parse(bytes: &[u8], source: String, etag: Option<HeaderValue>) -> Result<Self> {
        let invalid = |why: String| Invalid.because(format!("{source} is not a Helm repository's index: {why}"));
        let index = yaml::read_one(bytes).map_err(|error| invalid(format!("bad YAML at line {}", error.line)))?;
        if index["apiVersion"].is_null() {
            return Err(invalid("it has no apiVersion".into()));
        }
        // Like Helm, skip a damaged entry, and keep the rest of the repository usable.
        let version = |entry: &Value| {
            let version = match &entry["version"] {
                Value::Number(number) => number.to_string(),
                other => other.as_str()?.into(),
            };
            Some(ChartVersion {
                version,
                url: entry["urls"][0].as_str()?.into(),
                digest: entry.str_at("/digest").into(),
            })
        };
        let entries = index["entries"].as_object().into_iter().flatten();
        let charts = entries.map(|(name, all)| (name.clone(), all.list_at("").iter().filter_map(version).collect()));
        Ok(Self { charts: charts.collect(), digest: format!("sha256:{}", Digest::of_bytes(bytes)), source, etag })
    }

    /// The names of its charts, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.charts.keys().map(String::as_str)
    }

    pub fn versions(&self, chart: &str) -> &[ChartVersion] {
        self.charts.get(chart).map_or(&[], Vec::as_slice)
    }

    /// The version that is spelt like `wanted`, else the highest in that range. Empty means the latest release.
    pub fn choose(&self, chart: &str, wanted: &str) -> Result<&ChartVersion> {
        let (source, versions) = (&self.source, self.versions(chart));
        if versions.is_empty() {
            return Err(NotFound.because(format!("{source} has no chart {chart:?}")));
        }
        let spelt = |text: &str| versions.iter().find(|entry| entry.version == text);
        if let Some(exact) = spelt(wanted) {
            return Ok(exact);
        }
        let highest_in = |range: Constraint| range.highest(versions.iter().map(|entry| entry.version.as_str()));
        let range = Constraint::parse(if wanted.is_empty() { "*" } else { wanted })?;
        highest_in(range).and_then(spelt).ok_or_else(|| {
            let latest = highest_in(Constraint::any()).unwrap_or(&versions[0].version);
            NotFound.because(format!("{source} has no version {wanted:?} of {chart:?}; its latest is {latest}"))
        })
    }
}

impl Client {
    /// Fetches a repository's index. Given the last one, an unchanged index is not downloaded again.
    pub async fn helm_index(&self, repository: &str, last: Option<&Index>) -> Result<Index> {
        let url = resolve(&parse_url(repository)?, "index.yaml")?;
        let mut request = self.with_credentials(self.http().get(url.clone()));
        if let Some(etag) = last.and_then(|last| last.etag.clone()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = send(request, &url).await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && let Some(last) = last
        {
            return Ok(last.clone());
        }
        let etag = response.headers().get(ETAG).cloned();
        let bytes = read(response, &url, self.limits.file_bytes).await?;
        let parsed =
            swell_pool::try_run(swell_pool::NO_PROJECT, move || Index::parse(&bytes, without_credentials(&url), etag))
                .await;
        parsed.map_err(|error| Unavailable.because(format!("cannot read the index: {error}")))?
    }

    /// Downloads a chart's archive. Credentials go to another host than the repository's only with `pass_credentials`.
    pub async fn helm_chart(&self, repository: &str, chart: &ChartVersion, pass_credentials: bool) -> Result<Vec<u8>> {
        let repository = parse_url(repository)?;
        // Some repositories keep only the index, and point into a registry.
        if let Some((name, tag)) = chart.url.strip_prefix("oci://").and_then(|rest| rest.rsplit_once(':')) {
            let registry = crate::OciRepository::parse(name)?;
            let trusted = pass_credentials || registry.host() == repository.authority();
            let client = if trusted { self.clone() } else { self.anonymous() };
            let resolved = client.oci_resolve(&registry, tag).await?;
            return Ok(client.oci_pull(&registry, &resolved.digest).await?.bytes);
        }
        let url = require_http(resolve(&repository, &chart.url)?)?;
        let mut request = self.http().get(url.clone());
        let is_trusted = pass_credentials || url.origin() == repository.origin();
        if is_trusted {
            request = self.with_credentials(request);
        }
        match self.download(request, &url, self.limits.archive_bytes).await {
            Err(error) if error.kind == Denied && !is_trusted => Err(Denied.because(format!(
                "{} wants credentials, and is not on the repository's server: set helm.passCredentials to send them",
                without_credentials(&url)
            ))),
            downloaded => downloaded,
        }
    }
}

/// Takes the repository as a folder, and carries its query, which may be a signature, to relative URLs.
fn resolve(repository: &Url, reference: &str) -> Result<Url> {
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let invalid =
        |error| Invalid.because(format!("the index of {} has a bad URL: {error}", without_credentials(repository)));
    let mut url = folder.join(reference).map_err(invalid)?;
    if Url::parse(reference).is_err() && url.origin() == repository.origin() && url.query().is_none() {
        url.set_query(repository.query());
    }
    Ok(url)
}
