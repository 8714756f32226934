//! Which kind of Git host sent a request, and whether it really did.

use aws_lc_rs::{
    constant_time::verify_slices_are_equal,
    digest::{SHA256, digest},
    hmac,
};
use axum::http::{HeaderMap, StatusCode};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Refusal, header, misconfigured};
use crate::settings::Snapshot;

/// A host is a kind of Git server that sends webhooks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    AzureDevOps,
    /// Also Forgejo and Gogs.
    Gitea,
    GitHub,
    GitLab,
    BitbucketCloud,
    BitbucketServer,
}

/// The order matters: Gitea sends GitHub's header too, and both Bitbuckets send `x-event-key`.
const MARKS: [(&str, Host); 8] = [
    ("x-vss-activityid", Host::AzureDevOps),
    ("x-vss-subscriptionid", Host::AzureDevOps),
    ("x-gitea-event", Host::Gitea),
    ("x-gogs-event", Host::Gitea),
    ("x-github-event", Host::GitHub),
    ("x-gitlab-event", Host::GitLab),
    ("x-hook-uuid", Host::BitbucketCloud),
    ("x-event-key", Host::BitbucketServer),
];

const AZURE_USER_KEY: &str = "webhook.azuredevops.username";

impl Host {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        MARKS.iter().find(|(name, _)| headers.contains_key(*name)).map(|(_, host)| *host)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AzureDevOps => "Azure DevOps",
            Self::Gitea => "Gitea",
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::BitbucketCloud => "Bitbucket Cloud",
            Self::BitbucketServer => "Bitbucket Server",
        }
    }

    fn secret_key(self) -> &'static str {
        match self {
            Self::AzureDevOps => "webhook.azuredevops.password",
            Self::Gitea => "webhook.gogs.secret",
            Self::GitHub => "webhook.github.secret",
            Self::GitLab => "webhook.gitlab.secret",
            Self::BitbucketCloud => "webhook.bitbucket.uuid",
            Self::BitbucketServer => "webhook.bitbucketserver.secret",
        }
    }

    /// Bitbucket Server's "Test connection" bears no signature even when there is a secret.
    pub fn is_unsigned_ping(self, headers: &HeaderMap) -> bool {
        self == Self::BitbucketServer && header(headers, "x-event-key") == "diagnostics:ping"
    }

    /// A host with no secret set is believed, as in Argo CD: all it can cause is a look at the repository.
    pub fn verify(self, headers: &HeaderMap, body: &[u8], settings: &Snapshot) -> Result<(), Refusal> {
        let setting = |key| settings.secret(key).map_err(|error| misconfigured(error.to_string()));
        let user = if self == Self::AzureDevOps { setting(AZURE_USER_KEY)? } else { None };
        let Some(secret) = setting(self.secret_key())?.or(user.and(Some(""))) else { return Ok(()) };

        let header = |name| header(headers, name);
        let is_signed = |name| {
            let signature = hex::decode(header(name).trim_start_matches("sha256=")).unwrap_or_default();
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &signature).is_ok()
        };
        let (is_genuine, proof) = match self {
            Self::GitHub => (is_signed("x-hub-signature-256"), "signature"),
            Self::Gitea => (is_signed("x-gitea-signature") || is_signed("x-gogs-signature"), "signature"),
            Self::BitbucketServer => (is_signed("x-hub-signature"), "signature"),
            Self::GitLab => (same(header("x-gitlab-token"), secret), "token"),
            // Bitbucket shows the id in braces, and sends it without.
            Self::BitbucketCloud => {
                (same(header("x-hook-uuid").trim_matches(['{', '}']), secret.trim_matches(['{', '}'])), "id")
            }
            Self::AzureDevOps => {
                let login = BASE64_STANDARD.encode(format!("{}:{secret}", user.unwrap_or_default()));
                (same(header("authorization"), &format!("Basic {login}")), "login")
            }
        };
        let reason = || format!("the {proof} is missing or does not match {} in argocd-secret", self.secret_key());
        is_genuine.then_some(()).ok_or_else(|| (StatusCode::UNAUTHORIZED, reason()))
    }
}

/// Compares in constant time. Comparing digests hides the secret's length too.
fn same(offered: &str, secret: &str) -> bool {
    let [offered, secret] = [offered, secret].map(|text| digest(&SHA256, text.as_bytes()));
    verify_slices_are_equal(offered.as_ref(), secret.as_ref()).is_ok()
}
