//! The reference OCI registry, with a token server for it.

use crate::http::{challenge, send};
use crate::{Authority, Chart, Daemon, HttpServer, Port, Scratch, Tls};
use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Json, Router};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use swell_tools::Tool;

/// The bcrypt hash of [`Registry::PASSWORD`].
const PASSWORD_HASH: &str = "$2a$04$abcdefghijklmnopqrstuuoo6vcs4TXp/lPMyN9RFZqRZihSap0R6";
const SERVICE: &str = "testbed";

/// What a registry asks of its clients, whose login is [`Registry::USER`] and [`Registry::PASSWORD`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RegistryAuth {
    /// Plain HTTP, and no login.
    Open,
    /// HTTPS, and the login with every request.
    Password,
    /// HTTPS, and a token that a second server gives for the login.
    Token,
}

/// Runs an OCI registry until it is dropped.
pub struct Registry {
    pub daemon: Daemon,
    auth: RegistryAuth,
    tokens: Arc<Tokens>,
    token_server: HttpServer,
    port: Port,
    folder: Scratch,
}

impl Registry {
    pub const USER: &str = "puller";
    pub const PASSWORD: &str = "open-sesame-7";

    pub fn start(auth: RegistryAuth) -> Result<Self> {
        let (port, folder) = (Port::reserve()?, Scratch::new("registry")?);
        let tokens = Arc::new(Tokens { authority: Authority::new()?, issued: AtomicUsize::new(0) });
        let token_server = HttpServer::start(tokens.clone().router(), Tls::On)?;
        let identity = token_server.authority().server()?;
        folder.write("ca.crt", token_server.authority().pem())?;
        folder.write("server.crt", identity.certificate)?;
        folder.write("server.key", identity.key)?;
        folder.write("tokens.crt", tokens.authority.pem())?;
        folder.write("htpasswd", format!("{}:{PASSWORD_HASH}\n", Self::USER))?;

        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": folder.join("store") } },
            "http": { "addr": port.address().to_string() },
        });
        if auth != RegistryAuth::Open {
            config["http"]["tls"] = json!({ "certificate": "server.crt", "key": "server.key" });
            let realm = token_server.url();
            config["auth"] = match auth {
                RegistryAuth::Token => {
                    json!({ "token": { "realm": realm, "service": SERVICE, "issuer": SERVICE, "rootcertbundle": "tokens.crt" } })
                }
                _ => json!({ "htpasswd": { "realm": SERVICE, "path": "htpasswd" } }),
            };
        }
        let mut command = Command::new(Tool::REGISTRY.ensure()?);
        command.arg("serve").arg(folder.write("config.yml", config.to_string())?).current_dir(folder.path());
        let daemon = Daemon::new("registry", folder.path(), command)?;
        daemon.start()?;
        daemon.wait_until(|| port.is_listening())?;
        Ok(Self { daemon, auth, tokens, token_server, port, folder })
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.port.address().to_string()
    }

    /// The certificate to trust, for the registry and its token server.
    pub fn ca_pem(&self) -> String {
        self.token_server.authority().pem()
    }

    pub fn tokens_issued(&self) -> usize {
        self.tokens.issued.load(Ordering::SeqCst)
    }

    /// A token that lets its bearer do anything to one repository.
    pub fn token_for(&self, repository: &str) -> Result<String> {
        self.tokens.sign(&[format!("repository:{repository}:pull,push")])
    }

    /// Pushes with Helm to `<host>/<folder>/<chart's name>`.
    pub fn push_chart(&self, folder: &str, chart: &Chart) -> Result<()> {
        let mut helm = chart.helm()?;
        helm.arg("push").arg(chart.path()).arg(format!("oci://{}/{folder}", self.host()));
        match self.auth {
            RegistryAuth::Open => helm.arg("--plain-http"),
            _ => helm
                .args(["--username", Self::USER, "--password", Self::PASSWORD, "--ca-file"])
                .arg(self.folder.join("ca.crt")),
        };
        swell_tools::output(&mut helm).map(drop)
    }

    /// Pushes layers, each with its media type, and returns the manifest's digest.
    pub fn push_artifact(&self, repository: &str, tag: &str, layers: &[(&str, &[u8])]) -> Result<String> {
        let authority = reqwest::Certificate::from_pem(self.ca_pem().as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?;
        let scheme = if self.auth == RegistryAuth::Open { "http" } else { "https" };
        let base = format!("{scheme}://{}/v2/{repository}", self.host());
        let token = self.token_for(repository)?;
        let upload = |request: reqwest::RequestBuilder| {
            let reply = send(match self.auth {
                RegistryAuth::Token => request.bearer_auth(&token),
                _ => request.basic_auth(Self::USER, Some(Self::PASSWORD)),
            })?;
            ensure!(reply.status < 300, "the registry refused an upload: {reply:?}");
            reply.location.context("the registry gave no location")
        };
        let blob = |(media_type, bytes): &(&str, &[u8])| {
            let location = upload(client.post(format!("{base}/blobs/uploads/")))?;
            upload(client.put(format!("{location}&digest={}", digest_of(bytes))).body(bytes.to_vec()))?;
            anyhow::Ok(json!({ "mediaType": media_type, "digest": digest_of(bytes), "size": bytes.len() }))
        };
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let config = blob(&("application/vnd.oci.image.config.v1+json", b"{}"))?;
        let layers = layers.iter().map(blob).collect::<Result<Vec<_>>>()?;
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": media_type, "config": config, "layers": layers }).to_string();
        upload(
            client.put(format!("{base}/manifests/{tag}")).header("content-type", media_type).body(manifest.clone()),
        )?;
        Ok(digest_of(manifest.as_bytes()))
    }

    /// Where a blob or a manifest lies on the registry's disk, for a test that damages it.
    pub fn blob_path(&self, digest: &str) -> std::path::PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.folder.join(format!("store/docker/registry/v2/blobs/sha256/{hex:.2}/{hex}/data"))
    }
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, bytes)))
}

