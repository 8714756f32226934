//! A hub, a pushed cluster, and a spoke whose link is cut.

use std::ffi::OsStr;

use jiff::Timestamp;
use swell_testbed::{Daemon, Layout, Port, Scratch};

use super::*;

pub const ACCOUNT: &str = "system:serviceaccount:swell:swell-spoke";

/// Applies what was printed, and runs its container as a process with its account's token, as no kubelet will.
pub fn install(binary: impl AsRef<OsStr>, install: &Install, cluster: &Cluster, folder: &Scratch) -> Daemon {
    for object in &install.0 {
        cluster.api.apply(HAND, object.namespace(), object).unwrap();
    }
    let authority = BASE64_STANDARD.encode(cluster.authority().pem());
    let kubeconfig = json!({
        "current-context": "pod",
        "contexts": [{ "name": "pod", "context": { "cluster": "pod", "user": "pod" } }],
        "clusters": [{ "name": "pod", "cluster": { "server": cluster.url(), "certificate-authority-data": authority } }],
        "users": [{ "name": "pod", "user": { "token": token_of(cluster, "swell", "swell-spoke") } }],
    });
    let container = &install.object("Deployment")["spec"]["template"]["spec"]["containers"][0];
    let mut command = Command::new(binary);
    command.args(container.list_at("/args").iter().filter_map(Value::as_str)).env_clear();
    for variable in container.list_at("/env") {
        let from_secret = &install.object("Secret")["stringData"][variable.str_at("/valueFrom/secretKeyRef/key")];
        command.env(variable.str_at("/name"), variable["value"].as_str().or(from_secret.as_str()).unwrap());
    }
    command.env("SWELL_KUBECONFIG", folder.write("kubeconfig", kubeconfig.to_string()).unwrap());
    command.env("SWELL_STATE_DIR", folder.join("state"));
    for address in ["SWELL_LISTEN", "SWELL_APPLIER_ADDR", "SWELL_HEALTH_ASSESSOR_ADDR"] {
        command.env(address, "127.0.0.1:0");
    }
    let spoke = Daemon::new("spoke", folder.path(), command).unwrap();
    spoke.start().unwrap();
    spoke
}

/// Shows the spoke's log when the test fails.
pub struct Spoke(pub Daemon);

impl Drop for Spoke {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of the spoke:\n{}", self.0.log_tail(40));
        }
    }
}

#[test]
fn a_spoke_that_is_cut_off_heals_holds_its_prunes_and_catches_up() {
    let (port, folder, edge) = (Port::reserve().unwrap(), Scratch::new("spoke").unwrap(), start_cluster());
    let hub = Private::with_layout(Layout::Up).env("SWELL_SPOKE_LISTEN", port.address()).start();
    let link = Proxy::start(&port.address().to_string()).unwrap();
    let remote = Remote::new("pushed");
    remote.register(&hub, certificate("hub"), json!({}));
    let on_pushed = remote.deploy(&hub);

    let printed = Install::issue(&hub, "edge", link.address(), &[]);
    let spoke = Spoke(install(BINARY, &printed, &edge, &folder));
    let [steady, busy, pruning] = [(); 3].map(|()| hub.sibling().on(&edge));
    steady.commit_objects([config_map("settings", "one")]);
    busy.commit_objects([
        deployment("gate", "hold"),
        job("check", "done").hook("PostSync"),
        config_map("last", "x").wave(1),
    ]);
    pruning.commit_objects([config_map("settings", "one"), config_map("old", "x").wave(2)]);
    for case in [&steady, &busy, &pruning] {
        case.create_app(to("edge").with(options(&["PruneLast=true"])));
    }
    on_pushed.synced();
    steady.synced();
    pruning.synced();
    pruning.push_objects([deployment("gate", "hold"), config_map("settings", "one")]);
    busy.wait_held("gate");
    pruning.wait_held("gate");

    let lease =
        edge.api.list("Lease", "kube-system").unwrap().into_iter().find(|lease| lease.name().starts_with("swell-"));
    assert!(lease.unwrap().name().contains(&hub_id(&hub)));
    let writes = steady.audit(|entry| entry.is_write() && entry.namespace == steady.name);
    assert_eq!(writes.find("patch", "configmaps", "settings").user, ACCOUNT);
    assert!(!hub.log(ALL).contains(&swell_cluster::Clusters::id_of("spoke://edge")), "the hub's shard leaves it alone");
    answers_the_gateway(&hub, &port, &steady);

    link.cut();
    drift_and_heal(&steady);
    hub.until("the spoke to notice", || spoke.0.log().contains("lost the connection to NATS"));
    pruning.release("gate");
    busy.release("gate");
    busy.wait_exists("ConfigMap", "last");
    busy.wait_exists("Job", "check");

    // What it may not prune does not keep it from healing.
    let id = format!("{0}:/ConfigMap:{0}/stray", steady.name);
    steady.apply(config_map("stray", "x").annotated("argocd.argoproj.io/tracking-id", &id));
    drift_and_heal(&steady);
    drift_and_heal(&steady);

    wait_unknown(&steady, "its spoke is not in touch");
    steady.push_objects([config_map("settings", "two")]);
    on_pushed.push_objects([config_map("settings", "two")]);
    on_pushed.synced();
    assert!(pruning.exists("ConfigMap", "old") && steady.exists("ConfigMap", "stray"));
    assert_eq!(steady.value("settings"), "one");

    link.mend();
    for case in [&steady, &busy, &pruning] {
        let app = case.synced();
        assert_eq!((phase(&app), condition(&app, "ComparisonError")), ("Succeeded", None));
    }
    assert_eq!(steady.value("settings"), "two");
    assert!(!pruning.exists("ConfigMap", "old") && !steady.exists("ConfigMap", "stray"));
    assert_eq!(busy.app().list_at("/status/history").len(), 1);

    // The hub comes back with an empty bus, and the spoke finds its way in again.
    let wiped = Timestamp::now();
    hub.swell().stop(ALL).unwrap();
    std::fs::remove_dir_all(hub.swell().state_dir("up").join("nats")).unwrap();
    hub.restart(ALL);
    steady.push_objects([config_map("settings", "three")]);
    steady.synced();
    let writes = steady.audit(|entry| entry.is_write() && entry.user == ACCOUNT && entry.resource != "leases");
    assert_eq!(writes.since(wiped).summary(), ["patch configmaps/settings"]);

    let log = spoke.0.log();
    assert!(!log.contains(printed.credentials()) && !log.contains("Permissions Violation"));
    assert!(spoke.0.stop().unwrap().success());
}

