//! The source hydrator, from a dry commit to the cluster.

use crate::{api::User, webhooks::announce, world::*};

const BRANCH: &str = "env/test";

pub fn enabled() -> Value {
    object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({"data": {"hydrator.enabled": "true"}}))
}

/// A patch for an Application, which hydrates this folder into `out/FOLDER`.
pub fn hydrating(repository: &Repository, folder: &str) -> Value {
    json!({"spec": {"source": null, "sourceHydrator": {
        "drySource": {"repoURL": repository.url(), "targetRevision": "HEAD", "path": folder},
        "syncSource": {"targetBranch": BRANCH, "path": format!("out/{folder}")},
    }}})
}

fn operation(app: &Value) -> &Value {
    &app["status"]["sourceHydrator"]["currentOperation"]
}

/// Returns the hydrated commit.
#[track_caller]
pub fn wait_hydrated(case: &Case, dry: &str) -> String {
    let is_done = |app: &Value| operation(app)["phase"] == "Hydrated" && operation(app)["drySHA"] == dry;
    operation(&case.wait_app(&format!("the hydration of {dry}"), is_done)).str_at("/hydratedSHA").to_owned()
}

#[track_caller]
pub fn wait_failed(case: &Case, text: &str) -> Value {
    case.wait_app(&format!("a hydration that fails with {text:?}"), |app| {
        operation(app)["phase"] == "Failed" && operation(app).str_at("/message").contains(text)
    })
}

#[test]
fn the_applications_of_a_branch_share_one_commit_or_get_none() {
    let chart = Private::up().object(enabled()).settings(json!({"commit.author.name": "Bot"})).start();
    let (plain, repo) = (chart.sibling(), &chart.repo);
    let git = |arguments: &[&str]| repo.git(arguments).unwrap();
    let template = |value: &str| ("chart/templates/it.yaml", config_map("charted", value).to_string());
    let file = |value: &str| ("plain/it.yaml", config_map("plain", value).to_string());
    let description = ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}".to_owned());
    let first = chart.commit([description, template("{{ .Values.word }}"), file("one")]);
    let parameters = json!({"helm": {"parameters": [{"name": "word", "value": "inline"}]}});
    chart.create_app(hydrating(repo, "chart").with(json!({"spec": {"sourceHydrator": {"drySource": parameters}}})));
    plain.create_app(hydrating(repo, "plain"));
    for (case, name, value) in [(&chart, "charted", "inline"), (&plain, "plain", "one")] {
        wait_hydrated(case, &first);
        case.wait("ConfigMap", name, |object| object["data"]["value"] == value);
    }
    assert!(git(&["show", "env/test:out/chart/README.md"]).contains("--set word=inline"));
    assert!(!git(&["show", "env/test:out/plain/manifest.yaml"]).contains("tracking-id"));

    let before = git(&["rev-parse", BRANCH]);
    let broken = chart.commit([template("{{ fail `not today` }}"), file("two")]);
    announce(&chart, "github", "");
    wait_failed(&chart, "not today");
    chart.wait_condition("HydrationWarning", "not today");
    let blamed = wait_failed(&plain, &format!("{} has an error", chart.name));
    assert_eq!((operation(&blamed).str_at("/drySHA"), git(&["rev-parse", BRANCH])), (broken.as_str(), before.clone()));

    let mended = chart.commit([template("mended")]);
    announce(&chart, "github", "");
    let hydrated = wait_hydrated(&chart, &mended);
    assert_eq!(wait_hydrated(&plain, &mended), hydrated);
    let expected = format!("{hydrated} {before} Bot {}: Update the manifests", &mended[..7]);
    assert_eq!(git(&["log", "-1", "--format=%H %P %an %s", BRANCH]), expected);
    assert_eq!(yaml(&git(&["show", "env/test:hydrator.metadata"]))["drySha"], mended);
    plain.synced_at(&hydrated);
    assert_eq!(plain.value("plain"), "two");

    // A commit that changes no manifest moves only the note. A refresh through the API waits for that.
    let idle = chart.commit([("NOTES.md", "nothing to deploy")]);
    let refreshed = User::admin(&chart).get(&format!("/applications/{}?refresh=normal", chart.name));
    assert_eq!(["/drySHA", "/hydratedSHA"].map(|at| operation(&refreshed).str_at(at)), [&idle, &hydrated]);
    assert_eq!(yaml(&git(&["notes", "--ref=hydrator.metadata", "show", BRANCH])), json!({"drySha": idle}));
}

#[test]
fn a_staging_branch_is_not_synced_and_only_watched_paths_and_permitted_repositories_count() {
    let case = Private::up().object(enabled()).start();
    let (other, admin) = (case.sibling(), User::admin(&case));
    let refresh = || admin.get(&format!("/applications/{}?refresh=normal", case.name));
    let git = |arguments: &[&str]| other.repo.git(arguments).unwrap();
    let confined = case.project(json!({"sourceRepos": [case.repo.url()]}));
    let first = case.commit([("web/it.yaml", config_map("web", "one"))]);
    let staged = json!({"syncSource": {"repoURL": other.repo.url()}, "hydrateTo": {"targetBranch": "env/next"}});
    let app = hydrating(&case.repo, "web").with(confined).with(json!({"spec": {"sourceHydrator": staged}}));
    case.create_app(app.annotated("argocd.argoproj.io/manifest-generate-paths", "."));
    wait_failed(&case, "is not permitted in project");
    assert_eq!(other.repo.count(GitRequest::Contact), 0);

    case.project(json!({"sourceRepos": [case.repo.url(), other.repo.url()]}));
    let hydrated = wait_hydrated(&case, &first);
    assert_eq!(git(&["rev-parse", "env/next", "env/next^"]), format!("{hydrated}\n{}", git(&["rev-parse", BRANCH])));
    assert_eq!(git(&["ls-tree", BRANCH]), "");
    assert!(condition(&refresh(), "ComparisonError").is_some() && !case.exists("ConfigMap", "web"));
    git(&["branch", "--force", BRANCH, "env/next"]);
    refresh();
    case.synced_at(&hydrated);

    let elsewhere = case.commit([("other/it.yaml", config_map("other", "one"))]);
    let app = refresh();
    assert_eq!(app["status"]["sourceHydrator"]["lastComparedDryRevision"], elsewhere);
    assert_eq!(operation(&app)["drySHA"], first);
    let watched = case.commit([("web/it.yaml", config_map("web", "two"))]);
    assert_eq!(operation(&refresh())["drySHA"], watched);
    assert_eq!(git(&["rev-parse", "env/next^"]), hydrated);
}
