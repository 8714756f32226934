//! Any body is read or refused as each host's, and a push that is passed on is small and names a repository.
//!
//! The gateway's reader is compiled in by itself. What it takes from its surroundings is declared here.
#![no_main]

extern crate self as axum;
extern crate self as swell_proto;

#[path = "../../services/gateway/src/webhook/payload.rs"]
mod payload;

pub use http;

type Refusal = String;

pub struct Pushed {
    pub repository_urls: Vec<String>,
    pub refs: Vec<String>,
    pub received_at: u64,
    pub changed_folders: Vec<String>,
}

#[derive(Clone, Copy)]
enum Host {
    AzureDevOps,
    Gitea,
    GitHub,
    GitLab,
    BitbucketCloud,
    BitbucketServer,
}

impl Host {
    fn name(self) -> &'static str {
        "the host"
    }
}

fn malformed(reason: impl Into<String>) -> Refusal {
    reason.into()
}

fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for (host, name, event) in [
        (Host::AzureDevOps, "x-vss-activityid", "1"),
        (Host::Gitea, "x-gitea-event", "push"),
        (Host::GitHub, "x-github-event", "push"),
        (Host::GitLab, "x-gitlab-event", "System Hook"),
        (Host::BitbucketCloud, "x-event-key", "repo:push"),
        (Host::BitbucketServer, "x-event-key", "repo:refs_changed"),
    ] {
        let headers = [(http::HeaderName::from_static(name), http::HeaderValue::from_static(event))];
        if let Ok(Some(pushed)) = payload::read(host, &headers.into_iter().collect(), body) {
            let bytes: usize = pushed.repository_urls.iter().chain(&pushed.refs).map(String::len).sum();
            assert!(!pushed.repository_urls.is_empty() && bytes < 100_000);
        }
    }
});
