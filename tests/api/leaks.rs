//! Canaries: a secret is planted in every place that can hold one, things are broken, and all that comes out is searched.

use std::collections::{BTreeMap, BTreeSet};

use swell_testbed::Tls;

use super::*;
use crate::{
    flux::{flux_object, git_source},
    notifications::{self, Inbox},
};

/// A canary is this and the name of its place.
const CANARY: &str = "cAnArY";
const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";
const APPLICATION: &str = "argoproj.io/v1alpha1";

fn canary(place: &str) -> String {
    format!("{CANARY}-{place}")
}

fn with_password(url: &str, place: &str) -> String {
    url.replacen("://", &format!("://robot:{}@", canary(place)), 1)
}

/// The places whose canaries are in a text, as they are or within base64.
fn canaries_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"+/".contains(letter));
    // A word may begin with the rest of an escape, so each alignment is tried.
    let aligned = words.filter(|word| word.len() >= 12).flat_map(|word| (0..4).map(move |start| &word[start..]));
    let decoded = aligned.filter_map(|word| BASE64_STANDARD.decode(&word[..word.len() / 4 * 4]).ok());
    let texts = decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([text.to_owned()]);
    let place = |rest: &str| rest.chars().take_while(|it| it.is_ascii_lowercase() || *it == '-').collect::<String>();
    texts.flat_map(|text| text.split(CANARY).skip(1).map(place).collect::<Vec<_>>()).collect()
}

/// Everything that was got, by where it came from.
#[derive(Default)]
struct Haul(BTreeMap<String, String>);

impl Haul {
    fn add(&mut self, from: &str, text: impl ToString) {
        *self.0.entry(from.into()).or_default() += &format!("{}\n", text.to_string());
    }

    /// A refusal counts as much as an answer. Of a stream, the first item is read.
    fn get(&mut self, user: &User, path: &str) {
        let response = send(user.request("GET", &format!("/api/v1{path}")));
        let is_stream = path.starts_with("/stream") && response.status() == 200;
        let route = path.split('?').next().unwrap().rsplit('/').next().unwrap();
        self.add(route, if is_stream { read_until(response, "\n").0 } else { text(response) });
    }

    fn everything_of(&mut self, user: &User, app: &Value, resources: &[Value]) {
        let name = app.name();
        for rest in ["", "/manifests", "/managed-resources", "/resource-tree", "/events", "/diagnosis"] {
            self.get(user, &format!("/applications/{name}{rest}"));
        }
        self.get(user, &format!("/stream/applications/{name}/overview"));
        self.get(user, &format!("/stream/applications?name={name}"));
        for resource in resources {
            let [group, version, kind, namespace, object] =
                ["/group", "/version", "/kind", "/namespace", "/name"].map(|field| resource.str_at(field));
            let query = format!("group={group}&version={version}&kind={kind}&namespace={namespace}");
            self.get(user, &format!("/applications/{name}/resource?{query}&resourceName={object}"));
        }
        for tool in ["get_application", "diagnose_application", "diff_application"] {
            let call = json!({ "name": tool, "arguments": { "name": name } });
            let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call });
            self.add("MCP", text(send(user.request("POST", "/mcp").json(&message))));
        }
    }

    fn lists(&mut self, user: &User) {
        for path in ["/applications", "/applicationsets", "/projects", "/repositories", "/repocreds", "/clusters"] {
            self.get(user, path);
        }
        for path in ["/fleet", "/fleet?by=repository", "/stream/fleet", "/profiles", "/settings"] {
            self.get(user, path);
        }
        for method in ["application.ApplicationService/List", "project.ProjectService/List"] {
            let request =
                user.request("POST", &format!("/{method}")).header("content-type", "application/grpc-web+proto");
            self.add("gRPC", text(send(request.body(vec![0; 5]))));
        }
    }

    /// So that a search of nothing does not pass.
    #[track_caller]
    fn assert_has(&self, from: &str, part: &str) {
        assert!(self.0[from].contains(part), "{from} lacks {part:?}: {:.3000}", self.0[from]);
    }
}

