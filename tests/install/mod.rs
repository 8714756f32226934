//! The Helm chart, installed by Helm on a real control plane, and the replicas that it runs.

mod pods;
mod replicas;
mod restore;
mod secret;

use std::{process::Command, sync::Arc};

use swell_api::foreign;
use swell_testbed::{GitServer, ServerOptions, Tool, wait_for};
use swell_tools::output;

use self::pods::{Container, Pods, selects};
use crate::world::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart");
const HUB: &str = "argocd";
const LED: [&str; 4] = ["controller", "generator", "repo-watcher", "notifier"];

fn helm() -> Command {
    Command::new(Tool::HELM.ensure().unwrap())
}

/// Into a namespace that refuses all but the most confined Pods.
fn install(cluster: &Cluster, name: &str, values: &str) {
    let restricted = namespace(name).labelled("pod-security.kubernetes.io/enforce", "restricted");
    cluster.api.apply(HAND, "", &restricted).unwrap();
    let mut helm = helm();
    helm.args(["upgrade", "--install", "swell", CHART, "--namespace", name, "--set=image=swell:test", "--set", values]);
    output(helm.arg("--kubeconfig").arg(cluster.admin_kubeconfig("helm").unwrap())).unwrap();
}

#[track_caller]
fn wait(cluster: &Cluster, (kind, namespace, name): (&str, &str, &str), accept: impl Fn(&Value) -> bool) -> Value {
    let mut last = None;
    let found = wait_for(&format!("the {kind} {name}"), || {
        last = cluster.api.get(kind, namespace, name)?;
        Ok(last.take_if(|object| accept(object)))
    });
    found.unwrap_or_else(|error| panic!("{error:#}: {last:?}"))
}

#[track_caller]
fn wait_value(cluster: &Cluster, name: &str, value: &str) {
    wait(cluster, ("ConfigMap", "default", name), |object| object["data"]["value"] == value);
}

fn may(cluster: &Cluster, component: &str, verb: &str, resource: &str, namespace: &str) -> bool {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let spec = json!({
        "user": format!("system:serviceaccount:{HUB}:swell-{component}"),
        "resourceAttributes": { "verb": verb, "group": group, "resource": resource, "namespace": namespace },
    });
    let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec });
    cluster.api.create("", &review).unwrap()["status"]["allowed"] == true
}

