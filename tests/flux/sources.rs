use std::process::Command;

use aws_lc_rs::agreement::{PrivateKey, X25519};
use bech32::{Bech32, Hrp};
use swell_testbed::{BucketServer, GitServer, Registry, RegistryAuth, Scratch, ServerOptions};
use swell_tools::{Tool, output};

use super::*;

#[test]
fn a_private_registry_serves_charts_in_both_of_fluxs_ways() {
    let (case, registry) = (add_ons(), Registry::start(RegistryAuth::Token).unwrap());
    ["1.0.0", "1.2.0"].iter().for_each(|version| registry.push_chart("charts", &shop(version)).unwrap());
    let login = json!({ "auths": { registry.host(): { "username": Registry::USER, "password": Registry::PASSWORD } } });
    case.apply(secret("authority", json!({ "ca.crt": registry.ca_pem() })));
    let access = |path: &str| json!({ "url": format!("oci://{}/{path}", registry.host()), "secretRef": { "name": "login" }, "certSecretRef": { "name": "authority" } });
    case.apply(flux_object(
        "OCIRepository",
        "shop",
        access("charts/shop").with(json!({ "ref": { "semver": "1.0.0" } })),
    ));
    case.wait_reason("OCIRepository", "shop", "AuthenticationFailed", "/login not found");
    case.apply(secret("login", json!({ ".dockerconfigjson": login.to_string() })));
    case.wait_reason("OCIRepository", "shop", "Succeeded", "'1.0.0@sha256:");
    case.apply(flux_object("HelmRelease", "web", json!({ "chartRef": { "kind": "OCIRepository", "name": "shop" } })));
    case.wait_reason("HelmRelease", "web", "InstallSucceeded", "shop@1.0.0");

    case.apply(flux_object("HelmRepository", "charts", access("charts").with(json!({ "type": "oci" }))));
    case.apply(helm_release(json!({})));
    case.wait_reason("HelmRelease", "web", "UpgradeSucceeded", "v2 with chart shop@1.2.0");
}

#[test]
fn a_bucket_in_another_namespace_is_a_source() {
    let (case, server) = (add_ons(), BucketServer::start().unwrap());
    let other = case.sibling();
    other.create_namespace();
    let put = |value| server.put("fleet", "app/settings.yaml", config_map("settings", value).to_string()).unwrap();
    put("one");
    other
        .apply(secret("keys", json!({ "accesskey": BucketServer::ACCESS_KEY, "secretkey": BucketServer::SECRET_KEY })));
    let spec = json!({ "endpoint": server.endpoint(), "bucketName": "fleet", "insecure": true, "secretRef": { "name": "keys" }, "interval": "1s" });
    other.apply(flux_object("Bucket", "fleet", spec));
    case.apply(kustomization(
        &case,
        "app",
        json!({ "sourceRef": { "kind": "Bucket", "name": "fleet", "namespace": other.name } }),
    ));
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "Applied revision: sha256:");
    assert_eq!(case.value("settings"), "one");
    put("two");
    case.wait("ConfigMap", "settings", |map| map["data"]["value"] == "two");

    server.put("fleet", "chart/Chart.yaml", "{apiVersion: v2, name: stored, version: 3.0.0}").unwrap();
    let source = json!({ "kind": "Bucket", "name": "fleet", "namespace": other.name });
    case.apply(helm_release(json!({ "chart": { "spec": { "chart": "chart", "sourceRef": source } } })));
    case.wait_reason("HelmRelease", "web", "InstallSucceeded", "stored@3.0.0");
}

#[test]
fn an_artifact_that_flux_pushed_is_a_source() {
    let (case, registry) = (add_ons(), Registry::start(RegistryAuth::Open).unwrap());
    let (folder, url) = (Scratch::new("artifact").unwrap(), format!("oci://{}/manifests", registry.host()));
    folder.write("app/settings.yaml", config_map("settings", "pushed").to_string()).unwrap();
    let path = folder.path().display();
    case.run(
        Tool::FLUX,
        &format!("push artifact {url}:latest --path={path} --source=test --revision=1 --insecure-registry"),
    );
    case.apply(flux_object("OCIRepository", "manifests", json!({ "url": url, "insecure": true })));
    case.apply(kustomization(&case, "app", json!({ "sourceRef": { "kind": "OCIRepository", "name": "manifests" } })));
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "Applied revision: latest@sha256:");
    assert_eq!(case.value("settings"), "pushed");
}

#[test]
fn a_private_repository_holds_a_secret_that_sops_encrypted() {
    let (case, folder) = (add_ons(), Scratch::new("sops").unwrap());
    let encode = |kind, bytes: &[u8]| bech32::encode::<Bech32>(Hrp::parse(kind).unwrap(), bytes).unwrap();
    let public = PrivateKey::from_private_key(&X25519, &[1; 32]).unwrap().compute_public_key().unwrap();
    let plain = swell_manifest::yaml::write(&secret("opened", json!({ "word": "correct-horse" })));
    let mut sops = Command::new(Tool::SOPS.ensure().unwrap());
    sops.args(["encrypt", "--encrypted-regex", "^stringData$", "--age", &encode("age", public.as_ref())]);
    let encrypted = output(sops.arg(folder.write("secret.yaml", plain).unwrap())).unwrap();
    let server =
        GitServer::start(ServerOptions { login: Some(("reader".into(), "sesame".into())), ..Default::default() })
            .unwrap();
    let repository = server.create("private").unwrap();
    repository.commit([("app/secret.yaml", encrypted)]).unwrap();

    case.apply(secret("login", json!({ "username": "reader", "password": "sesame" })));
    case.apply(
        git_source(&case, "1h").with(json!({ "spec": { "url": repository.url(), "secretRef": { "name": "login" } } })),
    );
    case.apply(kustomization(
        &case,
        "app",
        json!({ "decryption": { "provider": "sops", "secretRef": { "name": "keys" } } }),
    ));
    let identity = |seed: u8| encode("age-secret-key-", &[seed; 32]).to_uppercase();
    case.apply(secret("keys", json!({ "identity.agekey": identity(2) })));
    case.wait_reason("Kustomization", "app", "BuildFailed", "/opened: none of the decryption keys");
    case.apply(secret("keys", json!({ "identity.agekey": identity(1) })));
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "");
    assert_eq!(case.get("Secret", "opened")["data"]["word"], "Y29ycmVjdC1ob3JzZQ==");
    let visible =
        json!(case.cluster.api.list("Application", case.hub_namespace()).unwrap()).to_string() + &case.log(ALL);
    assert!(["correct-horse", "sesame", &identity(1)].iter().all(|secret| !visible.contains(secret)));
}
