//! A terminal's login at the identity provider: the authorisation code flow, with PKCE.

use std::{collections::HashMap, net::Ipv4Addr, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use axum::{Router, extract::Query, routing::get};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use swell_manifest::Object;
use tokio::{net::TcpListener, sync::mpsc};
use url::Url;

use crate::connection::{Connection, Options};

const TIMEOUT: Duration = Duration::from_secs(300);

struct Provider<'a> {
    connection: &'a Connection,
    client_id: String,
    scopes: Vec<Value>,
    document: Value,
}

impl<'a> Provider<'a> {
    async fn discover(connection: &'a Connection) -> Result<Self> {
        let settings = connection.get(&["settings"]).send().await?;
        let oidc = &settings["oidcConfig"];
        let issuer = oidc["issuer"].as_str().context("the gateway has no usable oidc.config: its log says why")?;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let document: Value =
            connection.http.get(url).timeout(TIMEOUT).send().await?.error_for_status()?.json().await?;
        ensure!(
            document["issuer"] == issuer,
            "the identity provider calls itself {}, but the issuer in oidc.config is {issuer:?}",
            document["issuer"]
        );
        let client_id =
            Some(oidc.str_at("/cliClientID")).filter(|id| !id.is_empty()).unwrap_or(oidc.str_at("/clientID"));
        Ok(Self { connection, client_id: client_id.into(), scopes: oidc.list_at("/scopes").to_vec(), document })
    }

    /// Returns a user for the file of logins.
    async fn redeem(&self, grant: &[(&str, &str)]) -> Result<Value> {
        let form = [grant, &[("client_id", &self.client_id)]].concat();
        let request = self.connection.http.post(self.document.str_at("/token_endpoint")).form(&form).timeout(TIMEOUT);
        let tokens: Value = request.send().await?.json().await?;
        ensure!(
            tokens["id_token"].is_string(),
            "the identity provider gave no ID token: {} {}",
            tokens.str_at("/error"),
            tokens.str_at("/error_description")
        );
        Ok(json!({"auth-token": tokens["id_token"], "refresh-token": tokens.str_at("/refresh_token")}))
    }
}

pub async fn log_in(connection: &Connection, port: u16, launch_browser: bool) -> Result<Value> {
    let mut provider = Provider::discover(connection).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}: choose another --sso-port"))?;
    let callback = format!("http://localhost:{}/auth/callback", listener.local_addr()?.port());
    let [state, verifier] = [(); 2].map(|()| BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
    let offline = json!("offline_access");
    if provider.document.list_at("/scopes_supported").contains(&offline) && !provider.scopes.contains(&offline) {
        provider.scopes.push(offline);
    }
    let mut url = Url::parse(provider.document.str_at("/authorization_endpoint"))
        .context("the identity provider names no authorization_endpoint")?;
    ensure!(
        ["http", "https"].contains(&url.scheme()),
        "the identity provider's authorization_endpoint is not a web address"
    );
    url.query_pairs_mut()
        .append_pair("response_type", "code")
        .append_pair("client_id", &provider.client_id)
        .append_pair("redirect_uri", &callback)
        .append_pair("scope", &provider.scopes.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
        .append_pair("state", &state)
        .append_pair("code_challenge_method", "S256")
        .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())));

    let (sender, mut answers) = mpsc::channel(1);
    let receive = async move |Query(answer): Query<HashMap<String, String>>| {
        if answer.get("state") != Some(&state) {
            return "This is not the login that swell started.";
        }
        let _ = sender.try_send(answer);
        "You can close this page, and go back to the terminal."
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/auth/callback", get(receive))).into_future());
    say!("Log in at {url}");
    if launch_browser {
        // Where there is none, the address is on the screen.
        let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        let _ =
            tokio::process::Command::new(opener).arg(url.as_str()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    let answer = tokio::time::timeout(TIMEOUT, answers.recv())
        .await
        .ok()
        .flatten()
        .context("nobody logged in within 5 minutes")?;
    let Some(code) = answer.get("code") else {
        bail!("the identity provider refused: {}", answer.get("error").map_or("", String::as_str))
    };
    provider
        .redeem(&[
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &callback),
            ("code_verifier", &verifier),
        ])
        .await
}

impl Options {
    /// Opens a connection, and renews a login at the identity provider if it has expired.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        let mut connection = self.open()?;
        renew_if_expired(&mut connection).await?;
        Ok(connection)
    }
}

async fn renew_if_expired(connection: &mut Connection) -> Result<()> {
    let Some((config, name)) = &connection.login else { return Ok(()) };
    let (name, old) = (name.clone(), config.user(name));
    let claims = connection
        .token
        .split('.')
        .nth(1)
        .and_then(|part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok());
    let is_expired = claims
        .and_then(|claims| claims["exp"].as_i64())
        .is_some_and(|at| at <= jiff::Timestamp::now().as_second() + 30);
    let refresh_token = old.str_at("/refresh-token");
    if !is_expired || refresh_token.is_empty() {
        return Ok(());
    }
    let provider = Provider::discover(connection).await?;
    let renewed = provider.redeem(&[("grant_type", "refresh_token"), ("refresh_token", refresh_token)]).await;
    let mut user = renewed.context("the login has expired: run `swell login --sso`")?;
    if user["refresh-token"] == "" {
        user["refresh-token"] = refresh_token.into();
    }
    connection.token = user.str_at("/auth-token").into();
    user["name"] = name.into();
    connection.login.as_mut().map_or(Ok(()), |(config, _)| {
        config.put("users", "name", user);
        config.save()
    })
}