/// The replica that has most lately said so.
fn leader<'a>(pods: &'a Pods, service: &str) -> &'a Container {
    let since = |container: &Container| {
        let log = container.daemon.log();
        log.lines().rfind(|line| line.contains(r#""leading""#)).map(|line| yaml(line).str_at("/time").to_owned())
    };
    pods.of(service).into_iter().max_by_key(|container| since(container)).unwrap()
}

#[test]
fn the_chart_runs_two_of_everything_within_the_rights_that_it_grants() {
    let cluster = start_cluster();
    let mut monitors = crd("monitoring.coreos.com", "ServiceMonitor");
    monitors["spec"]["versions"][0]["name"] = "v1".into();
    cluster.api.create("", &monitors).unwrap();
    wait(&cluster, ("CustomResourceDefinition", "", monitors.name()), |crd| truth(crd, "Established") == "True");

    install(&cluster, HUB, "serviceMonitor.enabled=true");
    for component in ["controller", "generator", "repo-watcher", "notifier", "gateway", "renderer"] {
        for (verb, resource) in [("list", "secrets"), ("create", "pods"), ("list", "applications.argoproj.io")] {
            assert!(!may(&cluster, component, verb, resource, "default"), "{component} may {verb} {resource}");
        }
        assert_eq!(may(&cluster, component, "create", "secrets", HUB), component == "gateway", "{component}");
        assert_eq!(may(&cluster, component, "list", "secrets", HUB), !["renderer", "notifier"].contains(&component));
    }
    install(&cluster, HUB, "serviceMonitor.enabled=true,flux.enabled=true,profiles.enabled=true,hydrator.enabled=true");

    // The autoscaler needs no metrics to reach its least number.
    let pods = Pods::start(&cluster, HUB, 17, |_| true);
    monitors_scrape_every_service(&cluster, &pods);
    let git = GitServer::start(ServerOptions::default()).unwrap();
    let repository = git.create("fleet").unwrap();
    let gateway = |index: usize, path: &str| format!("http://{}:8080{path}", pods.of("gateway")[index].ip);
    let push = |name: &str, value: &str| {
        let chart = (format!("apps/{name}/Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"));
        repository
            .commit([chart, (format!("apps/{name}/templates/it.yaml"), config_map(name, value).to_string())])
            .unwrap();
        let body = json!({ "ref": "refs/heads/main", "repository": { "clone_url": repository.url(), "html_url": repository.url() } });
        let reply = swell_testbed::post(&gateway(1, "/api/webhook"), &[("X-GitHub-Event", "push")], body.to_string());
        assert_eq!(reply.unwrap().status, 200);
    };

    // A token from one gateway is good at the other.
    let login = json!({ "username": "admin", "password": pods.secret("argocd-initial-admin-secret", "password") });
    let token = wait_for("a login", || {
        let reply = swell_testbed::post(&gateway(0, "/api/v1/session"), &[], login.to_string())?;
        Ok(yaml(&reply.body)["token"].as_str().map(String::from))
    });
    let token = token.unwrap();
    let swell = |words: &str| {
        let mut command = Command::new(BINARY);
        command.env_clear().env("ARGOCD_SERVER", gateway(1, "")).env("ARGOCD_AUTH_TOKEN", &token);
        output(command.args(words.split(' '))).unwrap()
    };

    push("first", "one");
    let template = json!({
        "metadata": { "name": "{{path.basename}}" },
        "spec": {
            "project": "default",
            "source": { "repoURL": repository.url(), "path": "{{path}}" },
            "destination": { "name": "in-cluster", "namespace": "default" },
            "syncPolicy": { "automated": {} },
        },
    });
    let generator =
        json!({ "git": { "repoURL": repository.url(), "revision": "HEAD", "directories": [{ "path": "apps/*" }] } });
    let set = json!({ "spec": { "generators": [generator], "template": template } });
    cluster.api.create(HUB, &object("argoproj.io/v1alpha1", "ApplicationSet", "apps", set)).unwrap();
    wait(&cluster, ("Application", HUB, "first"), |app| phase(app) == "Succeeded");
    for words in ["app sync first", "why first", "proj create team", "proj delete team", "appset list"] {
        swell(words);
    }
    add_ons_run(&cluster, &repository);
    the_hydrator_runs(&cluster, &repository);
    assert!(swell("flux list").contains("from-flux"));

    // A rolling update stops each leader. Its standby was ready all along, and does not wait for the Lease to run out.
    for service in LED {
        let (old, lease) = (leader(&pods, service), format!("swell-{service}"));
        assert!(pods.of(service).iter().any(|replica| replica.daemon.log().contains("standing by")), "{service}");
        let holder = |lease: &Value| lease.str_at("/spec/holderIdentity").to_owned();
        let current = || holder(&cluster.api.get("Lease", HUB, &lease).unwrap().unwrap());
        let before = current();
        assert!(old.daemon.stop().unwrap().success());
        assert_ne!(current(), before, "the {service} gives its Lease up");
    }
    assert!(pods.of("renderer")[0].daemon.stop().unwrap().success());
    push("first", "two");
    push("second", "one");
    wait_value(&cluster, "first", "two");
    wait_value(&cluster, "second", "one");

    a_spoke_joins(&cluster, &pods, &repository);
    let is_swell =
        |entry: &AuditEntry| entry.user.starts_with("system:serviceaccount:") && entry.user.contains(":swell-");
    let refused = cluster.audit.entries(|entry| is_swell(entry) && entry.code == 403).unwrap();
    assert!(refused.is_empty(), "{:#?}", refused.iter().map(|it| (&it.user, &it.verb, &it.uri)).collect::<Vec<_>>());
    for container in pods.containers.iter().rev().filter(|it| it.daemon.id().is_some() && it.service != "nats") {
        assert!(container.daemon.stop().unwrap().success(), "{}", container.daemon.name());
    }
}

fn monitors_scrape_every_service(cluster: &Cluster, pods: &Pods) {
    let (services, mut scraped) = (cluster.api.list("Service", HUB).unwrap(), 0);
    for monitor in cluster.api.list("ServiceMonitor", HUB).unwrap() {
        let service = services.iter().find(|it| selects(&monitor["spec"]["selector"]["matchLabels"], it)).unwrap();
        for endpoint in monitor.list_at("/spec/endpoints") {
            let port = service.list_at("/spec/ports").iter().find(|port| port["name"] == endpoint["port"]).unwrap();
            for container in pods.of(endpoint.str_at("/port")) {
                let url = format!("http://{}:{}{}", container.ip, port["targetPort"], endpoint.str_at("/path"));
                assert!(swell_testbed::get(&url).unwrap().body.contains("# TYPE"), "{url}");
                scraped += 1;
            }
        }
    }
    assert_eq!(scraped, pods.containers.len() - pods.of("nats").len());
    let for_ingress = swell_testbed::get(&format!("http://{}:8080/metrics", pods.of("gateway")[0].ip)).unwrap();
    assert_eq!(for_ingress.status, 404);
}

fn the_hydrator_runs(cluster: &Cluster, repository: &Repository) {
    repository.commit([("dry/it.yaml", config_map("hydrated", "one").to_string())]).unwrap();
    let spec = json!({
        "project": "default",
        "destination": { "name": "in-cluster", "namespace": "default" },
        "syncPolicy": { "automated": {} },
    });
    let app = object("argoproj.io/v1alpha1", "Application", "hydrated", json!({ "spec": spec }));
    cluster.api.create(HUB, &app.with(crate::hydrator::hydrating(repository, "dry"))).unwrap();
    wait_value(cluster, "hydrated", "one");
}

fn add_ons_run(cluster: &Cluster, repository: &Repository) {
    let create = |kind: foreign::Kind, name: &str, spec: Value| {
        wait(cluster, ("CustomResourceDefinition", "", kind.crd().name()), |crd| truth(crd, "Established") == "True");
        let manifest = object(&kind.api_version(), kind.kind, name, json!({ "spec": spec }));
        cluster.api.create("default", &manifest.labelled("env", "test")).unwrap();
    };
    repository.commit([("flux/it.yaml", config_map("from-flux", "one").to_string())]).unwrap();
    create(
        foreign::GIT_REPOSITORY,
        "git",
        json!({ "interval": "1h", "url": repository.url(), "ref": { "branch": "main" } }),
    );
    let source = json!({ "kind": "GitRepository", "name": "git" });
    let spec =
        json!({ "interval": "1h", "sourceRef": source, "path": "./flux", "prune": true, "targetNamespace": "default" });
    create(foreign::KUSTOMIZATION, "from-flux", spec);

    let kubeconfig = std::fs::read_to_string(cluster.admin_kubeconfig("sveltos").unwrap()).unwrap();
    cluster.api.create("default", &secret("east-sveltos-kubeconfig", json!({ "kubeconfig": kubeconfig }))).unwrap();
    create(foreign::SVELTOS_CLUSTER, "east", json!({}));
    let mut deployed = config_map("from-profile", "one");
    deployed["metadata"]["namespace"] = "default".into();
    cluster.api.create("default", &config_map("policy", &deployed.to_string())).unwrap();
    let policy = json!({ "kind": "ConfigMap", "namespace": "default", "name": "policy" });
    create(
        foreign::CLUSTER_PROFILE,
        "base",
        json!({ "clusterSelector": { "matchLabels": { "env": "test" } }, "policyRefs": [policy] }),
    );

    wait(cluster, ("Kustomization", "default", "from-flux"), |object| truth(object, "Ready") == "True");
    wait_value(cluster, "from-profile", "one");
}

/// The spoke's cluster is the hub's too, which saves starting another.
fn a_spoke_joins(cluster: &Arc<Cluster>, hub: &Pods, repository: &Repository) {
    let mut add = Command::new(BINARY);
    add.args(["spoke", "add", "edge", "--credentials-only", "--kubeconfig"])
        .arg(cluster.admin_kubeconfig("helm").unwrap());
    let credentials = output(add.env_clear().env("SWELL_SECRET", hub.secret("swell-secret", "secret"))).unwrap();
    let address = format!("{}:4222", hub.of("nats")[0].ip);
    install(
        cluster,
        "edge",
        &format!("mode=spoke,shard.replicas=1,spoke.hubAddress={address},spoke.credentials={credentials}"),
    );
    let _spoke = Pods::start(cluster, "edge", 1, |_| true);

    repository.commit([("edge/it.yaml", config_map("on-edge", "one").to_string())]).unwrap();
    let spec = json!({
        "project": "default",
        "source": { "repoURL": repository.url(), "path": "edge" },
        "destination": { "name": "edge", "namespace": "default" },
        "syncPolicy": { "automated": {} },
    });
    cluster.api.create(HUB, &object("argoproj.io/v1alpha1", "Application", "edge", json!({ "spec": spec }))).unwrap();
    wait(cluster, ("Application", HUB, "edge"), |app| phase(app) == "Succeeded");
    let writes = cluster.audit.entries(|entry| entry.is_write() && entry.name == "on-edge").unwrap();
    assert_eq!(writes[0].user, "system:serviceaccount:edge:swell-shard");
}

#[test]
fn the_charts_three_nats_servers_form_a_cluster_that_admits_only_the_secrets_holders() {
    let (cluster, name) = (World::shared_cluster(), unique_name());
    let spare =
        ["controller", "generator", "repoWatcher", "notifier", "gateway", "shard"].map(|it| format!("{it}.replicas=0"));
    install(&cluster, &name, &format!("nats.replicas=3,nats.storage=1Gi,{}", spare.join(",")));
    let pods = Pods::start(&cluster, &name, 5, |component| ["nats", "renderer"].contains(&component));
    for server in pods.of("nats") {
        let streams = || Ok(yaml(&swell_testbed::get(&format!("http://{}:8222/jsz", server.ip))?.body));
        let has_copies = |report: Value| (report["streams"].as_u64() >= Some(3)).then_some(());
        wait_for("a copy of every stream", || streams().map(has_copies)).unwrap();
        let stranger = swell_testbed::block_on(async_nats::connect(format!("{}:4222", server.ip)));
        assert!(stranger.is_err());
    }
}

fn rendered(values: &str) -> Result<Vec<Value>, String> {
    let printed =
        output(helm().args(["template", "swell", CHART, "--set", values])).map_err(|error| error.to_string())?;
    Ok(swell_manifest::yaml::read_documents(printed.as_bytes()).unwrap().into_iter().map(|it| it.value).collect())
}

#[test]
fn the_gateway_takes_argo_cds_label_only_when_asked_and_only_once_its_server_has_stopped() {
    let (cluster, name) = (World::shared_cluster(), unique_name());
    let label = json!({ "app.kubernetes.io/name": "argocd-server" });
    let argo_cd = |replicas: u32| {
        let spec = json!({ "replicas": replicas, "template": { "metadata": { "labels": label } } });
        cluster.api.apply(HAND, &name, &deployment("argocd-server", "argocd").with(json!({ "spec": spec }))).unwrap();
    };
    let labelled = || {
        let mut workloads = cluster.api.list("Deployment", &name).unwrap();
        workloads.retain(|it| selects(&label, &it["spec"]["template"]) && it.name() != "argocd-server");
        workloads
    };
    let idle = ["controller", "generator", "repoWatcher", "notifier", "gateway", "shard"];
    let idle = idle.map(|it| format!("{it}.replicas=0")).join(",");
    install(&cluster, &name, &idle);
    argo_cd(1);
    let alias = cluster.api.get("Service", &name, "swell-server-alias").unwrap().unwrap();
    assert!(selects(&label, &alias) && alias["spec"]["ports"][0]["targetPort"] == 8443 && labelled().is_empty());

    let replacing = format!("{idle},gateway.replacesArgoServer=true");
    let mut refused = helm();
    refused.args(["upgrade", "swell", CHART, "--namespace", &name, "--set=image=swell:test", "--set", &replacing]);
    let refusal = output(refused.arg("--kubeconfig").arg(cluster.admin_kubeconfig("helm").unwrap())).unwrap_err();
    assert!(refusal.to_string().contains("scale that to 0 first"), "{refusal}");

    argo_cd(0);
    install(&cluster, &name, &replacing);
    let [gateway] = &labelled()[..] else { panic!("one Deployment must have Argo CD's label") };
    let pod = &gateway["spec"]["template"];
    assert!(pod.to_string().contains("SWELL_TLS_ON_LISTEN"));
    for service in ["swell-gateway", "swell-server-alias"] {
        let service = cluster.api.get("Service", &name, service).unwrap().unwrap();
        assert!(selects(&service["spec"]["selector"], pod), "{service}");
    }
    let nats = cluster.api.get("NetworkPolicy", &name, "swell-nats").unwrap().unwrap();
    assert!(nats.list_at("/spec/ingress/0/from").iter().any(|from| selects(&from["podSelector"]["matchLabels"], pod)));
}

#[test]
fn a_plugins_sidecar_runs_beside_the_renderer_and_only_for_credentials_beside_the_repo_watcher() {
    let sidecars =
        "plugins.sidecars[0].name=plain,plugins.sidecars[1].name=git,plugins.sidecars[1].gitCredentials=true";
    let objects = rendered(&format!("image=swell:test,plugins.serverImage=argocd:test,{sidecars}")).unwrap();
    for (component, expected) in [("renderer", &["plain", "git"][..]), ("repo-watcher", &["git"]), ("gateway", &[])] {
        let is_it = |it: &&Value| it.kind() == "Deployment" && it.name() == format!("swell-{component}");
        let pod = &objects.iter().find(is_it).unwrap()["spec"]["template"]["spec"];
        let (containers, volumes) = (pod.list_at("/containers"), pod.list_at("/volumes"));
        assert_eq!(containers[1..].iter().map(|it| it.str_at("/name")).collect::<Vec<_>>(), expected);
        for (index, container) in containers.iter().enumerate() {
            let mounts: Vec<_> = container.list_at("/volumeMounts").iter().map(|it| it.str_at("/name")).collect();
            assert!(mounts.iter().all(|name| volumes.iter().any(|volume| volume["name"] == *name)), "{pod}");
            assert_eq!(mounts.contains(&"plugin-sockets"), !expected.is_empty(), "{pod}");
            assert!(index == 0 || !mounts.contains(&"account"), "{pod}");
        }
    }
}

#[test]
fn a_renderer_has_no_token_and_may_reach_only_nats_and_the_repo_watcher() {
    let objects = rendered("image=swell:test").unwrap();
    let find = |kind: &str| objects.iter().find(|it| it.kind() == kind && it.name() == "swell-renderer").unwrap();
    let (pod, policy) = (&find("Deployment")["spec"]["template"], &find("NetworkPolicy")["spec"]);
    assert!(pod["spec"]["automountServiceAccountToken"] == false && !pod.to_string().contains("serviceAccountToken"));
    assert!(selects(&policy["podSelector"]["matchLabels"], pod));
    assert_eq!(policy["policyTypes"], json!(["Ingress", "Egress"]));
    let only = |component: &str, port: u16| {
        let target = objects.iter().find(|it| it["spec"]["template"].is_object() && it.name() == component).unwrap();
        json!({ "to": [{ "podSelector": target["spec"]["selector"] }], "ports": [{ "port": port }] })
    };
    assert_eq!(policy["egress"], json!([only("swell-nats", 4222), only("swell-repo-watcher", 8081)]));
}

#[test]
fn the_health_assessor_of_a_hub_or_a_spoke_gets_the_folder_of_checks() {
    let (files, volume) =
        ("checks.files.Pod/health\\.lua=return 1", "checks.volume.image.reference=c:1,checks.path=lua");
    let spoke = "mode=spoke,spoke.hubAddress=hub:4222,spoke.credentials=x";
    for (values, folder) in
        [(format!("image=x,{files}"), "/checks"), (format!("image=x,{spoke},{volume}"), "/checks/lua")]
    {
        let objects = rendered(&values).unwrap();
        let find = |kind: &str, name: &str| objects.iter().find(|it| it.kind() == kind && it.name() == name);
        let pod = &find("Deployment", "swell-shard").unwrap()["spec"]["template"]["spec"];
        let assessor = &pod["containers"][0];
        assert!(assessor.list_at("/env").contains(&json!({ "name": "SWELL_CHECKS", "value": folder })));
        assert!(assessor.list_at("/volumeMounts").iter().any(|mount| mount["mountPath"] == "/checks"));
        let volume = pod.list_at("/volumes").iter().find(|volume| volume["name"] == "checks").unwrap();
        match find("ConfigMap", "swell-checks") {
            Some(files) => {
                let item = &volume["configMap"]["items"][0];
                assert_eq!(
                    (item.str_at("/path"), &files["data"][item.str_at("/key")]),
                    ("Pod/health.lua", &json!("return 1"))
                );
            }
            None => assert_eq!(volume["image"]["reference"], "c:1"),
        }
    }
    assert!(rendered(&format!("image=x,{files},{volume}")).unwrap_err().contains("keep one"));
}

#[test]
fn a_mistake_in_the_values_is_named_with_the_way_out() {
    for (values, expected) in [
        ("mode=hub", "set image"),
        ("image=x,mode=edge", "set it to hub or spoke"),
        ("image=x,mode=spoke,spoke.credentials=x", "set spoke.hubAddress"),
        ("image=x,mode=spoke,spoke.hubAddress=hub:4222", "set spoke.credentials"),
        ("image=x,nats.replicas=3", "set nats.storage"),
        (r"image=x,configMaps.settings.swell\.flux\.enabled=true", "set the value flux.enabled"),
    ] {
        let complaint = rendered(values).unwrap_err();
        assert!(complaint.contains(expected), "{complaint:?} lacks {expected:?}");
    }
}
