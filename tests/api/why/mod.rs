//! Diagnosis. Every failure is caused on the API server, and read back through the gateway.

mod foreign;
mod newest;
mod refusals;
mod sources;
mod stuck;

use std::sync::LazyLock;

use super::*;

impl Case {
    /// Logging in is slow on purpose, so the shared Swell's admin does it once.
    fn admin(&self) -> User {
        static SHARED: LazyLock<User> = LazyLock::new(|| User::admin(&Case::new()));
        if self.hub_namespace() == "argocd" { SHARED.clone() } else { User::admin(self) }
    }

    /// Waits for a finding with this code that says all of `parts`, and returns the diagnosis with that one first.
    #[track_caller]
    fn wait_findings(&self, code: &str, parts: &[&str]) -> Vec<Value> {
        let (admin, path) = (self.admin(), format!("/applications/{}/diagnosis", self.name));
        let is_it =
            |finding: &Value| finding["code"] == code && parts.iter().all(|part| finding.to_string().contains(part));
        let read = || admin.get(&path).list_at("/findings").to_vec();
        let mut findings =
            self.eventually(&format!("a finding {code} with {parts:?}"), read, |all| all.iter().any(is_it));
        findings.sort_by_key(|finding| !is_it(finding));
        assert!(
            findings[0].str_at("/cause").ends_with('.') && !findings[0].str_at("/nextStep").is_empty(),
            "{findings:?}"
        );
        findings
    }

    /// The same, where it must be the only one: its symptoms are folded under it.
    #[track_caller]
    fn wait_finding(&self, code: &str, parts: &[&str]) -> Value {
        let mut findings = self.wait_findings(code, parts);
        assert_eq!(findings.len(), 1, "{findings:#?}");
        findings.remove(0)
    }

    /// Creates an Application that syncs these by itself and does not retry.
    fn try_objects(&self, objects: impl IntoIterator<Item = Value>) {
        self.commit_objects(objects);
        self.create_app(no_retries());
    }
}

#[test]
fn the_command_explains_and_its_fix_works_between_retries() {
    let case = Case::new();
    let (admin, name) = (case.admin(), &case.name);
    case.commit_objects([config_map("one", "1"), config_map("two", "2")]);
    let retry = json!({ "limit": 5, "backoff": { "duration": "1h", "maxDuration": "1h" } });
    case.create_app(crate::world::policy(json!({ "syncOptions": null, "retry": retry })));
    let finding = case
        .wait_finding("namespace-missing", &["retry 1 is due", "two has the same cause", "2 objects are out of sync"]);
    assert_eq!((finding.str_at("/severity"), finding.str_at("/object/name")), ("critical", "one"));

    let printed = admin.swell(0, &format!("why {name}"));
    assert_line(&printed, &["CRITICAL", &format!("The namespace {name} does not exist.")]);
    assert_line(&printed, &["Fix", &format!("swell why {name} --fix")]);
    admin.swell(0, &format!("why {name} --fix"));
    case.synced();
    assert_line(&admin.swell(0, &format!("why {name}")), &["Nothing is wrong"]);
    assert_line(&admin.swell(1, &format!("why {name} --fix")), &["no safe fix"]);
}

#[test]
fn the_fleet_is_sorted_filtered_and_shows_a_shared_cause_once() {
    let rights = policy("p, dev, applications, get, default/lost-*, allow");
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    let admin = case.admin();
    case.deploy([config_map("settings", "1")]);
    for name in ["lost-a", "lost-b", "lost-c"] {
        let spec = json!({ "destination": { "server": null, "name": "nowhere" } });
        case.create_app(json!({ "metadata": { "name": name, "labels": { "id": name } }, "spec": spec }));
    }
    let fleet = case.eventually("three failures", || admin.get("/fleet"), |fleet| fleet["causes"][0]["count"] == 3);
    let names =
        |fleet: &Value| fleet.list_at("/items").iter().map(|item| item.str_at("/name").to_owned()).collect::<Vec<_>>();
    assert_eq!(names(&fleet), ["lost-a", "lost-b", "lost-c", &case.name]);
    assert_eq!(fleet.list_at("/causes").len(), 1);
    assert_line(&admin.swell(0, "why"), &["Affects", "lost-a, lost-b, lost-c"]);

    let synced = admin.get("/fleet?state=Synced");
    assert_eq!(
        synced["facets"]["state"],
        json!([{ "value": "Failed", "count": 3 }, { "value": "Synced", "count": 1 }])
    );
    assert_eq!(synced["facets"]["cluster"], json!([{ "value": "in-cluster", "count": 1 }]));
    assert_eq!(names(&admin.get("/fleet?selector=id!%3Dlost-a&cluster=nowhere&offset=1&limit=1")), ["lost-c"]);
    assert_eq!((admin.status("/fleet?limit=501"), admin.status("/fleet?view=pods")), (400, 400));

    let dev = admin.account("dev");
    assert_eq!(dev.get("/fleet")["total"], 3);
    for view in ["applications", "sources", "projects", "sets", "clusters"] {
        let seen = dev.get(&format!("/fleet?view={view}")).to_string();
        assert!(!seen.contains("in-cluster") && !seen.contains("Synced") && !seen.contains("sourceRepos"), "{seen}");
    }
    let stream = send(dev.request("GET", "/api/v1/stream/fleet"));
    case.world.hub.api.delete("Application", case.hub_namespace(), "lost-a").unwrap();
    let (seen, _) = read_until(stream, r#""total":2"#);
    assert!(!seen.contains(r#""total":4"#), "{seen}");
}

#[test]
fn a_set_leaves_a_suspended_application_suspended_and_resuming_restores_its_policy() {
    let case = Case::new();
    let (admin, name) = (case.admin(), &case.name);
    case.commit_objects([config_map("settings", "1")]);
    let apply_set = |round: &str| {
        let template =
            case.app_manifest(json!({ "apiVersion": null, "kind": null, "metadata": { "namespace": null } }));
        let generators = json!([{ "list": { "elements": [{ "a": "b" }] } }]);
        let spec = json!({ "generators": generators, "template": template.labelled("round", round) });
        case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", name, json!({ "spec": spec })));
        case.wait_app("the set's change", |app| app.label("round") == Some(round))
    };
    let automated = apply_set("1")["spec"]["syncPolicy"]["automated"].clone();
    case.synced();

    admin.swell(0, &format!("app suspend {name}"));
    assert_eq!(apply_set("2")["spec"]["syncPolicy"]["automated"]["enabled"], false);
    case.push_objects([config_map("settings", "2")]);
    assert_eq!(case.wait_finding("suspended", &["by admin", "1 object is out of sync"])["severity"], "warning");
    assert_eq!(case.value("settings"), "1");

    admin.swell(0, &format!("app resume {name}"));
    assert_eq!(case.synced()["spec"]["syncPolicy"]["automated"], automated);
    case.world.hub.api.delete("ApplicationSet", case.hub_namespace(), name).unwrap();
}
