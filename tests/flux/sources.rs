use swell_testbed::{BucketServer, Registry, RegistryAuth};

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
}
