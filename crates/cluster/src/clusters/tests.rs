use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

fn entry(name: &str, server: &str, skip: &str) -> ClusterEntry {
    let data = json!({"name": STANDARD.encode(name), "server": STANDARD.encode(server)});
    ClusterEntry::from_object(&json!({"metadata": {"name": "s", "annotations": {SKIP_RECONCILE: skip}}, "data": data}))
}

fn is_unregistered(clusters: &Clusters, server: &str, name: &str) -> bool {
    clusters.resolve(server, name).is_err_and(|error| error.is_unregistered())
}

#[test]
fn the_first_secret_for_a_url_counts() {
    let clusters = Clusters::new(vec![entry("a", "https://a.test", ""), entry("b", "https://a.test/", "")]);
    assert_eq!(clusters.by_id(&id_of("https://a.test")).unwrap().name, "a");
}

#[test]
fn an_alias_is_a_name_for_the_hub_and_changes_nothing() {
    let alias =
        |name| ClusterEntry { is_alias: true, project: "team".into(), ..entry(name, IN_CLUSTER_SERVER, "true") };
    let clusters = Clusters::new(vec![alias("ours"), alias("a"), entry("a", "https://a.test", "")]);
    let own = clusters.resolve("", "ours").unwrap();
    assert_eq!((own.name.as_str(), own.project.as_str(), own.is_paused), (IN_CLUSTER, "", false));
    assert_eq!(clusters.resolve("", "a").unwrap().server, "https://a.test");
}

#[test]
fn any_secret_of_a_cluster_pauses_it() {
    for (skip, is_paused) in [("true", true), ("1", true), ("t", true), ("false", false), ("yes", false)] {
        let clusters = Clusters::new(vec![entry("a", "https://a.test", ""), entry("b", "https://a.test/", skip)]);
        assert_eq!(clusters.resolve("", "a").unwrap().is_paused, is_paused, "{skip}");
        assert!(!clusters.resolve("", IN_CLUSTER).unwrap().is_paused);
    }
}

#[test]
fn only_a_cluster_that_no_secret_could_mean_is_unregistered() {
    let config = [("cluster.inClusterEnabled".into(), "false".into())].into();
    let settings = Settings::new(&config, &BTreeMap::new(), Default::default());
    let mut entries = vec![entry("twin", "https://a.test", ""), entry("twin", "https://b.test", "")];
    let clusters = Clusters::new(entries.clone()).under(&settings);
    for (server, name) in
        [("", "twin"), ("", IN_CLUSTER), (IN_CLUSTER_SERVER, ""), ("https://a.test", "twin"), ("", "")]
    {
        assert!(
            clusters.resolve(server, name).is_err() && !is_unregistered(&clusters, server, name),
            "{server} {name}"
        );
    }
    assert!(is_unregistered(&clusters, "https://c.test", "") && is_unregistered(&clusters, "", "c"));

    entries.push(entry("c", "", ""));
    let clusters = Clusters::new(entries);
    assert!(!is_unregistered(&clusters, "https://c.test", "") && !is_unregistered(&clusters, "", "c"));
}

#[test]
fn the_hubs_own_secret_never_falls_back_to_swells_account() {
    let login = |config: &str| ClusterEntry { config: config.into(), ..ClusterEntry::default() }.own_login();
    for config in ["", r#"{"bearerToken": "", "tlsClientConfig": {"insecure": false}}"#] {
        assert!(login(config).unwrap().is_none(), "{config}");
    }
    assert!(login(r#"{"BearerToken": "t"}"#).unwrap().unwrap().token.is_some());
    assert_eq!(login(r#"{"username": "u", "password": "p"}"#).unwrap().unwrap().username.as_deref(), Some("u"));
    for config in ["bearerToken: t", r#""t""#, r#"{"bearerToken": 1}"#] {
        assert!(login(config).is_err(), "{config}");
    }
}

#[test]
fn a_server_that_is_no_url_makes_no_client() {
    let long = format!("https://a.test/{}", "a".repeat(3000));
    for server in ["a.test", "a.test:6443", "spoke://a", &long] {
        let refusal = Client::new(kube::Config::new(server.parse().unwrap())).err().unwrap();
        assert!(refusal.to_string().starts_with("server must start with"), "{server:.20}");
    }
}
