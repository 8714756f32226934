//! A chart's random passwords and certificates stay until someone asks for new ones.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;

use super::User;
use crate::{switching::check, world::*};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
const KEEP: &str = "swell.cd/keep-unstable-fields";

const SECRET: &str = "
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ randAlphaNum 20 | quote }}
  config: level={{ .Values.level }} token={{ randAlphaNum 12 }}
  user: {{ .Values.user }}
";

/// An authority, a certificate for `.Values.host`, and a password that a hook repeats.
const CERTIFICATES: &str = r#"
{{- $ca := genCA "shop" 3650 }}
{{- $cert := genSignedCert "shop" nil (list .Values.host) (int .Values.days) $ca }}
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {ca.crt: {{ b64enc $ca.Cert }}, tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: client}
data: {caBundle: {{ b64enc $ca.Cert }}, value: {{ .Values.other }} }
---
apiVersion: v1
kind: Secret
metadata: {name: key, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {password: {{ quote $password }} }
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: post-upgrade}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "migrate:1", args: [{{ quote $password }}]}]}}}
"#;

fn text(case: &Case, secret: &str, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(case.get("Secret", secret)["data"][key].as_str().unwrap()).unwrap())
        .unwrap()
}

/// A chart with [`SECRET`], a Deployment whose Pods carry its checksum, and a Service.
fn commit_chart(case: &Case) {
    let checksum = "{{ include (print $.Template.BasePath `/secret.yaml`) . | sha256sum }}";
    let pods = json!({ "spec": { "template": { "metadata": { "annotations": { "checksum/secret": checksum } } } } });
    case.commit([
        CHART,
        ("values.yaml", "{level: info, user: app, team: one}"),
        ("templates/secret.yaml", SECRET),
        ("templates/web.yaml", &deployment("web", "web:1").with(pods).to_string()),
        ("templates/service.yaml", &service("web").labelled("team", "{{ .Values.team }}").to_string()),
    ]);
}

#[track_caller]
fn push_values(case: &Case, values: &str) {
    case.commit([("values.yaml", values)]);
    case.refresh();
}

#[test]
fn a_password_stays_a_change_beside_it_lands_and_pods_roll_with_their_secret() {
    let case = Case::new();
    commit_chart(&case);
    case.create_app(json!({}));
    case.synced();
    let (password, config) = (text(&case, "db", "password"), text(&case, "db", "config"));
    let rollouts = || case.list("ReplicaSet").len();

    let before = Timestamp::now();
    push_values(&case, "{level: info, user: app, team: two}");
    assert_eq!(case.synced()["status"]["conditions"], Value::Null);
    assert_eq!(case.writes().since(before).summary(), ["patch services/web"]);

    push_values(&case, "{level: info, user: admin, team: two}");
    case.synced();
    assert_eq!((text(&case, "db", "user"), text(&case, "db", "config"), rollouts()), ("admin".into(), config, 2));

    // A preview draws values of its own, and must not show them as changes.
    let admin = User::admin(&case);
    admin.swell(0, &format!("app diff {} --revision {}", case.name, case.head()));

    push_values(&case, "{level: debug, user: admin, team: two}");
    case.synced();
    assert!(text(&case, "db", "config").starts_with("level=debug token="));
    assert_eq!((text(&case, "db", "password"), rollouts()), (password.clone(), 3));

    admin.swell(0, &format!("app sync {} --regenerate", case.name));
    let (app, regenerated) = (case.synced(), text(&case, "db", "password"));
    assert_ne!(regenerated, password);
    assert_eq!(rollouts(), 4);
    for shown in [app.to_string(), case.log(ALL)] {
        assert!([&password, &regenerated].iter().all(|value| !shown.contains(*value)));
    }

    case.patch_app(json!({}).annotated(KEEP, "false"));
    case.wait_condition("RenderWarning", "Secret db (/data/config, /data/password)");
    push_values(&case, "{level: debug, user: admin, team: three}");
    case.synced();
    assert_ne!(text(&case, "db", "password"), regenerated);
}

