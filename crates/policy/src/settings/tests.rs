use serde_json::{Value, json};

use super::*;

const POLICY: &str = "applicationsetcontroller.policy";
const POLICY_VARIABLE: &str = "ARGOCD_APPLICATIONSET_CONTROLLER_POLICY";

fn data(entries: &[(&str, &str)]) -> Data {
    entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn settings(config: &[(&str, &str)], parameters: &[(&str, &str)]) -> Settings {
    Settings::new(&data(config), &data(parameters), Flags::default())
}

fn workload(name: &str, container: Value) -> Option<Workload> {
    Workload::of(&json!({"metadata": {"name": name}, "spec": {"template": {"spec": {"containers": [container]}}}}))
}

/// Every ConfigMap and Secret that the container names holds `found`.
fn values(container: Value, found: &[(&str, &str)]) -> Data {
    let workload = workload("argocd-applicationset-controller", container).unwrap();
    workload.values(&workload.references().into_iter().map(|reference| (reference, data(found))).collect())
}

fn complete(component: Component, values: &[(&str, &str)]) -> Reading {
    Reading::Complete { component, values: data(values) }
}

#[test]
fn each_row_is_the_first_to_name_its_key() {
    for (map, rows) in TABLE {
        for row in rows.iter().filter(|row| row.treatment != Treatment::Unneeded) {
            for key in row.key.split(' ') {
                assert_eq!(find(map, &key.replace('*', "x")).unwrap().key, row.key, "{map} {key}");
            }
        }
    }
    for (_, row, _) in flag_settings() {
        assert!(!row.key.contains(['*', ' ']), "{}", row.key);
        assert_eq!(flag_settings().filter(|(_, other, _)| other.key == row.key).count(), 1, "{}", row.key);
    }
}

#[test]
fn booleans_are_read_as_argo_cd_reads_each() {
    const OVERRIDE: &str = "application.sync.requireOverridePrivilegeForRevisionSync";
    const SUBMODULES: &str = "reposerver.enable.git.submodule";
    const ENFORCED: &str = "application.sync.impersonation.enforced";
    for (text, expected) in [("1", "true"), ("t", "true"), ("True", "true"), ("F", "false"), ("0", "false")] {
        assert_eq!(settings(&[(OVERRIDE, text)], &[]).value(OVERRIDE), expected);
    }
    assert_eq!(settings(&[], &[(SUBMODULES, "FALSE")]).parameter(SUBMODULES), "false");
    // Argo CD takes neither of these for false.
    assert_eq!(settings(&[(ENFORCED, "0")], &[]).value(ENFORCED), "0");
    assert_eq!(settings(&[], &[(SUBMODULES, "0")]).not_honoured(&[]), [format!("argocd-cmd-params-cm {SUBMODULES}")]);
}

#[test]
fn a_restriction_that_cannot_be_read_or_honoured_stops_its_work() {
    let cases = [
        (settings(&[("globalProjects", "projectName: a")], &[]), Work::Applications),
        (settings(&[("passwordPattern", "(")], &[]), Work::PasswordChanges),
        (settings(&[], &[("applicationsetcontroller.dryrun", "yes")]), Work::Sets),
        (settings(&[], &[("applicationsetcontroller.scm.proxy.url", "http://proxy.test")]), Work::GitHosts),
        (settings(&[], &[("notificationscontroller.config.map.name", "other")]), Work::Notifications),
        (settings(&[], &[("reposerver.max.combined.directory.manifests.size", "10 MB")]), Work::Renders),
        (settings(&[], &[("server.sync.replace.allowed", "no")]), Work::ApiSyncs),
        (settings(&[], &[("server.tls.maxversion", "1.1")]), Work::Tls),
    ];
    for (settings, work) in cases {
        assert_eq!(settings.stops.iter().map(|stop| stop.work).collect::<Vec<_>>(), [work]);
    }
    let defaults =
        [("notificationscontroller.config.map.name", "argocd-notifications-cm"), ("server.tls.maxversion", "")];
    assert_eq!(settings(&[("globalProjects", "")], &defaults).stops, []);
}

#[test]
fn groups_that_swell_cannot_see_stop_single_sign_on_only_if_a_rule_denies() {
    let settings = settings(&[("oidc.config", "enableUserInfoGroups: true")], &[]);
    let stopped = |policy: &str| {
        let rbac = Rbac::compile(&data(&[("policy.csv", policy)]), []).0;
        settings.access_stops(&rbac).iter().map(|stop| stop.work).collect::<Vec<_>>()
    };
    assert_eq!(stopped("p, staff, applications, get, */*, allow"), []);
    assert_eq!(stopped("p, guests, applications, sync, */*, deny"), [Work::SingleSignOn]);
    assert_eq!(stopped("p, guests, applications, sync, deny"), [Work::Policy]);
}

#[test]
fn what_swell_lacks_or_does_not_know_is_listed_even_if_it_is_false() {
    let config = [("exec.enabled", "false"), ("ui.bannercontent", "Hello"), ("some.switch", "false")];
    let parameters = [("redis.server", "redis:6379"), ("server.log.level", "info"), ("server.disable.auth", "false")];
    assert_eq!(
        settings(&config, &parameters).not_honoured(&[(RBAC_MAP, &data(&[("policy.a.csv", "g, a, b"), ("a", "b")]))]),
        ["argocd-cm some.switch", "argocd-cm ui.bannercontent", "argocd-rbac-cm a"]
    );
}

#[test]
fn sizes_are_quantities() {
    for (text, bytes) in [("10M", Some(10_000_000)), ("1.5Ki", Some(1536)), ("1e3", Some(1000)), ("7", Some(7))] {
        assert_eq!(parse_bytes(text), bytes, "{text}");
    }
    assert_eq!(["", "M", "1MB", "-1"].map(parse_bytes), [None; 4]);
}

#[test]
fn a_workload_is_known_by_its_program_or_its_name() {
    let cases = [
        ("cd", json!({"args": ["/usr/local/bin/argocd-repo-server"]}), Some(Component::RepoServer)),
        ("cd", json!({"command": ["sh", "-c", "exec entrypoint.sh argocd-server"]}), Some(Component::Server)),
        ("argo-argocd-notifications-controller", json!({}), Some(Component::Notifications)),
        ("argocd-application-controller", json!({}), Some(Component::Controller)),
        ("updater", json!({"args": ["run", "--argocd-server-addr", "argocd-server"]}), None),
        ("argocd-controller", json!({"args": ["controller"]}), None),
    ];
    for (name, container, expected) in cases {
        assert_eq!(workload(name, container).map(|workload| workload.component), expected, "{name}");
    }
}

#[test]
fn flags_and_variables_are_read_however_they_are_written() {
    let from = |field: &str, name: &str, key: &str| json!([{"name": POLICY_VARIABLE, "valueFrom": {field: {"name": name, "key": key}}}]);
    let literal = |value: &str| json!([{"name": POLICY_VARIABLE, "value": value}]);
    let cases = [
        json!({"args": ["--policy", "create-update"]}),
        json!({"command": ["run", "--policy=sync"], "args": ["--policy=create-update", "--policy-of-another=sync"]}),
        json!({"command": ["sh", "-ec", "run --loglevel info \\\n  --policy 'create-update'; echo"]}),
        json!({"args": ["--policy=$(A)"], "env": [{"name": "A", "value": "create-update"}]}),
        json!({"args": ["--policy", "create-update"], "env": literal("sync")}),
        json!({"env": literal("create-update")}),
        json!({"env": from("configMapKeyRef", "other", "key")}),
        json!({"env": from("secretKeyRef", "other", "key")}),
        json!({"envFrom": [{"secretRef": {"name": "other"}, "prefix": "ARGOCD_APPLICATIONSET_CONTROLLER_"}]}),
    ];
    for container in cases {
        let found = [("key", "create-update"), ("POLICY", "create-update"), ("TOKEN", "secret")];
        assert_eq!(values(container.clone(), &found), data(&[(POLICY, "create-update")]), "{container}");
    }
    let usual = json!({"env": from("configMapKeyRef", PARAMETERS_MAP, POLICY)});
    assert_eq!(values(usual, &[(POLICY, "create-update")]), Data::new());

    let words = "--dry-run --enable-policy-override=F --preserved-labels a --preserved-labels=b,c --scm-proxy-url http://u:p@proxy.test";
    let expected = [
        ("applicationsetcontroller.dryrun", "true"),
        ("applicationsetcontroller.enable.policy.override", "false"),
        ("applicationsetcontroller.global.preserved.labels", "a,b,c"),
        ("applicationsetcontroller.scm.proxy.url", "set"),
    ];
    assert_eq!(values(json!({"args": Vec::from_iter(words.split(' '))}), &[]), data(&expected));
}

#[test]
fn flags_beat_config_maps_and_outlast_their_workloads() {
    let policy = |flags| Settings::new(&Data::new(), &data(&[(POLICY, "sync")]), flags).parameter(POLICY).to_owned();
    let first = Flags::new(&Data::new(), &[complete(Component::SetController, &[(POLICY, "create-update")])]);
    let stored: Data = first.unsaved.iter().map(|(key, value)| (key.clone(), value.clone().unwrap())).collect();
    assert_eq!(policy(first), "create-update");

    let later = Flags::new(&stored, &[]);
    assert!(later.unsaved.is_empty());
    assert_eq!(policy(later), "create-update");
    assert_eq!(policy(Flags::new(&stored, &[complete(Component::Server, &[])])), "create-update");

    let removed = Flags::new(&stored, &[complete(Component::SetController, &[])]);
    assert_eq!(removed.unsaved, [(POLICY.to_owned(), None)].into());
    assert_eq!(policy(removed), "sync");

    let unreadable = [Reading::Incomplete { component: Component::SetController, reason: "forbidden".into() }];
    assert_eq!(Flags::new(&Data::new(), &unreadable).stops[0].work, Work::Sets);
    assert_eq!(Flags::new(&stored, &unreadable), Flags::new(&stored, &[]));
}
