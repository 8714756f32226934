//! Notifications, to receivers on loopback.

mod delivery;
mod receivers;
mod tenants;
mod triggers;

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use swell_testbed::{HttpServer, Tls};

use crate::world::*;

const NOTIFIED: &str = "notified.notifications.argoproj.io";
const UNSENT: &str = "unsent.notifications.swell.cd";

#[derive(Clone, Debug)]
struct Received {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: String,
}

impl Received {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.body))
    }

    /// A field of a form.
    fn field(&self, name: &str) -> String {
        let query = reqwest::Url::parse(&format!("form:?{}", self.body)).unwrap();
        query.query_pairs().find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
    }
}

/// Plays every receiver, by the start of the path. Mail is kept under `/mail`.
pub struct Inbox {
    http: HttpServer,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Inbox {
    pub fn start(tls: Tls) -> Self {
        let received = Arc::<Mutex<Vec<_>>>::default();
        let kept = received.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let login = headers.get("authorization").map_or("", |login| login.to_str().unwrap()).to_owned();
            kept.lock().unwrap().push(Received { method, path: uri.path().into(), headers, body });
            match uri.path() {
                "/hanging" => std::future::pending().await,
                "/refusing" => (StatusCode::BAD_REQUEST, format!("no, {login}")),
                "/teams" => (StatusCode::OK, "1".into()),
                _ => {
                    (StatusCode::OK, json!({"ok": true, "channel": "C1", "ts": "1.5", "token": "granted"}).to_string())
                }
            }
        };
        Self { http: HttpServer::start(Router::new().fallback(answer), tls).unwrap(), received }
    }

    pub fn url(&self, path: &str) -> String {
        self.http.url() + path
    }

    pub fn down(&self) {
        self.http.down();
    }

    /// Returns the port of an SMTP server, which keeps all that the client says.
    fn take_mail(&self) -> u16 {
        let (listener, received) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.received.clone());
        let port = listener.local_addr().unwrap().port();
        let converse = move |mut client: TcpStream| -> std::io::Result<()> {
            let (mut body, mut is_in_data) = (String::new(), false);
            client.write_all(b"220 ready\r\n")?;
            for line in BufReader::new(client.try_clone()?).lines() {
                let line = line?;
                body += &format!("{line}\n");
                let answer = match line.split(' ').next().unwrap_or_default() {
                    "." => {
                        let (path, body) = ("/mail".into(), body.replace("=\n", ""));
                        received.lock().unwrap().push(Received {
                            method: Method::POST,
                            path,
                            headers: HeaderMap::new(),
                            body,
                        });
                        "250 taken"
                    }
                    _ if is_in_data => continue,
                    "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                    "AUTH" => "235 welcome",
                    "DATA" => "354 go on",
                    "QUIT" => "221 bye",
                    _ => "250 fine",
                };
                is_in_data = line == "DATA";
                write!(client, "{answer}\r\n")?;
            }
            Ok(())
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(converse(client))));
        port
    }

    fn at(&self, path: &str) -> Vec<Received> {
        self.received.lock().unwrap().iter().filter(|request| request.path.starts_with(path)).cloned().collect()
    }

    pub fn bodies(&self, path: &str) -> Vec<String> {
        self.at(path).into_iter().map(|request| request.body).collect()
    }

    #[track_caller]
    fn wait(&self, case: &Case, path: &str, count: usize) -> Vec<Received> {
        case.eventually(&format!("{count} requests to {path}"), || self.at(path), |all| all.len() >= count)
    }
}

/// `argocd-notifications-cm`. What is not text is written as JSON, which is YAML too.
pub fn settings(mut data: Value) -> Value {
    for value in data.as_object_mut().unwrap().values_mut().filter(|value| !value.is_string()) {
        *value = value.to_string().into();
    }
    object("v1", "ConfigMap", "argocd-notifications-cm", json!({ "data": data }))
}

/// A patch for an Application or a project. Each key is what follows `subscribe.`.
fn subscribed(subscriptions: &[(&str, &str)]) -> Value {
    let annotations = subscriptions.iter().map(|(key, to)| (format!("notifications.argoproj.io/subscribe.{key}"), *to));
    json!({"metadata": {"annotations": Value::from_iter(annotations)}})
}

/// Waits for the notifier's Event about the object, and returns its message.
#[track_caller]
fn wait_warning(case: &Case, about: &str, text: &str) -> String {
    let messages = || {
        let events = case.world.hub.api.list("Event", case.hub_namespace()).unwrap().into_iter();
        let own =
            events.filter(|it| it["source"]["component"] == "swell-notifier" && it["involvedObject"]["name"] == about);
        Vec::from_iter(own.map(|event| event.str_at("/message").to_owned()))
    };
    let all =
        case.eventually(&format!("a warning of {text:?}"), messages, |all| all.iter().any(|it| it.contains(text)));
    all.into_iter().find(|message| message.contains(text)).unwrap()
}
