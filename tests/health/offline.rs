//! `swell health`.

use std::process::Command;

use swell_testbed::Scratch;

use crate::world::{BINARY, Value, json};

const OBJECTS: &str = "\
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: prod}
  spec: {replicas: 3}
  status: {replicas: 3, updatedReplicas: 3, availableReplicas: 1}
---
{apiVersion: db.example/v1, kind: Database, metadata: {name: main}, status: {phase: Running, lag: 9}}
";
const CHECK: &str = "return {status = 'Degraded', message = 'lag is ' .. obj.status.lag}";

/// Standard output if it succeeds, else standard error.
fn health(files: &[(&str, &str)], arguments: &str) -> Result<String, String> {
    let folder = Scratch::new("health").unwrap();
    for (name, content) in [("objects.yaml", OBJECTS)].iter().chain(files) {
        folder.write(name, content).unwrap();
    }
    let output =
        Command::new(BINARY).current_dir(folder.path()).arg("health").args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
fn verdicts(files: &[(&str, &str)], arguments: &str) -> Value {
    let entries: Vec<Value> = serde_json::from_str(&health(files, &format!("-o json {arguments}")).unwrap()).unwrap();
    entries.iter().map(|entry| json!([entry.get("status").unwrap(), entry["message"]])).collect()
}

#[test]
fn every_object_gets_an_entry_in_order() {
    let job = r#"[{"apiVersion": "batch/v1", "kind": "Job", "status": {"conditions": [{"type": "Failed", "status": "True"}]}}]"#;
    assert_eq!(
        verdicts(&[("job.json", job), ("empty.yaml", "")], "objects.yaml empty.yaml job.json"),
        json!([
            [null, ""],
            ["Progressing", "1 of 3 updated replicas are available"],
            ["Healthy", "phase is Running"],
            ["Degraded", "Failed is True"],
        ])
    );
    assert_eq!(
        health(&[], "objects.yaml").unwrap(),
        "\
OBJECT               HEALTH       MESSAGE
ConfigMap settings   -
Deployment prod/web  Progressing  1 of 3 updated replicas are available
Database main        Healthy      phase is Running
"
    );
}

#[test]
fn checks_come_from_a_folder_or_from_argocd_cm() {
    let data = json!({ "resource.customizations.health.db.example_Database": CHECK });
    let settings =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "argocd-cm" }, "data": data });
    let files = [("checks/db.example/Database/health.lua", CHECK), ("cm.json", &settings.to_string())];
    for source in ["--checks checks", "--settings cm.json"] {
        assert_eq!(verdicts(&files, &format!("objects.yaml {source}"))[2], json!(["Degraded", "lag is 9"]));
    }
}

#[test]
fn a_broken_check_spoils_only_its_own_kind() {
    let found = verdicts(&[("checks/db.example/Database/health.lua", "if then")], "objects.yaml --checks checks");
    assert_eq!([&found[1][0], &found[2][0]], ["Progressing", "Unknown"]);
    assert!(found[2][1].as_str().unwrap().contains("health.lua:1:"), "{found}");
}

#[test]
fn bad_input_is_named() {
    let files = [("broken.yaml", "a: 1\nb: c: d\n"), ("values.yaml", "# settings\nreplicas: 1\n")];
    for (arguments, expected) in [
        ("broken.yaml", "broken.yaml: line 2: "),
        ("values.yaml", "values.yaml: line 2: not a Kubernetes object"),
        ("absent.yaml", "absent.yaml: No such file"),
        ("objects.yaml --checks absent", "--checks absent: there is no such folder"),
        ("objects.yaml --settings objects.yaml", "holds no ConfigMap called argocd-cm"),
    ] {
        let error = health(&files, arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