fn plugins() -> Value {
    let plugin = |name: &str, script: String| {
        let spec = json!({ "generate": { "command": ["sh", "-c", script] } });
        let definition = json!({ "kind": "ConfigManagementPlugin", "metadata": { "name": name }, "spec": spec });
        (format!("swell.plugin.{name}"), definition.to_string())
    };
    let printed = secret("db", json!({ "pin": canary("plugin-output") }));
    let complaint = format!("$ARGOCD_ENV_PIN $PARAM_PIN $VAULT_LOGIN {}", canary("plugin-output"));
    Value::from_iter([
        plugin("failing", format!("echo '{printed}'; echo cannot use {complaint} >&2; exit 1")),
        plugin("garbled", format!("echo 'pin: [{}'", canary("plugin-garbage"))),
    ])
}

/// Commits a folder for each Application, and creates them. Returns their names, each with what its status comes to say.
fn plant_in_applications(case: &Case) -> Vec<(&'static str, &'static str)> {
    let secret_with = |fields: Value| object("v1", "Secret", "odd", fields).to_string();
    let login = secret("login", json!({ "pin": canary("string-data") })).annotated("copy", &canary("annotation"));
    let encoded = json!({ "data": { "pin": BASE64_STANDARD.encode(canary("data")) } });
    let helm = |place| json!({ "parameters": [{ "name": "pin", "value": canary(place) }] });
    let child = |place| {
        let child = case.app_manifest(json!({ "metadata": { "name": "child" } })).with(manual());
        child.with(json!({ "spec": { "source": { "path": "chart", "helm": helm(place) } } })).to_string()
    };
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }} }, data: {pin: {{ b64enc .Values.pin }} }}
{{ with .Values.word }}{{ fail (print "bad word " . " " (b64enc .)) }}{{ end }}"#;
    case.commit([
        ("good/login.json", login.to_string()),
        ("good/encoded.json", object("v1", "Secret", "encoded", encoded).to_string()),
        ("good/dsn.json", config_map("dsn", &with_password("postgres://db", "config-url")).to_string()),
        ("good/child.json", child("child-parameter")),
        ("misspelt/it.json", secret_with(json!({ "stringdata": { "pin": canary("misspelt") } }))),
        ("unindented/it.json", secret_with(json!({ "stringData": null, "pin": canary("unindented") }))),
        ("unencoded/it.json", secret_with(json!({ "data": { "pin": canary("unencoded") } }))),
        ("refused/it.json", secret("refused", json!({ "pin": canary("refused") })).to_string()),
        (
            "broken/it.yaml",
            format!("apiVersion: v1\nkind: Secret\nmetadata: {{}}\ndata: {{pin: \"{}", canary("broken")),
        ),
        ("generator/kustomization.yaml", format!("secretGenerator: [{{name: s, literals: [{}]}}]", canary("literal"))),
        ("chart/Chart.yaml", CHART.into()),
        ("chart/values.yaml", "pin: none".into()),
        ("chart/values.schema.json", json!({ "properties": { "dsn": { "pattern": "^[0-9]+$" } } }).to_string()),
        ("chart/templates/it.yaml", template.into()),
        ("chart/dsn.yaml", format!("dsn: {}", with_password("postgres://db", "schema"))),
        ("chart/word.yaml", format!("word: {}", canary("value-file"))),
    ]);
    let change = [
        ("good/login.json", secret("login", json!({ "pin": canary("changed") })).to_string()),
        ("good/child.json", child("child-changed")),
    ];
    case.repo.commit_to("change", change.map(|(path, text)| (path, Change::File(text.into())))).unwrap();

    let chart = |helm: Value| json!({ "path": "chart", "helm": helm });
    let plugin = |name: &str| {
        let env = json!([{ "name": "PIN", "value": canary("plugin-env") }]);
        let parameters = json!([{ "name": "pin", "string": canary("plugin-parameter") }]);
        json!({ "path": "chart", "plugin": { "name": name, "env": env, "parameters": parameters } })
    };
    let download = with_password(&format!("{}/absent.yaml?token={}", case.repo.url(), canary("query")), "download");
    let sources = [
        ("good", json!({}), "Succeeded"),
        ("misspelt", json!({}), "odd"),
        ("unindented", json!({}), "odd"),
        ("unencoded", json!({}), "Failed"),
        ("refused", json!({}), "is weak"),
        ("broken", json!({}), "ComparisonError"),
        ("generator", json!({}), "invalid literal"),
        ("parameter", chart(helm("parameter")), "Succeeded"),
        ("inline", chart(json!({ "valuesObject": { "pin": canary("inline") } })), "Succeeded"),
        ("schema", chart(json!({ "valueFiles": ["dsn.yaml"] })), "does not match pattern"),
        ("word", chart(json!({ "valueFiles": ["word.yaml"] })), "bad word"),
        ("download", chart(json!({ "valueFiles": [download] })), "ComparisonError"),
        ("failing", plugin("failing"), "cannot use"),
        ("garbled", plugin("garbled"), "the output of plugin"),
        ("absent", json!({ "repoURL": with_password(&format!("{}-absent", case.repo.url()), "repo-url") }), "cannot"),
    ];
    let create = |name: &str, spec: Value| {
        let app = case.app_manifest(json!({ "metadata": { "name": name }, "spec": { "source": { "path": name } } }));
        let app = app.with(no_retries()).with(json!({ "spec": spec }));
        case.apply_in_hub(app.clone().annotated("kubectl.kubernetes.io/last-applied-configuration", &app.to_string()));
    };
    sources.iter().for_each(|(name, source, _)| create(name, json!({ "source": source })));
    create("nowhere", json!({ "destination": { "server": with_password("https://127.0.0.1:1", "server") } }));
    sources.iter().map(|(name, _, said)| (*name, *said)).chain([("nowhere", "InvalidSpecError")]).collect()
}

