use serde_json::{Value, json};
use swell_manifest::{Object, yaml};

use super::{format, name_of, references, restore::overwritten};

const LIST: &str = "apiVersion: v1
items:
- apiVersion: argoproj.io/v1alpha1
  kind: AppProject
  metadata: {name: default, namespace: old, uid: '1', resourceVersion: '7'}
  spec: {}
- apiVersion: argoproj.io/v1alpha1
  kind: Application
  metadata: {name: web, namespace: old, ownerReferences: [{kind: ApplicationSet, name: fleet, uid: '2'}]}
  spec: {}
  operation: {sync: {revision: old}}
  status: {history: [{id: 1}], operationState: {phase: Running}}
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: web, namespace: team}, spec: {}}
- {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: gone, deletionTimestamp: '2030-01-01T00:00:00Z'}, spec: {}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: old}}
- {apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: git, namespace: team}, status: {artifact: {}}}
- {apiVersion: config.projectsveltos.io/v1beta1, kind: ClusterProfile, metadata: {name: base}}
kind: List
";

fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(name_of).collect()
}

#[test]
fn a_list_loses_what_held_only_on_its_hub_and_a_backup_of_it_reads_back_the_same() {
    let objects = format::read(LIST, "new").unwrap();
    let expected = [
        "AppProject new/default",
        "Application new/web",
        "Application team/web",
        "GitRepository team/git",
        "ClusterProfile base",
    ];
    assert_eq!(names(&objects), expected);
    assert_eq!(objects[0]["metadata"], json!({"name": "default", "namespace": "new"}));
    assert_eq!(
        objects[1]["metadata"],
        json!({"name": "web", "namespace": "new", "annotations": {format::SET: "fleet"}})
    );
    assert_eq!((objects[1].get("operation"), &objects[1]["status"]), (None, &json!({"history": [{"id": 1}]})));
    assert_eq!(objects[3].get("status"), None);
    assert_eq!(format::read(&format::write(&objects), "new").unwrap(), objects);
}

#[test]
fn an_export_of_argo_cd_names_only_other_namespaces() {
    let export = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: argocd-cm\n---
apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: web\n  namespace: team\nspec: {}\n---\n";
    assert_eq!(names(&format::read(export, "hub").unwrap()), ["ConfigMap hub/argocd-cm", "Application team/web"]);
}

#[test]
fn a_file_that_is_cut_short_or_holds_something_else_is_refused_whole() {
    let backup = format::write(&format::read(LIST, "new").unwrap());
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n";
    for (text, expected) in [
        (backup[..backup.len() - 30].to_owned(), "it was cut short"),
        (LIST.replace("kind: List\n", ""), "may have been cut short"),
        (format!("{map}apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}"), "line 5: Pod a of v1 is no part of a hub"),
        (format!("{map}a: b\n c: d: e"), "line 6"),
        (map.repeat(2), "ConfigMap hub/a twice"),
        (String::new(), "no objects"),
    ] {
        let error = format!("{:#}", format::read(&text, "hub").unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn references_are_found_wherever_they_are_and_templates_become_globs() {
    let found = |text: &str| {
        let all = references::of(&yaml::read_one(text.as_bytes()).unwrap());
        let show = |one: &references::Reference| {
            format!("{} {}/{}", one.kind, one.namespace.as_deref().unwrap_or("?"), one.name)
        };
        all.iter().map(show).collect::<Vec<_>>()
    };
    let release =
        "{metadata: {namespace: a}, spec: {values: {secretRef: {name: no}}, valuesFrom: [{kind: ConfigMap, name: v}],
        certSecretRef: {name: ca}, decryption: {secretRef: {name: age}}}}";
    assert_eq!(found(release), ["ConfigMap a/v", "Secret a/age", "Secret a/ca"]);
    let profile = "spec: {policyRefs: [{kind: Secret, name: 'for-{{ .Cluster.metadata.name }}'}, {kind: ConfigMap, namespace: b, name: c}]}";
    assert_eq!(found(profile), ["ConfigMap b/c", "Secret ?/for-*"]);
    assert_eq!(found("{kind: SveltosCluster, metadata: {namespace: a, name: c}}"), ["Secret a/c-sveltos-kubeconfig"]);
}

#[test]
fn overwriting_ends_no_suspension_and_no_logout() {
    let live =
        json!({"kind": "Application", "metadata": {"annotations": {"swell.cd/suspended": "admin"}}, "spec": {"a": 1}});
    let next = overwritten(&live, &json!({"spec": {"b": 2}}));
    assert_eq!((next.annotation("swell.cd/suspended"), &next["spec"]), (Some("admin"), &json!({"b": 2})));
    let live = json!({"kind": "Secret", "metadata": {"name": "swell-logouts"}, "data": {"new": "1"}});
    assert_eq!(overwritten(&live, &json!({"data": {"old": "1"}}))["data"], json!({"new": "1", "old": "1"}));
}
