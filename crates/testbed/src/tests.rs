use crate::*;
use serde_json::{Value, json};
use std::sync::LazyLock;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(ClusterOptions::default()).unwrap());

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } })
}

fn workload(kind: &str, name: &str, image: &str) -> Value {
    let pod = json!({ "containers": [{ "name": "main", "image": image }] });
    let mut workload = object(if kind == "Job" { "batch/v1" } else { "apps/v1" }, kind, name);
    workload["spec"] = json!({ "template": { "metadata": { "labels": { "app": name } }, "spec": pod } });
    if kind == "Job" {
        workload["spec"]["backoffLimit"] = json!(0);
        workload["spec"]["template"]["spec"]["restartPolicy"] = json!("Never");
    } else {
        workload["spec"]["selector"] = json!({ "matchLabels": { "app": name } });
    }
    workload
}

fn wait_for_status(cluster: &Cluster, kind: &str, name: &str, field: &str, expected: u64) {
    let has_it = || Ok(cluster.api.get(kind, "default", name)?.filter(|object| object["status"][field] == expected));
    wait_for(&format!("{field} of {kind} {name}"), has_it).unwrap();
}

#[test]
fn pods_succeed_unless_held_or_failed() {
    let Cluster { api, kubelet, .. } = &*CLUSTER;
    for (kind, name, image) in [
        ("Deployment", "web", "web:1"),
        ("DaemonSet", "agent", "agent:1"),
        ("Deployment", "slow", "web:hold"),
        ("Job", "done", "migrate"),
        ("Job", "broken", "fail"),
        ("Job", "doomed", "hold"),
    ] {
        api.apply("test", "default", &workload(kind, name, image)).unwrap();
    }
    wait_for_status(&CLUSTER, "Deployment", "web", "readyReplicas", 1);
    wait_for_status(&CLUSTER, "DaemonSet", "agent", "numberReady", 1);
    wait_for_status(&CLUSTER, "Job", "done", "succeeded", 1);
    wait_for_status(&CLUSTER, "Job", "broken", "failed", 1);

    assert_eq!(kubelet.held("default", "slow").unwrap()[0]["status"]["containerStatuses"][0]["ready"], false);
    kubelet.release("default", "slow").unwrap();
    api.patch("Deployment", "default", "slow", &json!({ "spec": { "replicas": 3 } })).unwrap();
    wait_for_status(&CLUSTER, "Deployment", "slow", "readyReplicas", 3);
    kubelet.fail("default", "doomed").unwrap();
    wait_for_status(&CLUSTER, "Job", "doomed", "failed", 1);

    assert!(api.delete("Deployment", "default", "slow").unwrap());
    let is_slow = |pod: &Value| pod["metadata"]["labels"]["app"] == "slow";
    wait_for("the Pods to go", || Ok((!api.list("Pod", "default")?.iter().any(is_slow)).then_some(()))).unwrap();
}

