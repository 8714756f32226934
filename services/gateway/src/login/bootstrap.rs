//! Gives a new installation its signing key and its admin's password.

use std::sync::atomic::{AtomicBool, Ordering};

use swell_cluster::{Data, Hub};

use super::{passwords, random_text, tokens::SIGNING_KEY};
use crate::{error::Result, hub::edit_secret, settings::Snapshot, world::accounts};

const PASSWORD: &str = "admin.password";

/// Adds what `argocd-secret` lacks, and says whether it lacked anything.
pub async fn complete(hub: &Hub, settings: &Snapshot) -> Result<bool> {
    let lacks = |secret: &Data, key| secret.get(key).is_none_or(|value| value.is_empty());
    let accounts = accounts::read(&settings.config, &settings.secret, &mut Vec::new());
    let needs_password =
        accounts.get(accounts::ADMIN).is_some_and(|admin| !admin.disabled) && lacks(&settings.secret, PASSWORD);
    if !needs_password && !lacks(&settings.secret, SIGNING_KEY) {
        return Ok(false);
    }
    // In hex, so that it never looks like a flag.
    let password = hex::encode(rand::random::<[u8; 12]>());
    let hash = passwords::hash(&password).await?;
    // Of several gateways that start at once, only one gets to set it.
    let is_ours = AtomicBool::new(false);
    edit_secret(hub, "argocd-secret", |secret| {
        if lacks(secret, SIGNING_KEY) {
            secret.insert(SIGNING_KEY.into(), random_text::<48>());
        }
        is_ours.store(needs_password && lacks(secret, PASSWORD), Ordering::Relaxed);
        if is_ours.load(Ordering::Relaxed) {
            secret.insert(PASSWORD.into(), hash.clone());
            secret.insert("admin.passwordMtime".into(), swell_api::Time::from(jiff::Timestamp::now()).to_string());
        }
        Ok(())
    })
    .await?;
    if is_ours.into_inner() {
        edit_secret(hub, "argocd-initial-admin-secret", |secret| {
            secret.insert("password".into(), password.clone());
            Ok(())
        })
        .await?;
        tracing::info!(namespace = hub.namespace, "admin's password is in the Secret argocd-initial-admin-secret");
    }
    Ok(true)
}
