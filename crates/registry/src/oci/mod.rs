//! OCI registries, as far as pulling a chart or an artifact of one layer goes.

mod auth;

use std::{collections::BTreeMap, fmt};

use reqwest::{Method, StatusCode, header::LINK};
use serde_json::Value;
use swell_manifest::{Digest, Object};
use url::Url;

use crate::{
    Client, Constraint,
    ErrorKind::{Invalid, NotFound, TooLarge},
    Result,
    client::{parse_url, read, require_success, send},
};

/// What the distribution specification asks every registry to accept.
const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// Registries that page at all give 100 tags or more at a time.
const MAX_TAG_PAGES: usize = 1000;
const FLUX_CONFIG: &str = "application/vnd.cncf.flux.config.v1+json";
const CHART_CONTENT: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// Names a repository of an OCI registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OciRepository {
    host: String,
    name: String,
}

/// Names the artifact that a tag or a version range points to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The chosen tag as a version is spelt, with `+` where the registry has `_`. For a digest, that digest.
    pub version: String,
    /// The manifest's digest, as `sha256:<hex>`.
    pub digest: String,
}

/// Holds the content of an artifact's one layer.
pub struct Layer {
    /// A tar archive, compressed or not.
    pub bytes: Vec<u8>,
    /// A chart has its files in one top folder.
    pub is_chart: bool,
    pub media_type: String,
}

impl OciRepository {
    /// Reads `HOST/PATH`, with or without `oci://`. For a chart, the path ends in its name.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_start_matches("oci://").trim_end_matches('/');
        if text.contains('@') {
            return Err(Invalid.because(
                "an OCI URL cannot contain @: credentials go in the repository's Secret, a digest in targetRevision",
            ));
        }
        let is_made_of =
            |text: &str, others| text.chars().all(|c| c.is_ascii_alphanumeric() || str::contains(others, c));
        let is_component =
            |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_made_of(part, "._-");
        match text.split_once('/') {
            Some((host, name))
                if !host.is_empty() && is_made_of(host, ".-:[]") && name.split('/').all(is_component) =>
            {
                Ok(Self { host: host.to_ascii_lowercase(), name: name.into() })
            }
            _ => Err(Invalid.because("an OCI URL must be oci://HOST/PATH, with the tag in targetRevision")),
        }
    }

    /// With its port, if it has one.
    pub fn host(&self) -> &str {
        &self.host
    }
}

impl fmt::Display for OciRepository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.name)
    }
}

impl Client {
    /// Checks that a registry answers, and that it takes the credentials if there are any. Of `address`, only the host
    /// counts, since a registry cannot say whether a folder of charts exists.
    pub async fn oci_ping(&self, address: &str) -> Result<()> {
        let address = address.split_once("://").map_or(address, |(_, rest)| rest);
        let named = OciRepository::parse(&format!("{}/any", address.split('/').next().unwrap_or_default()))?;
        let mut url = self.oci_url(&named, "")?;
        url.set_path("/v2/");
        if !self.access.password.is_empty() || !self.access.bearer_token.is_empty() {
            let registry = OciRepository { name: String::new(), ..named };
            return require_success(&self.oci_send(&registry, Method::GET, &url).await?, &url);
        }
        // Registries of public images challenge everybody here.
        let response = send(self.http().get(url.clone()), &url).await?;
        if response.status() == StatusCode::UNAUTHORIZED { Ok(()) } else { require_success(&response, &url) }
    }

    /// The annotations of the manifest that a digest, a tag or a range means.
    pub async fn oci_annotations(
        &self,
        repository: &OciRepository,
        revision: &str,
    ) -> Result<BTreeMap<String, String>> {
        let digest = self.oci_resolve(repository, revision).await?.digest;
        let manifest = self.oci_get_verified(repository, "manifests", &digest, MAX_MANIFEST_BYTES).await?;
        let manifest = json(&manifest, repository, "manifest")?;
        Ok(serde_json::from_value(manifest["annotations"].clone()).unwrap_or_default())
    }

    /// Every tag, as the registry spells it.
    pub async fn oci_tags(&self, repository: &OciRepository) -> Result<Vec<String>> {
        let mut url = self.oci_url(repository, "tags/list")?;
        let (mut tags, mut allowance) = (Vec::new(), self.limits.file_bytes);
        for _ in 0..MAX_TAG_PAGES {
            let response = self.oci_send(repository, Method::GET, &url).await?;
            let next = response.headers().get(LINK).and_then(|link| url.join(next_page(link.to_str().ok()?)?).ok());
            let page = read(response, &url, allowance).await?;
            allowance -= page.len();
            let page = json(&page, repository, "list of tags")?;
            tags.extend(page.list_at("/tags").iter().filter_map(Value::as_str).map(str::to_owned));
            match next {
                None => return Ok(tags),
                Some(next) if next.origin() == url.origin() => url = next,
                Some(_) => return Err(Invalid.because(format!("{repository} continues its tags on another host"))),
            }
        }
        Err(TooLarge.because(format!("{repository} has more than {MAX_TAG_PAGES} pages of tags")))
    }

