//! A fault is a condition of its own Application, and clears by itself.

use swell_testbed::{GitServer, Scratch};

use super::*;

#[test]
fn a_missing_branch_or_path_and_broken_yaml_clear_by_polling() {
    let case = Private::up().settings(json!({ "timeout.reconciliation": "200ms" })).start();
    case.create_with_source(json!({ "path": "app", "targetRevision": "main" }));
    case.wait_error("has no branch or tag that matches main");
    case.commit([("README.md", "")]);
    case.wait_error("app: app path does not exist");
    case.commit([("app/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\tname: a\n")]);
    case.wait_error("app/a.yaml: line 4");
    case.commit([("app/a.yaml", config_map("a", "1"))]);
    assert_eq!(condition(&case.synced(), "ComparisonError"), None);
}

#[test]
fn an_outage_clears_without_a_refresh_and_costs_no_render() {
    let case = Case::new();
    let server = GitServer::start(ServerOptions::default()).unwrap();
    let repository = server.create("flaky").unwrap();
    repository.commit([("a.json", config_map("a", "1").to_string())]).unwrap();
    case.create_with_source(json!({ "repoURL": repository.url() }));
    case.synced();
    server.http.down();
    case.refresh();
    case.wait_error(&format!("cannot reach {}", repository.url()));
    assert!(case.exists("ConfigMap", "a"));
    server.http.up().unwrap();
    case.wait_app("the error to clear", |app| condition(app, "ComparisonError").is_none() && sync(app) == "Synced");
    assert_eq!(case.renders(), 1);
}

#[test]
fn hanging_repositories_and_tools_delay_no_other_application() {
    let healthy = Private::up()
        .env("SWELL_RENDER_WORKERS", 1)
        .env("SWELL_RENDER_TIMEOUT", 3600)
        .settings(plugin("sleep 600"))
        .start();
    // More of each than there are seats.
    let stuck: Vec<_> = (0..20).map(|_| healthy.sibling()).collect();
    for (index, case) in stuck.iter().enumerate() {
        case.commit([("README.md", "")]);
        if index < 2 {
            case.create_with_source(json!({ "plugin": { "name": "test" } }));
        } else {
            case.repo.hang();
            case.create_app(json!({}));
        }
    }
    healthy.commit([("Chart.yaml", CHART), ("templates/a.yaml", TEMPLATE)]);
    healthy.until("all to be stuck", || stuck.iter().all(|case| case.repo.count(GitRequest::Contact) > 0));
    healthy.create_app(json!({}));
    healthy.synced();
    assert!(stuck[..2].iter().all(|case| condition(&case.app(), "ComparisonError").is_none()));
    stuck.iter().for_each(|case| case.repo.resume());
    healthy.swell().stop(ALL).unwrap();
}

#[test]
fn what_hangs_is_stopped_at_its_limit() {
    let case = Private::up().env("SWELL_FETCH_TIMEOUT", 3).env("SWELL_RENDER_TIMEOUT", 2).start();
    case.commit([("a.jsonnet", "local spin(n) = if n == 0 then 0 else spin(n - 1) + spin(n - 1); spin(60)")]);
    case.repo.hang();
    case.create_app(json!({}));
    case.wait_error("git was stopped at the limit of 3 s");
    case.repo.resume();
    case.wait_error("jsonnet was stopped at the limit of 2 s");
}

#[test]
fn a_slow_render_never_undoes_a_newer_one() {
    let scratch = Scratch::new("gate").unwrap();
    let case = Private::separate(2, 1).settings(plugin(&gated(&scratch))).start();
    case.commit([("a.json", config_map("a", "old").to_string()), ("wait", String::new())]);
    case.create_with_source(json!({ "plugin": { "name": "test" } }));
    case.until("the first render to start", || scratch.join("started").exists());
    case.repo.commit_to("main", [("a.json", file(config_map("a", "new"))), ("wait", Change::Remove)]).unwrap();
    case.refresh();
    case.synced();

    scratch.write("open", "").unwrap();
    case.until("the first render to end", || case.renders() == 2);
    case.refresh();
    case.synced();
    assert_eq!(case.writes().filter(|write| write.resource == "configmaps").len(), 1);
    assert_eq!(case.get("ConfigMap", "a")["data"]["value"], "new");
}

#[test]
fn the_work_of_a_killed_renderer_goes_to_another() {
    let scratch = Scratch::new("gate").unwrap();
    let case = Private::separate(2, 1).settings(plugin(&gated(&scratch))).start();
    case.swell().stop("renderer-1").unwrap();
    case.commit([("a.json", config_map("a", "1").to_string()), ("wait", String::new())]);
    case.create_with_source(json!({ "plugin": { "name": "test" } }));
    case.until("the render to start", || scratch.join("started").exists());
    case.swell().kill("renderer-0").unwrap();
    scratch.write("open", "").unwrap();
    case.restart("renderer-1");
    case.wait_data("a", "value", "1");
}

#[test]
fn a_projects_backlog_does_not_hold_up_another_project() {
    const BACKLOG: usize = 40;
    let case = Private::separate(1, 1).env("SWELL_RENDER_WORKERS", 1).start();
    case.swell().stop("renderer").unwrap();
    let commit = case.commit([("kustomization.yaml", "resources: []")]);
    let create = |name: String, project: &str| {
        let source = json!({ "kustomize": { "namePrefix": name } });
        case.create_app(json!({ "metadata": { "name": name }, "spec": { "project": project, "source": source, "syncPolicy": null } }));
    };
    let (runtime, bus) = case.connect_to_bus();
    let queued = || runtime.block_on(bus.jetstream().get_stream("SWELL_RENDERS")).unwrap().cached_info().state.messages;
    (0..BACKLOG).for_each(|index| create(format!("crowd-{index}"), "default"));
    case.eventually("the crowd's share of the queue to fill", queued, |queued| *queued == 2);
    case.add_project(json!(["*"]));
    create(case.name.clone(), &case.name);
    case.eventually("the other project's request", queued, |queued| *queued == 3);

    case.restart("renderer");
    case.synced_at(&commit);
    let log = case.log("renderer");
    let before = log
        .lines()
        .filter(|line| line.contains(r#""rendered""#))
        .take_while(|line| yaml(line)["application"] != case.name);
    assert!(before.count() < BACKLOG / 2);
}

#[test]
fn a_damaged_clone_is_made_anew() {
    let case = Private::up().start();
    case.commit([("one/a.json", config_map("a", "1")), ("two/a.json", config_map("a", "2"))]);
    case.create_with_source(json!({ "path": "one" }));
    case.synced();
    for clone in std::fs::read_dir(case.swell().state_dir("up").join("repo-watcher/git")).unwrap() {
        std::fs::remove_dir_all(clone.unwrap().path().join("objects")).unwrap();
    }
    case.set_source(json!({ "path": "two" }));
    case.wait_data("a", "value", "2");
}

fn plugin(script: &str) -> Value {
    let spec = json!({ "generate": { "command": ["sh", "-c", script] } });
    let definition = object("argoproj.io/v1alpha1", "ConfigManagementPlugin", "test", json!({ "spec": spec }));
    json!({ "swell.plugin.test": definition.to_string() })
}

/// Prints `a.json`. In a commit with a file `wait`, it first makes `started` and waits for `open`.
fn gated(scratch: &Scratch) -> String {
    let gate = scratch.path().display();
    format!(
        "if [ -e wait ]; then touch {gate}/started; while [ -e {gate} ] && [ ! -e {gate}/open ]; do sleep 0.1; done; fi; cat a.json"
    )
}
