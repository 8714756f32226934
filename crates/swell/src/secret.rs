//! `swell init-secret`: makes the installation's secret once, in the cluster, so that no render of the chart holds it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use swell_cluster::{Hub, Resource, WriteOptions};
use swell_manifest::Object;

const KEY: &str = "secret";

/// Holds the arguments of `swell init-secret`.
#[derive(clap::Args)]
#[group(id = "init-secret")]
pub struct InitSecretOptions {
    /// The Secret's name
    name: String,
    /// The hub cluster [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "SWELL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The hub namespace
    #[arg(long, env = "SWELL_NAMESPACE", default_value = "argocd")]
    namespace: String,
}

pub async fn run(InitSecretOptions { name, kubeconfig, namespace }: InitSecretOptions) -> Result<()> {
    let (hub, secrets) = (Hub::connect(kubeconfig.as_deref(), &namespace).await?, Resource::secrets());
    let existing = hub.client.get(&secrets, &namespace, &name).await;
    if let Some(existing) = existing.with_context(|| format!("cannot read the Secret {namespace}/{name}"))? {
        let is_usable = !existing["data"].str_at(&format!("/{KEY}")).is_empty();
        ensure!(is_usable, "the Secret {namespace}/{name} has no key `{KEY}`: add it, or delete the Secret");
        println!("The Secret {namespace}/{name} exists, and is left as it is.");
        return Ok(());
    }
    // It has no owner and no tracking label, so that no uninstall or prune takes it: spokes' credentials depend on it.
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name, "labels": {"app.kubernetes.io/name": "swell"}},
        "stringData": {KEY: hex::encode(rand::random::<[u8; 32]>())},
    });
    match hub.client.create(&secrets, &secret, WriteOptions { manager: Some("swell"), ..Default::default() }).await {
        Ok(_) => println!("Created the Secret {namespace}/{name}."),
        Err(error) if error.is_conflict() => println!("Another Pod has just created the Secret {namespace}/{name}."),
        Err(error) => return Err(error).with_context(|| format!("cannot create the Secret {namespace}/{name}")),
    }
    Ok(())
}
