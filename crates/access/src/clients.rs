//! HTTP clients, one for each way of reaching servers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use swell_registry::{Client, Limits};

use super::{LISTING_TIMEOUT, Remote};

/// Rotated credentials leave clients behind; past this many, all are made anew.
const MAX_CLIENTS: usize = 256;

/// Keeps one HTTP client for each set of credentials and TLS settings.
#[derive(Clone)]
pub struct Clients {
    limits: Limits,
    clients: Arc<Mutex<HashMap<swell_registry::Access, Client>>>,
}

impl Clients {
    pub fn new(timeout: Duration) -> Self {
        let limits =
            Limits { request_timeout: timeout, idle_timeout: timeout.min(LISTING_TIMEOUT), ..Limits::default() };
        Self { limits, clients: Arc::default() }
    }

    pub fn of(&self, remote: &Remote) -> swell_registry::Result<Client> {
        let get = |key| remote.access.get(key).to_owned();
        let access = swell_registry::Access {
            username: get("username"),
            password: get("password"),
            bearer_token: get("bearerToken"),
            ca_pem: remote.access.authority.clone(),
            client_certificate_pem: get("tlsClientCertData"),
            client_key_pem: get("tlsClientCertKey"),
            insecure: remote.access.is_set("insecure"),
            plain_http: remote.access.is_set("insecureOCIForceHttp") || remote.url.starts_with("http://"),
            proxy: get("proxy"),
            no_proxy: get("noProxy"),
        };
        if let Some(client) = self.clients.lock().get(&access) {
            return Ok(client.clone());
        }
        let client = Client::with_limits(&access, self.limits)?;
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(access, client.clone());
        Ok(client)
    }
}
