//! What must never happen, whatever the order in which the hub's objects are seen.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use swell_api::foreign::{
    CAPI_CLUSTER, CLUSTER_PROFILE, CLUSTER_SUMMARY, EVENT_TRIGGER, GIT_REPOSITORY, KUSTOMIZATION, Kind, SVELTOS_CLUSTER,
};
use swell_api::inputs;
use swell_manifest::{Digest, Object};

use crate::{
    Filter, Pass, Question, Unit, Unknown, World, Write,
    json::merge,
    reconcile,
    world::{APPLICATION, CONFIG_MAP},
};

/// A hub that takes writes, and can fail to show one kind.
#[derive(Default)]
struct Hub {
    objects: Vec<Value>,
    unknown: Option<(&'static str, Unknown)>,
    secret: &'static str,
}

impl World for Hub {
    fn salt(&self, application: &str) -> String {
        format!("{} {application}", self.secret)
    }

    fn read(&self, question: &Question, filter: Filter) -> Result<Vec<Arc<Value>>, Unknown> {
        let Question::Objects(objects) = question else { return Err(Unknown::Pending) };
        if let Some((_, unknown)) = self.unknown.as_ref().filter(|(kind, _)| *kind == objects.kind) {
            return Err(unknown.clone());
        }
        Ok(self
            .objects
            .iter()
            .filter(|one| objects.includes(one) && filter.admits(one))
            .map(|one| Arc::new(objects.shape(one.clone())))
            .collect())
    }
}

impl Hub {
    fn add(&mut self, kind: Kind, key: &str, mut object: Value) {
        let (namespace, name) = key.split_once('/').unwrap();
        let identity = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"namespace": namespace, "name": name, "generation": 1}});
        merge(&mut object, identity);
        self.objects.push(object);
    }

    fn only(&mut self, kind: Kind) -> &mut Value {
        self.objects.iter_mut().find(|object| object.kind() == kind.kind).unwrap()
    }

    /// Runs one pass, applies its writes, and names them.
    fn pass(&mut self, kind: Kind, key: &str) -> Vec<String> {
        let (namespace, name) = key.split_once('/').unwrap();
        let refusals = BTreeMap::new();
        let mut pass = Pass::new(self, "argocd", jiff::Timestamp::UNIX_EPOCH, &refusals);
        let _ = reconcile(&mut pass, &Unit { kind, namespace: namespace.into(), name: name.into() });
        let writes = pass.writes;
        for write in &writes {
            let is = |one: &Value, live: &Value| (one.kind(), one.name()) == (live.kind(), live.name());
            match write {
                Write::Create(_, object) => self.objects.push(object.clone()),
                Write::Patch(_, live, patch) | Write::Status(_, live, patch) => {
                    merge(self.objects.iter_mut().find(|one| is(one, live)).unwrap(), patch.clone());
                }
                Write::Delete(_, live) => self.objects.retain(|one| !is(one, live)),
                Write::Restart(..) => {}
            }
        }
        writes.iter().map(Write::describe).collect()
    }
}

const SUMMARY: &str = "mgmt/base-sveltos-mgmt";