/// Text that changes, a key that is added, and Pods that must roll, with the annotation that asks for the default.
#[test]
fn a_kept_field_hides_no_change() {
    let case = Case::new();
    commit_chart(&case);
    case.create_app(json!({}).annotated(KEEP, "true"));
    case.synced();
    let password = text(&case, "db", "password");

    case.commit([("templates/secret.yaml", format!("{SECRET}  added: {{{{ randAlphaNum 8 | quote }}}}\n"))]);
    push_values(&case, "{level: debug, user: admin, team: one}");
    case.synced();
    let has_added = case.get("Secret", "db")["data"]["added"].is_string();
    let has_landed = text(&case, "db", "config").starts_with("level=debug ");
    assert_eq!((has_landed, has_added, case.list("ReplicaSet").len()), (true, true, 2));
    assert_eq!(text(&case, "db", "password"), password);
}

#[test]
fn a_takeover_rotates_nothing_and_check_says_so() {
    // A Swell that draws new values with every render stands for Argo CD.
    let case = Private::up().start();
    commit_chart(&case);
    case.create_app(json!({}).annotated(KEEP, "false"));
    case.synced();
    case.swell().stop(ALL).unwrap();
    case.patch_app(json!({ "metadata": { "annotations": { KEEP: null } } }));

    let ready = "1 of 1 Applications and 0 of 0 ApplicationSets can switch with no change.\n";
    let (code, report) = check(&case, &[]);
    assert!(code == 0 && report.ends_with(ready) && !report.contains("warning"), "{report}");

    let before = Timestamp::now();
    case.restart(ALL);
    assert_eq!(sync(&case.hard_refresh()), "Synced");
    assert_eq!(case.writes().since(before).summary(), [""; 0]);
}

#[test]
fn a_certificate_and_its_bundle_change_only_together_and_with_approval() {
    let case = Case::new();
    case.commit([CHART, ("templates/all.yaml", CERTIFICATES), ("values.yaml", "{host: one, days: 10, other: a}")]);
    case.create_app(json!({}));
    case.synced();
    let certificates = || {
        let data = case.get("Secret", "tls")["data"].clone();
        assert_eq!(case.get("ConfigMap", "client")["data"]["caBundle"], data["ca.crt"]);
        data
    };
    let (first, password) = (certificates(), text(&case, "key", "password"));
    let hook = case.get("Job", "migrate");

    push_values(&case, "{host: one, days: 90, other: b}");
    case.synced();
    assert_eq!(
        (certificates(), case.value("client"), text(&case, "key", "password")),
        (first.clone(), "b".into(), password.clone())
    );
    let next = case.get("Job", "migrate");
    assert_ne!(next.uid(), hook.uid());
    assert_eq!(next["spec"]["template"]["spec"]["containers"][0]["args"], json!([password]));
    case.wait_condition("GeneratedValueWarning", "tls (/data/tls.crt) is valid only until");

    let before = Timestamp::now();
    push_values(&case, "{host: two, days: 90, other: c}");
    let held = case.wait_condition("WaitingWarning", "waiting for approval");
    assert!(held.contains("client (/data/caBundle)") && held.contains("tls (/data/tls.key)"), "{held}");
    let admin = User::admin(&case);
    assert!(admin.swell(1, &format!("app sync {}", case.name)).contains("waiting for approval"));
    assert!(
        admin
            .swell(1, &format!("app sync {} --regenerate=Secret/other", case.name))
            .contains("names no generated field")
    );
    assert_eq!(case.writes().since(before).summary(), [""; 0]);

    admin.swell(0, held.split_once("To approve: swell ").unwrap().1);
    assert_eq!(case.synced()["status"]["conditions"], Value::Null);
    let second = certificates();
    assert!(["ca.crt", "tls.crt", "tls.key"].iter().all(|key| second[key] != first[key]));
    assert_eq!((case.value("client"), text(&case, "key", "password")), ("c".into(), password));
}

#[test]
fn a_hook_that_runs_before_a_deletion_gets_the_kept_password() {
    let case = Case::new();
    let with_password = json!({ "metadata": { "annotations": { "password": "{{ $password }}" } } });
    let objects = [
        secret("db", json!({ "password": "{{ $password }}" })),
        job("backup", "hold").hook("PreDelete").with(with_password),
    ];
    let template = format!("{{{{ $password := randAlphaNum 20 }}}}\n{}\n---\n{}", objects[0], objects[1]);
    case.commit([CHART, ("templates/all.yaml", &template)]);
    case.create_app(json!({}));
    case.synced();
    let password = text(&case, "db", "password");
    case.hard_refresh();
    case.wait_app("the hook's finalizer", |app| !app.list_at("/metadata/finalizers").is_empty());

    case.delete_app();
    assert_eq!(case.wait_exists("Job", "backup").annotation("password"), Some(password.as_str()));
    case.release("backup");
}
