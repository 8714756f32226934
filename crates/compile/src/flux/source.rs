//! Sources. An artifact here is no archive, but a pinned revision that the repo-watcher can read.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_api::foreign::FLUX;
use swell_manifest::{Digest, Object};

use super::{Ready, project_of, request};
use crate::{
    Pass, Question, Stop,
    conditions::{Status, condition},
    credentials::Credentials,
    json::{duration_at, is_on, or},
    owner::Owner,
    pass::{Result, name_of},
    world::SECRET,
};

/// Keys of an artifact's metadata. After a change of URL, the old artifact is still the old URL's.
const URL: &str = "swell.cd/url";
const PIN: &str = "swell.cd/revision";

/// Names the revision that a source has resolved to.
pub struct Artifact {
    pub url: String,
    /// As Flux writes it, such as `main@sha1:…`.
    pub revision: String,
    /// As a `targetRevision`.
    pub pin: String,
}

impl Artifact {
    /// Also reads one that Flux published.
    pub fn of(source: &Value) -> Result<Self> {
        let artifact = &source["status"]["artifact"];
        let revision = artifact.str_at("/revision");
        if revision.is_empty() {
            let ready = condition(&source["status"], "Ready");
            let message = format!(
                "{} has no artifact: {}",
                name_of(source),
                or(ready.str_at("/message"), "it has not been fetched")
            );
            return Err(if ready["status"] == "False" {
                Stop::failed("ArtifactFailed", message)
            } else {
                Stop::Waiting(message)
            });
        }
        let digest = revision.rsplit('@').next().unwrap_or(revision).trim_start_matches("sha1:");
        let noted = |key: &str| artifact["metadata"][key].as_str().map(String::from);
        Ok(Self {
            url: noted(URL).unwrap_or_else(|| url_of(source)),
            revision: revision.into(),
            pin: noted(PIN).unwrap_or_else(|| digest.into()),
        })
    }

    /// A folder of it, as an Application's source.
    pub fn folder(&self, path: &str) -> Value {
        json!({"repoURL": self.url, "targetRevision": self.pin, "path": or(&clean(path), ".")})
    }

    pub fn publish(&self, pass: &Pass, object: &Value, status: &mut Status) -> Ready {
        let path = format!("{}/{}/{}/{}", object.kind().to_lowercase(), object.namespace(), object.name(), self.pin);
        // A digest of the password would confirm a guess at it.
        let address = swell_mask::without_logins(&self.url);
        let digest = format!("sha256:{}", Digest::of_parts([&address, &self.pin, &self.revision]));
        if status.fields["artifact"]["digest"] != digest || status.fields["artifact"]["metadata"][URL] != self.url {
            status.fields["artifact"] = json!({
                "revision": self.revision,
                "digest": digest,
                "url": format!("swell://{path}"),
                "path": path,
                "lastUpdateTime": pass.now_text(),
                "metadata": {URL: self.url, PIN: self.pin},
            });
        }
        let message = format!("stored artifact for revision '{}'", self.revision);
        status.set("ArtifactInStorage", Some(true), "Succeeded", &message);
        status.unset("FetchFailed");
        ("Succeeded", message)
    }
}

/// Without `.` and empty names, so the root is empty.
pub fn clean(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}

pub fn find(pass: &Pass, kind: &str, namespace: &str, name: &str) -> Result<Arc<Value>> {
    let known = FLUX.into_iter().find(|known| known.kind.eq_ignore_ascii_case(kind));
    let kind = known.ok_or_else(|| Stop::invalid(format!("{kind:?} is not a kind of source")))?;
    pass.require(kind, namespace, name).map_err(|stop| stop.because("ArtifactFailed"))
}

pub fn is_registry(source: &Value) -> bool {
    source.kind() == "HelmRepository" && source["spec"]["type"] == "oci"
}

/// As an Application's `repoURL`.
pub fn url_of(source: &Value) -> String {
    let spec = &source["spec"];
    if source.kind() == "Bucket" {
        let scheme = if is_on(spec, "/insecure") { "s3+http" } else { "s3+https" };
        let path = format!("{}/{}", spec.str_at("/bucketName"), spec.str_at("/prefix"));
        let region = or(spec.str_at("/region"), "us-east-1");
        return format!("{scheme}://{}/{}?region={region}", spec.str_at("/endpoint"), clean(&path));
    }
    let url = spec.str_at("/url").trim();
    if is_registry(source) { url.trim_start_matches("oci://").trim_end_matches('/') } else { url }.to_owned()
}