/// A profile that has been compiled for the hub itself.
fn with_profile() -> Hub {
    let mut hub = Hub::default();
    hub.add(SVELTOS_CLUSTER, "mgmt/mgmt", json!({"metadata": {"labels": {"env": "prod"}}}));
    hub.add(
        CONFIG_MAP,
        "mgmt/content",
        json!({"data": {"a.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}}),
    );
    let spec = json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "policyRefs": [{"kind": "ConfigMap", "name": "content"}]});
    hub.add(CLUSTER_PROFILE, "/base", json!({ "spec": spec }));
    for _ in 0..3 {
        hub.pass(CLUSTER_PROFILE, "/base");
        hub.pass(CLUSTER_SUMMARY, SUMMARY);
    }
    assert_eq!(hub.only(APPLICATION)["spec"]["project"], "profiles");
    hub
}

#[test]
fn a_profiles_templates_share_one_limit_and_a_refusal_changes_no_application() {
    let mut hub = with_profile();
    let large = r#"# {{ repeat 8000000 "x" }}"#;
    let content = hub.only(CONFIG_MAP);
    content.set_annotation("projectsveltos.io/template", "true");
    content["data"] = (0..100).map(|index| (format!("{index}.yaml"), large)).collect();
    let before = hub.only(APPLICATION).clone();
    hub.pass(CLUSTER_SUMMARY, SUMMARY);
    let status = hub.only(CLUSTER_SUMMARY)["status"].to_string();
    assert!(status.contains("together write more than the limit of 32 MiB"), "{status}");
    assert_eq!(hub.only(APPLICATION)["spec"], before["spec"]);
}

#[test]
fn a_pass_that_broke_off_writes_only_why() {
    let (hub, refusals) = (with_profile(), BTreeMap::new());
    let mut pass = Pass::new(&hub, "argocd", jiff::Timestamp::UNIX_EPOCH, &refusals);
    pass.writes.push(Write::Create(CONFIG_MAP, json!({})));
    let unit = Unit { kind: CLUSTER_PROFILE, namespace: String::new(), name: "base".into() };
    assert!(crate::abandon(&mut pass, &unit, "a bug".into()).is_err());
    assert!(matches!(&pass.writes[..], [Write::Status(_, _, patch)] if patch.to_string().contains("a bug")));
}

#[test]
fn a_settled_unit_writes_nothing() {
    let mut hub = with_profile();
    assert_eq!([hub.pass(CLUSTER_PROFILE, "/base"), hub.pass(CLUSTER_SUMMARY, SUMMARY)].concat(), [""; 0]);
}

#[test]
fn stored_inputs_keep_their_revision_under_a_new_secret_and_without_a_salt() {
    let mut hub = with_profile();
    hub.secret = "replaced";
    assert_eq!(hub.pass(CLUSTER_SUMMARY, SUMMARY), [""; 0]);

    let application = hub.only(APPLICATION).name().to_owned();
    let secret = hub.objects.iter_mut().find(|object| crate::world::is_inputs(object)).unwrap();
    let packed = crate::json::bytes_of(secret, inputs::KEY).unwrap();
    let plain =
        Digest::of_bytes(std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap()).to_string();
    merge(
        secret,
        json!({"metadata": {"name": inputs::secret_name(&application, &plain)}, "data": {inputs::SALT: null}}),
    );
    let revision = &mut hub.only(APPLICATION)["spec"]["sources"][0]["targetRevision"];
    assert_ne!(*revision, plain);
    *revision = plain.into();
    assert_eq!(hub.pass(CLUSTER_SUMMARY, SUMMARY), [""; 0]);
}

#[test]
fn what_cannot_be_read_is_never_taken_for_absent() {
    for kind in [
        "Cluster",
        "SveltosCluster",
        "Secret",
        "ConfigMap",
        "ClusterProfile",
        "ClusterSummary",
        "Application",
        "AppProject",
    ] {
        for unknown in [Unknown::Pending, Unknown::Failed("forbidden".into())] {
            let mut hub = with_profile();
            hub.unknown = Some((kind, unknown.clone()));
            let writes = [hub.pass(CLUSTER_PROFILE, "/base"), hub.pass(CLUSTER_SUMMARY, SUMMARY)].concat();
            let is_allowed = |write: &String| unknown != Unknown::Pending && write.starts_with("report on");
            assert!(writes.iter().all(is_allowed), "{kind} {unknown:?}: {writes:?}");
        }
    }
}

#[test]
fn a_tenant_who_writes_a_summary_chooses_nothing_that_is_deployed() {
    let mut hub = with_profile();
    let before = hub.only(APPLICATION).clone();
    hub.only(CLUSTER_SUMMARY)["spec"]["clusterProfileSpec"]["policyRefs"] =
        json!([{"kind": "Secret", "namespace": "argocd", "name": "x"}]);
    hub.pass(CLUSTER_SUMMARY, SUMMARY);
    assert_eq!(*hub.only(APPLICATION), before);

    let mut forged = hub.only(CLUSTER_SUMMARY).clone();
    merge(&mut forged["spec"], json!({"clusterType": "Capi", "clusterName": "own"}));
    hub.add(CAPI_CLUSTER, "tenant/own", json!({}));
    hub.add(CLUSTER_SUMMARY, "tenant/base-capi-own", forged);
    assert_eq!(hub.pass(CLUSTER_SUMMARY, "tenant/base-capi-own"), [""; 0]);
}

#[test]
fn only_the_profiles_word_withdraws() {
    let (dependent, deleted) = (
        json!({"dependsOn": ["base"], "clusterRefs": [{"kind": "SveltosCluster", "namespace": "mgmt", "name": "mgmt"}]}),
        json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
    );
    for (label, behaviour, other, cascades) in [
        ("prod", "", json!({}), false),
        ("test", "", json!({}), true),
        ("test", "LeavePolicy", json!({}), false),
        ("test", "", json!({ "spec": dependent }), false),
        ("test", "", json!({"spec": dependent, "metadata": deleted}), true),
    ] {
        let mut hub = with_profile();
        hub.only(CLUSTER_PROFILE)["spec"]["stopMatchingBehavior"] = behaviour.into();
        hub.add(CLUSTER_PROFILE, "/other", other);
        hub.only(SVELTOS_CLUSTER).set_label("env", label);
        hub.only(CLUSTER_SUMMARY)["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        let refusals = BTreeMap::new();
        let mut pass = Pass::new(&hub, "argocd", jiff::Timestamp::UNIX_EPOCH, &refusals);
        reconcile(&mut pass, &format!("ClusterSummary/{SUMMARY}").parse().unwrap()).unwrap();
        let [Write::Patch(APPLICATION, _, patch), Write::Delete(APPLICATION, _), ..] = &pass.writes[..] else {
            panic!("{:?}", pass.writes)
        };
        assert_eq!(patch.str_at("/metadata/finalizers/0").starts_with("resources-finalizer"), cascades);
    }
}

#[test]
fn the_lockdown_settings_confine_a_tenant() {
    let mut hub = Hub::default();
    let settings = json!({"swell.flux.noCrossNamespaceRefs": "true", "swell.flux.defaultServiceAccount": "default"});
    hub.add(CONFIG_MAP, "argocd/argocd-cm", json!({ "data": settings }));
    for namespace in ["tenant", "other"] {
        let source =
            json!({"spec": {"url": "https://git.test/a"}, "status": {"artifact": {"revision": "main@sha1:abc"}}});
        hub.add(GIT_REPOSITORY, &format!("{namespace}/git"), source);
    }
    let reference = json!({"kind": "GitRepository", "name": "git", "namespace": "other"});
    hub.add(KUSTOMIZATION, "tenant/app", json!({"spec": {"sourceRef": reference}}));
    hub.pass(KUSTOMIZATION, "tenant/app");
    assert_eq!(hub.only(KUSTOMIZATION)["status"]["conditions"][0]["reason"], "AccessDenied");
    hub.only(KUSTOMIZATION)["spec"]["sourceRef"]["namespace"] = "tenant".into();
    hub.pass(KUSTOMIZATION, "tenant/app");
    let application = hub.only(APPLICATION);
    assert_eq!(application.annotation("swell.cd/service-account"), Some("tenant/default"));
    assert_eq!(application["spec"]["sources"][0]["targetRevision"], "abc");
}

#[test]
fn profiles_run_unasked_only_where_nothing_else_runs_them_and_flux_never_does() {
    let deployments = Kind { group: "apps", version: "v1", kind: "Deployment", plural: "deployments" };
    for (namespace, replicas, setting, runs) in [
        ("argocd", 0, "", true),
        ("argocd", 1, "", false),
        ("argocd", 0, "false", false),
        ("other", 0, "", false),
        ("other", 1, "true", true),
    ] {
        let mut hub = Hub::default();
        hub.add(CONFIG_MAP, &format!("{namespace}/argocd-cm"), json!({"data": {"swell.profiles.enabled": setting}}));
        hub.add(deployments, "projectsveltos/addon-controller", json!({"spec": {"replicas": replicas}}));
        hub.add(CLUSTER_PROFILE, "/base", json!({}));
        hub.add(KUSTOMIZATION, "tenant/app", json!({}));
        let refusals = BTreeMap::new();
        let mut pass = Pass::new(&hub, namespace, jiff::Timestamp::UNIX_EPOCH, &refusals);
        let kinds: Vec<_> = crate::units(&mut pass).unwrap().0.into_iter().map(|unit| unit.kind).collect();
        assert_eq!((kinds, pass.writes.is_empty()), (Vec::from_iter(runs.then_some(CLUSTER_PROFILE)), !runs));
    }
}

#[test]
fn a_summary_from_a_backup_withdraws_nothing_until_the_restored_profile_has_wanted_it() {
    for was_wanted in [false, true] {
        let mut hub = with_profile();
        hub.only(CLUSTER_PROFILE)["metadata"]["uid"] = "restored".into();
        if was_wanted {
            hub.pass(CLUSTER_PROFILE, "/base");
        }
        hub.only(SVELTOS_CLUSTER).set_label("env", "test");
        hub.only(CLUSTER_SUMMARY)["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        let refusals = BTreeMap::new();
        let mut pass = Pass::new(&hub, "argocd", jiff::Timestamp::UNIX_EPOCH, &refusals);
        reconcile(&mut pass, &format!("ClusterSummary/{SUMMARY}").parse().unwrap()).unwrap();
        let Write::Patch(APPLICATION, _, patch) = &pass.writes[0] else { panic!("{:?}", pass.writes) };
        assert_eq!(patch.str_at("/metadata/finalizers/0").starts_with("resources-finalizer"), was_wanted);
    }
}

#[test]
fn an_application_whose_owner_is_missing_stays_if_it_came_from_a_backup() {
    for (manager, stays) in [("kubectl", true), (swell_api::handover::COMPILER_MANAGER, false)] {
        let mut hub = with_profile();
        let entry = json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {}}}});
        hub.only(APPLICATION)["metadata"]["managedFields"] = json!([entry]);
        hub.objects.retain(|object| object.kind() != CLUSTER_SUMMARY.kind);
        hub.pass(CLUSTER_SUMMARY, SUMMARY);
        let left = hub.objects.iter().find(|object| object.kind() == APPLICATION.kind);
        assert_eq!(left.map(|left| left.annotation("swell.cd/paused").is_some()), stays.then_some(true));
    }
}

