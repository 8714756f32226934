//! The API, logins, and the commands that use them.

mod access;
mod clients;
mod clusters;
mod commands;
mod events;
mod flux;
mod generated;
mod gpg_keys;
mod leaks;
mod local;
mod logins;
mod logout;
mod masked_writes;
mod mcp;
mod previews;
mod profiles;
mod project_tokens;
mod repositories;
mod routes;
mod sets;
mod sso;
mod stock;
mod visitors;
mod why;
mod write_secrets;

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{RequestBuilder, Response};

use swell_testbed::block_on;

use crate::world::*;

fn http() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    client.timeout(Duration::from_secs(240)).build().unwrap()
}

fn send(request: RequestBuilder) -> Response {
    block_on(async move { request.send().await }).unwrap()
}

fn text(response: Response) -> String {
    block_on(response.text()).unwrap()
}

/// What a stream sends until `part` has come, and the stream.
fn read_until(mut stream: Response, part: &str) -> (String, Response) {
    let mut seen = String::new();
    while !seen.contains(part) {
        let chunk;
        (chunk, stream) = block_on(async move { (stream.chunk().await, stream) });
        seen += &String::from_utf8_lossy(&chunk.unwrap().unwrap());
    }
    (seen, stream)
}

/// Someone with a token, or with none if it is empty.
#[derive(Clone)]
pub struct User {
    url: String,
    token: String,
    /// Holds the file of logins.
    home: std::path::PathBuf,
}

fn admin_password(case: &Case) -> String {
    case.swell().admin_password(&case.world.hub).unwrap()
}

fn policy(lines: &str) -> Value {
    object("v1", "ConfigMap", "argocd-rbac-cm", json!({ "data": { "policy.csv": lines } }))
}

fn manual() -> Value {
    json!({ "spec": { "syncPolicy": { "automated": null } } })
}

impl User {
    fn stranger(case: &Case) -> Self {
        let home = case.swell().folder().join(format!("home-{}", case.name));
        Self { url: case.swell().url().unwrap(), token: String::new(), home }
    }

    pub fn admin(case: &Case) -> Self {
        Self::stranger(case).log_in("admin", &admin_password(case)).unwrap()
    }

    fn with_token(&self, token: &str) -> Self {
        Self { token: token.trim().into(), ..self.clone() }
    }

    fn log_in(&self, name: &str, password: &str) -> Result<Self, Value> {
        match self.call("POST", "/session", json!({ "username": name, "password": password })) {
            (200, session) => Ok(self.with_token(session.str_at("/token"))),
            (_, refusal) => Err(refusal),
        }
    }

    /// With a new API token of that account.
    #[track_caller]
    fn account(&self, name: &str) -> Self {
        self.with_token(self.ok("POST", &format!("/account/{name}/token"), json!({})).str_at("/token"))
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = http().request(method.parse().unwrap(), format!("{}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// `path` is below /api/v1. A null body is not sent.
    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, &format!("/api/v1{path}"));
        let response = send(if body.is_null() { request } else { request.json(&body) });
        let (status, body) = (response.status().as_u16(), text(response));
        (status, serde_json::from_str(&body).unwrap_or(body.into()))
    }

    #[track_caller]
    fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body);
        assert_eq!(status, 200, "{method} {path}: {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    fn status(&self, path: &str) -> u16 {
        self.call("GET", path, Value::Null).0
    }

    /// Arguments are split at spaces.
    fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split(' ')).env_clear().env("HOME", &self.home).stdin(Stdio::null());
        if !self.token.is_empty() {
            command.env("ARGOCD_SERVER", self.url.trim_start_matches("http://")).env("ARGOCD_OPTS", "--plaintext");
            command.env("ARGOCD_AUTH_TOKEN", &self.token);
        }
        command
    }

    /// Expects this exit code, and returns all that was printed.
    #[track_caller]
    fn run(&self, program: &str, code: i32, line: &str) -> String {
        let output = self.command(program, line).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{line}\n{printed}");
        printed
    }

    #[track_caller]
    pub fn swell(&self, code: i32, line: &str) -> String {
        self.run(BINARY, code, line)
    }
}

/// Some line must hold all of these.
#[track_caller]
pub fn assert_line(text: &str, parts: &[&str]) {
    assert!(
        text.lines().any(|line| parts.iter().all(|part| line.contains(part))),
        "no line with {parts:?} in:\n{text}"
    );
}