fn plant_on_the_hub(case: &Case) {
    case.project(json!({ "sourceRepos": [with_password("https://git.example.com/*", "project")] }));
    let url = with_password("https://127.0.0.1:1/all.git", "registered-url");
    case.apply_in_hub(typed_secret("repository", "all", json!({ "url": url, "password": canary("registered") })));

    let absent = with_password(&format!("{}-absent", case.repo.url()), "generator-url");
    let generators = json!([
        { "git": { "repoURL": absent, "revision": "HEAD", "directories": [{ "path": "*" }] } },
        { "list": { "elements": [{ "pin": canary("element") }] } },
    ]);
    let mut spec = case.app_manifest(manual())["spec"].take();
    spec["source"] = json!({ "repoURL": case.repo.url(), "path": "chart", "helm": { "values": "pin: '{{pin}}'" } });
    let spec = json!({ "generators": generators, "template": { "metadata": { "name": "member" }, "spec": spec } });
    case.apply_in_hub(object(APPLICATION, "ApplicationSet", "set", json!({ "spec": spec })));

    case.commit([("flux/it.yaml", secret("substituted", json!({ "pin": "${pin}" })))]);
    case.apply(git_source(case, "1h").with(json!({ "spec": { "url": with_password(case.repo.url(), "flux-url") } })));
    let spec = json!({
        "sourceRef": { "kind": "GitRepository", "name": "git" },
        "path": "./flux",
        "prune": true,
        "targetNamespace": case.name,
        "postBuild": { "substitute": { "pin": canary("substitute") } },
    });
    case.apply(flux_object("Kustomization", "app", spec));
}