fn answers_the_gateway(hub: &Case, port: &Port, case: &Case) {
    let secret = std::fs::read_to_string(hub.swell().state_dir("up").join("secret")).unwrap();
    let nats = Some(format!("tls://{}", port.address()));
    let options = swell_bus::Options { nats, secret: Some(secret), spokes: true, ..Default::default() };
    let address = swell_bus::Address::new(swell_cluster::Clusters::id_of("spoke://edge"), case.app().uid());
    let answer = swell_testbed::block_on(async move {
        let bus = swell_bus::Bus::connect(&options).await.unwrap();
        bus.wait_until_ready().await;
        let question = Some(swell_proto::query::Question::Tree(Default::default()));
        bus.ask(&address, &swell_proto::Query { question }).await.unwrap()
    });
    assert!(format!("{answer:?}").contains("settings"), "{answer:?}");
}

#[test]
fn a_spoke_that_wakes_to_an_old_copy_of_the_hub_heals_nothing_back() {
    let (port, folder, edge) = (Port::reserve().unwrap(), Scratch::new("spoke").unwrap(), start_cluster());
    let hub = Private::with_layout(Layout::Up).env("SWELL_SPOKE_LISTEN", port.address()).start();
    let spoke = Spoke(install(BINARY, &Install::issue(&hub, "edge", port.address(), &[]), &edge, &folder));
    let case = hub.sibling().on(&edge);
    let (state, copy) = (hub.swell().state_dir("up").join("nats"), folder.join("copy"));
    let replace = |from: &std::path::Path, to: &std::path::Path| {
        hub.swell().stop(ALL).unwrap();
        let script = ["-c", r#"rm -rf "$1" && cp -Rp "$0" "$1""#];
        swell_tools::output(Command::new("/bin/sh").args(script).args([from, to])).unwrap();
    };
    case.commit_objects([config_map("settings", "old")]);
    case.create_app(to("edge"));
    let old = case.synced();
    replace(&state, &copy);
    hub.restart(ALL);
    case.push_objects([config_map("settings", "new")]);
    case.synced();
    let version = case.get("ConfigMap", "settings").version_number();

    spoke.0.stop();
    replace(&copy, &state);
    case.patch_app(json!({ "status": old["status"] }));
    // So the repo-watcher cannot replace the old manifests yet.
    case.repo.hang();
    hub.restart(ALL);
    spoke.0.start().unwrap();
    let look = || (case.value("settings"), condition(&case.app(), "WaitingWarning").map(String::from));
    let (value, waiting) =
        case.eventually("the spoke to decide", look, |(value, waiting)| value == "old" || waiting.is_some());
    assert!(value == "new" && waiting.unwrap().contains("older manifests"));

    case.repo.resume();
    case.synced();
    assert_eq!(case.get("ConfigMap", "settings").version_number(), version);
}