struct Tokens {
    authority: Authority,
    issued: AtomicUsize,
}

impl Tokens {
    fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(async move |headers: HeaderMap, Query(query): Query<Vec<(String, String)>>| {
            if let Some(challenge) = challenge(&headers, Some(&(Registry::USER.into(), Registry::PASSWORD.into()))) {
                return challenge;
            }
            self.issued.fetch_add(1, Ordering::SeqCst);
            let scopes: Vec<_> =
                query.into_iter().filter(|(name, _)| name == "scope").map(|(_, scope)| scope).collect();
            let token = self.sign(&scopes).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
            token.map(|token| Json(json!({ "token": token }))).into_response()
        })
    }

    /// A JWT that grants scopes such as `repository:charts/web:pull`.
    fn sign(&self, scopes: &[String]) -> Result<String> {
        let grant = |scope: &String| {
            let (name, actions) = scope.strip_prefix("repository:")?.rsplit_once(':')?;
            Some(json!({ "type": "repository", "name": name, "actions": actions.split(',').collect::<Vec<_>>() }))
        };
        let signer = self.authority.client(SERVICE, SERVICE)?;
        let certificate: String = signer.certificate.lines().filter(|line| !line.starts_with('-')).collect();
        let access: Vec<_> = scopes.iter().filter_map(grant).collect();
        let expiry = jiff::Timestamp::now().as_second() + 3600;
        let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
        let header = encode(json!({ "typ": "JWT", "alg": "ES256", "x5c": [certificate] }));
        let claims =
            encode(json!({ "iss": SERVICE, "aud": SERVICE, "sub": Registry::USER, "exp": expiry, "access": access }));

        let key = rcgen::KeyPair::from_pem(&signer.key)?;
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der())?;
        let signature = key.sign(&SystemRandom::new(), format!("{header}.{claims}").as_bytes())?;
        Ok(format!("{header}.{claims}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