#[test]
fn the_audit_log_tells_users_and_dry_runs_apart() {
    let api = CLUSTER.admin_api("audited").unwrap();
    let path = api.path("ConfigMap", "default", "witness").unwrap();
    api.apply("test", "default", &object("v1", "ConfigMap", "witness")).unwrap();
    api.request("DELETE", &path, Some(("application/json", &json!({ "dryRun": ["All"] })))).unwrap();
    api.request("PATCH", &format!("{path}?dryRun=All"), Some(("application/merge-patch+json", &json!({})))).unwrap();
    CLUSTER.api.delete("ConfigMap", "default", "witness").unwrap();
    assert!(api.get("ConfigMap", "default", "witness").unwrap().is_none());

    let entries = CLUSTER.audit.entries(|entry| entry.name == "witness").unwrap();
    let seen: Vec<_> = entries.iter().map(|entry| (&*entry.user, &*entry.verb, entry.dry_run, entry.code)).collect();
    let expected = [
        ("audited", "patch", false, 201),
        ("audited", "delete", true, 200),
        ("audited", "patch", true, 200),
        ("test", "delete", false, 200),
        ("audited", "get", false, 404),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_restarted_cluster_keeps_its_objects_and_schedules_pods() {
    let cluster = Cluster::start(ClusterOptions { scheduler: true, ..Default::default() }).unwrap();
    cluster.api.apply("test", "default", &workload("Deployment", "web", "web:hold")).unwrap();
    cluster.down();
    assert!(cluster.api.list("Pod", "default").is_err());
    cluster.up().unwrap();
    cluster.kubelet.release("default", "web").unwrap();
    wait_for_status(&cluster, "Deployment", "web", "readyReplicas", 1);
}

#[test]
fn the_git_server_serves_counts_takes_pushes_and_goes_down() {
    let server = GitServer::start(ServerOptions::default()).unwrap();
    let repository = server.create("team/app").unwrap();
    repository.commit([("gone.yaml", "a"), ("a folder/kept.yaml", "b")]).unwrap();
    let commit = repository.commit_to("main", [("gone.yaml", Change::Remove)]).unwrap();
    let clone = Scratch::new("clone").unwrap();
    let run = |arguments: &[&str]| swell_tools::output(git().current_dir(clone.path()).args(arguments));

    run(&["clone", repository.url(), "."]).unwrap();
    assert_eq!(run(&["rev-parse", "HEAD"]).unwrap(), commit);
    assert_eq!(run(&["ls-files"]).unwrap(), "a folder/kept.yaml");
    run(&["ls-remote"]).unwrap();
    assert_eq!([GitRequest::Contact, GitRequest::Fetch].map(|kind| repository.count(kind)), [2, 1]);

    run(&["commit", "--allow-empty", "--message=Pushed"]).unwrap();
    server.http.down();
    assert!(run(&["push"]).is_err());
    server.http.up().unwrap();
    run(&["push"]).unwrap();
    assert_eq!(repository.git(&["log", "-1", "--format=%s"]).unwrap(), "Pushed");
}

#[test]
fn git_is_served_over_https_with_a_login_and_lfs_and_over_ssh() {
    Tool::GIT_LFS.ensure().unwrap();
    let login = Some(("user".into(), "password".into()));
    let server = GitServer::start(ServerOptions { tls: Tls::On, login }).unwrap();
    let repository = server.create("app").unwrap();
    let attributes = Change::File("large filter=lfs".into());
    let files = [(".gitattributes", attributes), ("large", Change::LargeFile("content".into()))];
    let commit = repository.commit_to("main", files).unwrap();
    let (ssh, folder) = (SshServer::start().unwrap(), Scratch::new("clone").unwrap());
    let authority = folder.write("ca.crt", server.http.authority().pem()).unwrap();
    folder.write("known_hosts", &ssh.known_hosts).unwrap();
    let key = folder.write("key", &ssh.client_key).unwrap();
    std::fs::set_permissions(key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    let run = |arguments: &[&str]| {
        let mut git = git();
        git.env("GIT_SSH_COMMAND", "ssh -F none -i key -o UserKnownHostsFile=known_hosts -o BatchMode=yes");
        git.env("GIT_SSL_CAINFO", &authority).env("GIT_TERMINAL_PROMPT", "0").env("HOME", folder.path());
        swell_tools::output(git.current_dir(folder.path()).args(arguments))
    };

    assert!(run(&["ls-remote", repository.url()]).is_err());
    run(&["lfs", "install", "--skip-repo"]).unwrap();
    run(&["clone", &repository.url().replace("://", "://user:password@"), "clone"]).unwrap();
    assert_eq!(std::fs::read_to_string(folder.join("clone/large")).unwrap(), "content");
    assert_eq!(run(&["ls-remote", &ssh.url(&repository), "HEAD"]).unwrap(), format!("{commit}\tHEAD"));
}