#[test]
fn no_canary_reaches_a_reader_a_status_an_event_a_log_a_span_or_a_notification() {
    let inbox = Inbox::start(Tls::Off);
    let body = "{{ toJson .app }} {{ toJson .appProject }} {{ toJson .diagnosis }}";
    let notifications = notifications::settings(json!({
        "service.webhook.all": { "url": inbox.url("/all") },
        "template.all": { "webhook": { "all": { "method": "POST", "body": body } } },
        "trigger.done": [{ "when": "app.status.conditions != nil || app.status.operationState?.finishedAt != nil", "send": ["all"] }],
        "subscriptions": [{ "recipients": ["all"], "triggers": ["done"] }],
    }));
    let swell = Private::up().otlp().object(notifications).object(policy("g, viewer, role:readonly"));
    let swell = swell.env("SWELL_LOG_LEVEL", "warn,swell=debug").env("VAULT_LOGIN", canary("renderer-env"));
    let case = start_add_ons(swell, plugins().with(json!({ "accounts.viewer": "apiKey" })));
    let _webhook = case.validate("secrets", |request| match request["name"] == "refused" {
        true => Verdict::Deny(format!("{} ({}) is weak", canary("refused"), request["object"]["data"])),
        false => Verdict::Allow,
    });
    let planted = plant_in_applications(&case);
    plant_on_the_hub(&case);
    for (name, said) in &planted {
        let status = || case.get_in_hub("Application", name)["status"].to_string();
        case.eventually(&format!("{name} to say {said:?}"), status, |status| status.contains(said));
        let about = format!(r#""name":"{name}""#);
        if !["misspelt", "unindented"].contains(name) {
            case.until(&format!("a message about {name}"), || {
                inbox.bodies("/all").iter().any(|it| it.contains(&about))
            });
        }
    }
    case.wait_reason("Kustomization", "app", "ReconciliationSucceeded", "Applied");
    assert!(case.exists("Secret", "substituted"));
    let set = || case.get_in_hub("ApplicationSet", "set");
    case.eventually("the set to fail", set, |set| truth(set, "ErrorOccurred") == "True");

    let (viewer, mut haul) = (User::admin(&case).account("viewer"), Haul::default());
    haul.lists(&viewer);
    for app in case.cluster.api.list("Application", case.hub_namespace()).unwrap() {
        let status = &app["status"];
        haul.everything_of(&viewer, &app, status.list_at("/resources"));
        let operation = &status["operationState"];
        let messages = [&status["conditions"], &status["health"], &status["resources"], &operation["message"]];
        haul.add("statuses", json!([messages, operation["syncResult"]["resources"]]));
    }
    let flux = |kind: &str, name: &str| format!("/flux/{kind}/{}/{name}", case.name);
    for path in [
        "/applications/good/plan?revision=change",
        "/applications/good/manifests?revision=change",
        "/applications/good/managed-resources?revision=change",
        "/applicationsets/set",
        "/applicationsets/set/plan?revision=change",
        &format!("/projects/{}/detailed", case.name),
        &flux("GitRepository", "git"),
        &flux("Kustomization", "app"),
    ] {
        haul.get(&viewer, path);
    }
    // The audit logs what a refused request named.
    let named = with_password("https://db", "request");
    assert_eq!(viewer.call("DELETE", &format!("/applications/good/resource?resourceName={named}"), Value::Null).0, 403);
    haul.add("statuses", &set()["status"]);
    haul.add("statuses", &case.get("GitRepository", "git")["status"]["conditions"]);
    haul.add("statuses", &case.get("Kustomization", "app")["status"]);
    haul.add("Events", json!(case.cluster.api.list("Event", "").unwrap()));
    haul.add(
        "metrics",
        swell_testbed::get(&case.swell().metrics_url("up").unwrap()).map(|it| it.body).unwrap_or_default(),
    );
    haul.add("notifications", inbox.bodies("/all").concat());
    // Stopping sends the last spans.
    case.swell().stop(ALL).unwrap();
    haul.add("logs", case.log(ALL));
    haul.add("spans", case.world.spans().into_iter().map(|span| span.text).collect::<String>());

    let mut leaks = BTreeMap::<_, Vec<_>>::new();
    for (from, text) in &haul.0 {
        canaries_in(text).into_iter().for_each(|place| leaks.entry(place).or_default().push(from.as_str()));
    }
    let leaks: Vec<_> = leaks.iter().map(|(place, exits)| format!("{place} in {}", exits.join(", "))).collect();
    assert!(leaks.is_empty(), "canaries got out:\n{}", leaks.join("\n"));

    assert_eq!(canaries_in(&case.get("Secret", "parameter").to_string()).len(), 1, "the search finds base64");
    for (from, part) in [
        ("manifests", "stringdata"),
        ("managed-resources", "predictedLiveState"),
        ("plan", "helm.parameters[name=pin].value"),
        ("resource", "postgres://++++++++@db"),
        ("detailed", "https://++++++++@git.example.com"),
        ("git", "swell.cd/url"),
        ("gRPC", "unindented"),
        ("MCP", "bad word"),
        ("Events", "is weak"),
        ("metrics", "argocd_app_info"),
        ("logs", "https://++++++++@db"),
        ("spans", "https://++++++++@db"),
        ("spans", "unindented"),
    ] {
        haul.assert_has(from, part);
    }
}

#[test]
fn a_compiled_applications_revision_confirms_no_guess_at_its_inputs() {
    let case = add_ons();
    case.commit([("it.yaml", secret("substituted", json!({ "pin": "${pin}" })))]);
    case.apply(secret("variables", json!({ "pin": "p4711" })));
    case.apply(git_source(&case, "1h"));
    let spec = json!({
        "sourceRef": { "kind": "GitRepository", "name": "git" },
        "prune": true,
        "targetNamespace": case.name,
        "postBuild": { "substituteFrom": [{ "kind": "Secret", "name": "variables" }] },
    });
    case.apply(flux_object("Kustomization", "app", spec));
    case.wait_exists("Secret", "substituted");

    let origin = format!("Kustomization/{}/app", case.name);
    let compiled = |kind: &str| {
        let all = case.cluster.api.list(kind, case.hub_namespace()).unwrap();
        all.into_iter().find(|one| one.annotation("swell.cd/compiled-from") == Some(&origin)).unwrap()
    };
    let packed = BASE64_STANDARD.decode(compiled("Secret").str_at("/data/inputs")).unwrap();
    let right_guess = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    assert!(right_guess.contains("p4711"));
    let shown = User::admin(&case).get(&format!("/applications/{}", compiled("Application").name()));
    assert_eq!(shown.str_at("/spec/sources/1/targetRevision").len(), 64);
    assert!(!shown.to_string().contains(&swell_manifest::Digest::of_bytes(right_guess).to_string()), "{shown}");
}

#[test]
fn a_tenant_does_not_learn_which_application_of_another_project_has_an_object() {
    let rights = policy("p, tenant, applications, get, a-tenant-*/*, allow");
    let own = Private::up().settings(json!({ "accounts.tenant": "apiKey" })).object(rights).start();
    let theirs = own.sibling();
    let shared = |value: &str| config_map("shared", value).in_namespace(&own.name);
    own.create_namespace();
    let hooked = |value: &str| config_map("hooked", value).in_namespace(&own.name);
    theirs.deploy([shared(&canary("theirs")), hooked(&canary("hooked"))]);
    own.commit_objects([shared("ours"), hooked("ours").annotated("argocd.argoproj.io/hook", "PostSync")]);
    own.repo.commit_to("change", [("manifests.yaml", Change::File(shared("new").to_string().into()))]).unwrap();
    own.create_app(own.project(json!({})));
    own.wait_condition("SharedResourceWarning", "ConfigMap/shared");
    let app = own.run_sync(json!({ "syncOptions": ["FailOnSharedResource=true"] }));

    assert_eq!(resource(&app, "hooked")["hook"], true);

    let (tenant, mut haul) = (User::admin(&own).account("tenant"), Haul::default());
    haul.lists(&tenant);
    haul.everything_of(&tenant, &app, app.list_at("/status/resources"));
    haul.get(&tenant, &format!("/applications/{}/plan?revision=change", own.name));
    let telling = haul.0.iter().filter(|(_, text)| text.contains(&theirs.name) || text.contains(CANARY));
    assert_eq!(telling.map(|(from, _)| from.as_str()).collect::<Vec<_>>(), [""; 0]);
    haul.assert_has("diagnosis", "another project");
    haul.assert_has("managed-resources", "ours");
}
