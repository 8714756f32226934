//! The grid of profiles by clusters, with the test in the place of whoever runs the profiles.

use swell_api::foreign::{CLUSTER_PROFILE, CLUSTER_SUMMARY, Kind, PROFILE};

use super::*;

#[test]
fn the_grid_pages_the_most_urgent_clusters_within_the_callers_rights() {
    let rights = policy("p, dev, applications, get, profiles.team/*, allow");
    let case = Private::up().own_cluster().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    for manifest in [CLUSTER_PROFILE.crd(), PROFILE.crd(), CLUSTER_SUMMARY.crd(), namespace("team")] {
        case.apply(manifest);
    }
    let put = |kind: Kind, name: &str, rest: Value, status: Value| {
        case.cluster.api.create("team", &object(&kind.api_version(), kind.kind, name, rest)).unwrap();
        case.patch_status(kind.kind, &format!("team/{name}"), status);
    };
    let summary = |name: &str, cluster: &str, metadata: Value, status: Value| {
        let spec = json!({ "clusterNamespace": "team", "clusterName": cluster, "clusterType": "Capi" });
        put(CLUSTER_SUMMARY, &format!("{name}-{cluster}"), json!({ "metadata": metadata, "spec": spec }), status);
    };
    let helm = |status: &str| json!({ "featureSummaries": [{ "featureID": "Helm", "status": status }] });
    let of_cluster_profile = || json!({ "labels": { "projectsveltos.io/cluster-profile-name": "cni" } });

    let matching = ["a", "b", "new"].map(|name| json!({ "kind": "Cluster", "namespace": "team", "name": name }));
    let values = json!({ "spec": { "helmCharts": [{ "values": "password: correct-horse" }] } });
    put(CLUSTER_PROFILE, "cni", values, json!({ "matchingClusters": matching }));
    let refusal = json!({ "type": "Ready", "status": "False", "message": "spec.setRefs is not supported" });
    put(PROFILE, "cni", json!({}), json!({ "conditions": [refusal] }));
    summary("cni", "a", of_cluster_profile(), helm("Provisioned").with(json!({ "dependencies": "no dependencies" })));
    let failed =
        json!({ "featureSummaries": [{ "featureID": "Helm", "status": "Failed", "failureMessage": "no such chart" }] });
    let linked = json!({ "annotations": { "swell.cd/applications": format!("{},gone", case.name) } });
    summary("cni", "b", of_cluster_profile().with(linked), failed);
    let of_profile = json!({ "labels": { "projectsveltos.io/profile-name": "cni" } });
    summary("p--cni", "a", of_profile, json!({ "dependencies": "Profile base is not fully deployed yet" }));
    case.create_app(manual());

    let admin = User::admin(&case);
    let cells = |user: &User, query: &str| {
        let grid = user.get(&format!("/profiles?{query}"));
        let of_row = |row: &Value| {
            let cells = row["cells"].as_object().unwrap().iter();
            cells
                .map(|(id, cell)| format!("{} {id} {}", row.str_at("/name"), cell.str_at("/state")))
                .collect::<Vec<_>>()
        };
        grid.list_at("/items").iter().flat_map(of_row).collect::<Vec<_>>()
    };
    let expected = ["b cni Failed", "a cni Provisioned", "a team/cni Waiting", "new cni Pending"];
    case.eventually("the grid", || cells(&admin, ""), |cells| *cells == expected);
    assert_eq!(cells(&admin, "offset=2&limit=1"), ["new cni Pending"]);
    assert_eq!(cells(&admin, "profile=cni&state=Provisioned&search=team/"), ["a cni Provisioned"]);
    assert_eq!(admin.status("/profiles?state=Fine"), 400);
    let application = json!([format!("{}/{}", case.hub_namespace(), case.name)]);
    let is_linked = |grid: &Value| grid["items"][0]["cells"]["cni"]["applications"] == application;
    let grid = case.eventually("the link", || admin.get("/profiles"), is_linked);
    assert!(!grid.to_string().contains("correct-horse"));

    case.eventually(
        "the refusal",
        || admin.swell(0, "profiles"),
        |printed| printed.contains("setRefs is not supported"),
    );
    assert_line(&admin.swell(0, "profiles"), &["cni", "ClusterProfile", "1 Failed, 1 Pending, 1 Provisioned"]);
    assert_line(&admin.swell(0, "profiles cni"), &["b", "Capi", "Failed", "no such chart"]);

    let dev = admin.account("dev");
    assert_eq!(cells(&dev, ""), ["a team/cni Waiting"]);
    assert_line(&dev.swell(1, "profiles cni"), &["no profile cni that you may see"]);
    assert_eq!(dev.mcp(json!([["list_profiles", {}]]))["results"][0]["structuredContent"], dev.get("/profiles"));

    let (_, stream) = read_until(send(dev.request("GET", "/api/v1/stream/profiles")), "Waiting");
    case.patch_status("ClusterSummary", "team/p--cni-a", helm("Removing"));
    read_until(stream, "Removing");
}