pub fn credentials(pass: &Pass, source: &Value) -> Result<Credentials> {
    let mut credentials = Credentials::new(&url_of(source));
    for field in ["secretRef", "certSecretRef", "proxySecretRef"] {
        let Some(name) = source["spec"][field]["name"].as_str() else { continue };
        let secret = pass.require(SECRET, source.namespace(), name);
        let secret = secret.map_err(|stop| stop.because("AuthenticationFailed").about(format!("spec.{field}")))?;
        match field {
            "proxySecretRef" => credentials.add_proxy(&secret)?,
            _ => credentials.add(&secret, ".dockerconfigjson")?,
        }
    }
    if is_on(source, "/spec/insecure") && source.kind() != "Bucket" {
        credentials.set("insecureOCIForceHttp", "true");
    }
    Ok(credentials)
}

/// What a source resolves to, and the branch or tag that it was found under.
pub fn track(pass: &Pass, object: &Value, source: Value, is_index: bool) -> Result<(String, String)> {
    let interval = duration_at(object, "/spec/interval").unwrap_or(Duration::ZERO);
    let question = Question::Revision {
        source_json: source.to_string(),
        project: project_of(object),
        is_index,
        interval_seconds: interval.as_secs().try_into().unwrap_or(u32::MAX),
        nonce: request(object).into(),
    };
    match pass.ask(question) {
        Ok(Some(found)) => Ok((found.str_at("/revision").into(), found.str_at("/name").into())),
        Err(Stop::Pending) | Ok(None) if object["status"]["observedGeneration"] != object["metadata"]["generation"] => {
            Err(Stop::Waiting("fetching".into()))
        }
        Ok(None) => Err(Stop::Pending),
        Err(stop) => Err(stop),
    }
}

pub(super) fn reconcile(pass: &mut Pass, owner: &mut Owner, object: &Value, status: &mut Status) -> Result<Ready> {
    let url = url_of(object);
    let schemes: &[&str] = match object.kind() {
        "GitRepository" => &["https://", "http://", "ssh://"],
        "HelmRepository" if !is_registry(object) => &["https://", "http://"],
        "Bucket" => &[""],
        _ => &["oci://"],
    };
    if !schemes.iter().any(|scheme| object.str_at("/spec/url").starts_with(scheme)) {
        return Err(Stop::Refused {
            reason: "URLInvalid",
            message: format!("spec.url must start with {}", schemes.join(" or ")),
        });
    }
    credentials(pass, object)?.keep(pass, owner, &project_of(object))?;
    if is_registry(object) {
        return Ok(("Succeeded", "Helm repository is Ready".into()));
    }
    let text = |field: &str| object["spec"]["ref"][field].as_str().filter(|text| !text.is_empty());
    // A bare version would be taken for the name of a tag.
    let is_bare =
        |range: &str| !range.contains(['<', '>', '=', '~', '^', '*', ' ', '|']) && !range.ends_with(['x', 'X']);
    let range = text("semver").map(|range| if is_bare(range) { format!("={range}") } else { range.into() });
    let (target, failure) = match object.kind() {
        "GitRepository" => {
            let named = text("commit").or(text("name")).map(String::from).or(range);
            let tag = text("tag").map(|tag| format!("refs/tags/{tag}"));
            (
                named.or(tag).unwrap_or_else(|| format!("refs/heads/{}", text("branch").unwrap_or("master"))),
                "GitOperationFailed",
            )
        }
        "OCIRepository" => (
            text("digest").map(String::from).or(range).unwrap_or_else(|| text("tag").unwrap_or("latest").into()),
            "OCIArtifactPullFailed",
        ),
        "Bucket" => (String::new(), "BucketOperationFailed"),
        _ => (String::new(), "IndexationFailed"),
    };
    let source = json!({"repoURL": url, "targetRevision": target});
    let (pin, found_under) = track(pass, object, source, object.kind() == "HelmRepository").map_err(|stop| {
        if let Stop::Failed { message, .. } = &stop {
            status.set("FetchFailed", Some(true), failure, message);
        }
        stop.because(failure)
    })?;
    let name = match object.kind() {
        "GitRepository" if text("commit").is_some() => text("branch").unwrap_or_default(),
        "GitRepository" => text("name").unwrap_or_else(|| {
            or(&found_under, &target).trim_start_matches("refs/heads/").trim_start_matches("refs/tags/")
        }),
        "OCIRepository" if text("digest").is_none() => or(&found_under, &target),
        _ => "",
    };
    let digest = if pin.contains(':') { pin.clone() } else { format!("sha1:{pin}") };
    let revision = if name.is_empty() { digest } else { format!("{name}@{digest}") };
    Ok(Artifact { url, revision, pin }.publish(pass, object, status))
}