    /// Finds the manifest for a digest, a tag, or a range of versions. Empty means the latest release.
    pub async fn oci_resolve(&self, repository: &OciRepository, revision: &str) -> Result<Resolved> {
        let revision = revision.trim();
        if revision.starts_with("sha256:") {
            parse_digest(revision)?;
            return Ok(Resolved { version: revision.into(), digest: revision.into() });
        }
        let version = match Constraint::range(if revision.is_empty() { "*" } else { revision }) {
            None => revision.to_owned(),
            Some(range) => {
                // A tag cannot hold a `+`, so Helm writes `_`.
                let versions: Vec<_> =
                    self.oci_tags(repository).await?.iter().map(|tag| tag.replace('_', "+")).collect();
                let missing =
                    || NotFound.because(format!("none of {repository}'s {} tags is in {revision:?}", versions.len()));
                range.highest(versions.iter().map(String::as_str)).ok_or_else(missing)?.to_owned()
            }
        };
        let tag = version.replace('+', "_");
        if tag.starts_with(['.', '-']) || !tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err(Invalid.because(format!("{revision:?} is not a tag, a range of versions or a sha256 digest")));
        }

        // Registries that ration pulls do not count a HEAD.
        let url = self.oci_url(repository, &format!("manifests/{tag}"))?;
        let head = self.oci_send(repository, Method::HEAD, &url).await?;
        let announced = if head.status().is_success() { head.headers().get("docker-content-digest") } else { None };
        let digest = match announced.and_then(|digest| parse_digest(digest.to_str().ok()?).ok()) {
            Some(digest) => digest,
            None => Digest::of_bytes(self.oci_get(repository, &url, MAX_MANIFEST_BYTES).await?),
        };
        Ok(Resolved { version, digest: format!("sha256:{digest}") })
    }

    /// Downloads the one layer with content of the manifest that has this digest. Both are verified.
    pub async fn oci_pull(&self, repository: &OciRepository, digest: &str) -> Result<Layer> {
        let manifest = self.oci_get_verified(repository, "manifests", digest, MAX_MANIFEST_BYTES).await?;
        let manifest = json(&manifest, repository, "manifest")?;
        // Signatures and provenance travel in further layers, which are no archives.
        let is_content = |layer: &&Value| {
            ["tar", "tar+gzip", "tar.gzip"].iter().any(|ending| layer.str_at("/mediaType").ends_with(ending))
        };
        // Of its own artifacts, Flux reads the first layer.
        let most = if manifest["config"]["mediaType"] == FLUX_CONFIG { 1 } else { usize::MAX };
        let layers: Vec<_> = manifest.list_at("/layers").iter().filter(is_content).take(most).collect();
        let [layer] = layers[..] else {
            let count = layers.len();
            return Err(
                Invalid.because(format!("{repository}@{digest} must have one tar or tar+gzip layer, not {count}"))
            );
        };
        let bytes =
            self.oci_get_verified(repository, "blobs", layer.str_at("/digest"), self.limits.archive_bytes).await?;
        Ok(Layer {
            bytes,
            is_chart: layer["mediaType"] == CHART_CONTENT,
            media_type: layer.str_at("/mediaType").into(),
        })
    }

    async fn oci_get_verified(
        &self,
        repository: &OciRepository,
        store: &str,
        digest: &str,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let expected = parse_digest(digest)?;
        let url = self.oci_url(repository, &format!("{store}/sha256:{expected}"))?;
        let bytes = self.oci_get(repository, &url, limit).await?;
        if Digest::of_bytes(&bytes) != expected {
            return Err(Invalid.because(format!("what {repository} sent for {digest} does not have that digest")));
        }
        Ok(bytes)
    }

    async fn oci_get(&self, repository: &OciRepository, url: &Url, limit: usize) -> Result<Vec<u8>> {
        read(self.oci_send(repository, Method::GET, url).await?, url, limit).await
    }

    fn oci_url(&self, repository: &OciRepository, path: &str) -> Result<Url> {
        let scheme = if self.access.plain_http { "http" } else { "https" };
        // Docker Hub's usual name is only its web site.
        let host = if repository.host == "docker.io" { "registry-1.docker.io" } else { &repository.host };
        parse_url(&format!("{scheme}://{host}/v2/{}/{path}", repository.name))
    }
}

fn parse_digest(text: &str) -> Result<Digest> {
    let digest = text.strip_prefix("sha256:").and_then(|hex| hex.parse().ok());
    digest.ok_or_else(|| Invalid.because("a digest must be sha256: and 64 hexadecimal digits"))
}

fn json(bytes: &[u8], repository: &OciRepository, what: &str) -> Result<Value> {
    serde_json::from_slice(bytes).map_err(|_| Invalid.because(format!("the {what} from {repository} is not JSON")))
}

/// Reads `<URL>; rel="next"`, among other links.
fn next_page(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(url, _)| url)
}