#[test]
fn a_generated_profile_stays_while_its_trigger_or_its_cluster_is_not_restored() {
    let mut hub = Hub::default();
    let labels =
        json!({"swell.cd/owner": crate::owner::short_id("EventTrigger//events"), "swell.cd/event-cluster": "east"});
    let metadata = json!({"labels": labels, "annotations": {"swell.cd/trigger-uid": "old"}});
    hub.add(CLUSTER_PROFILE, "/generated", json!({ "metadata": metadata }));
    let deletes =
        |hub: &mut Hub| hub.pass(EVENT_TRIGGER, "/events").contains(&"delete ClusterProfile generated".into());
    assert!(!deletes(&mut hub));
    hub.add(EVENT_TRIGGER, "/events", json!({"metadata": {"uid": "new"}, "spec": {"eventSourceName": "source"}}));
    assert!(!deletes(&mut hub));
    hub.only(EVENT_TRIGGER)["metadata"]["uid"] = "old".into();
    assert!(deletes(&mut hub));
}

#[test]
fn swell_stands_back_for_a_flux_controller_that_can_see_the_object() {
    let deployments = Kind { group: "apps", version: "v1", kind: "Deployment", plural: "deployments" };
    let bindings = Kind { group: "rbac.authorization.k8s.io", version: "v1", kind: "ClusterRoleBinding", plural: "" };
    let confined = json!({"template": {"spec": {"containers": [{"args": ["--watch-all-namespaces=false"]}]}}});
    for (key, spec, stands_back) in [
        ("flux-system/kustomize-controller", json!({"replicas": 1}), true),
        ("flux-system/kustomize-controller", json!({"replicas": 0}), false),
        ("flux-system/helm-controller", json!({"replicas": 1}), false),
        ("flux-system/kustomize-controller", confined.clone(), false),
        ("tenant/kustomize-controller", confined, true),
        ("stranger/kustomize-controller", json!({}), false),
        ("gitops/kustomize-controller", json!({}), true),
    ] {
        let mut hub = Hub::default();
        hub.add(bindings, "/flux", json!({"subjects": [{"namespace": "gitops", "name": "default"}]}));
        hub.add(deployments, key, json!({ "spec": spec }));
        hub.add(KUSTOMIZATION, "tenant/app", json!({"spec": {"sourceRef": {"kind": "GitRepository", "name": "git"}}}));
        hub.pass(KUSTOMIZATION, "tenant/app");
        let first = &hub.only(KUSTOMIZATION)["status"]["conditions"][0]["type"];
        assert_eq!(first, if stands_back { "OtherController" } else { "Ready" }, "{key} {spec}");
    }
}

#[test]
fn an_application_from_a_backup_is_confirmed_once_its_owner_has_compiled_it_again() {
    let mut hub = with_profile();
    merge(&mut hub.only(APPLICATION)["metadata"], json!({"uid": "new", "managedFields": [{"manager": "kubectl"}]}));
    assert!(swell_api::handover::is_unconfirmed_copy(hub.only(APPLICATION)));
    hub.pass(CLUSTER_SUMMARY, SUMMARY);
    assert!(!swell_api::handover::is_unconfirmed_copy(hub.only(APPLICATION)));
}
