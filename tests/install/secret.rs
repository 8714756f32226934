//! The installation's secret is made once, in the cluster.

use swell_testbed::Scratch;

use super::*;

const ONLY_NATS: &str = "controller.replicas=0,generator.replicas=0,repoWatcher.replicas=0,notifier.replicas=0,\
    gateway.replicas=0,shard.replicas=0";

/// What the chart of version 0.1.0 had.
const RENDERED_SECRET: &str = "apiVersion: v1
kind: Secret
metadata: {name: swell-secret, annotations: {helm.sh/resource-policy: keep}}
data: {secret: {{ randAlphaNum 48 | b64enc }} }
";

fn start_nats(cluster: &Arc<Cluster>, namespace: &str) -> String {
    Pods::start(cluster, namespace, 1, |component| component == "nats").secret("swell-secret", "secret")
}

#[test]
fn every_render_is_the_same_and_the_secret_outlasts_its_pods() {
    assert_eq!(rendered("image=swell:test"), rendered("image=swell:test"));
    let (cluster, name) = (World::shared_cluster(), unique_name());
    install(&cluster, &name, ONLY_NATS);
    let first = start_nats(&cluster, &name);
    assert_eq!(start_nats(&cluster, &name), first);

    let own = rendered("image=swell:test,existingSecret=mine").unwrap();
    assert!(!json!(own).to_string().contains("init-secret"));
}

#[test]
fn an_upgrade_and_an_uninstall_keep_a_secret_that_an_earlier_chart_rendered() {
    let (cluster, name, earlier) = (World::shared_cluster(), unique_name(), Scratch::new("chart").unwrap());
    earlier.write("Chart.yaml", "{apiVersion: v2, name: swell, version: 0.1.0}").unwrap();
    earlier.write("templates/secret.yaml", RENDERED_SECRET).unwrap();
    let run = |arguments: &[&str]| {
        let mut helm = helm();
        helm.args(arguments).args(["--namespace", &name, "--kubeconfig"]);
        output(helm.arg(cluster.admin_kubeconfig("helm").unwrap())).unwrap()
    };
    run(&["install", "swell", earlier.path().to_str().unwrap(), "--create-namespace"]);
    let secret = || cluster.api.get("Secret", &name, "swell-secret").unwrap().unwrap();
    let first = secret();

    install(&cluster, &name, ONLY_NATS);
    start_nats(&cluster, &name);
    run(&["uninstall", "swell"]);
    assert_eq!(secret(), first);
}
