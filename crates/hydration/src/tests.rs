use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;

use crate::*;

fn app(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "argocd", "uid": name},
        "spec": {"destination": {"namespace": "shop"}, "sourceHydrator": {
            "drySource": {"repoURL": "https://git.test/dry.git", "path": "apps/shop"},
            "syncSource": {"targetBranch": "env/test", "path": format!("out/{name}")},
        }},
    })
}

fn member(app: &Value) -> Member {
    Member::read(app).unwrap()
}

fn after(mut app: Value, step: Step) -> Value {
    let before = member(&app);
    record(&mut app, &before, &step, Timestamp::UNIX_EPOCH.into(), Timestamp::UNIX_EPOCH);
    app
}

fn hydrated(dry: &str) -> Value {
    after(app("web"), Step::Hydrated { dry: dry.into(), hydrated: "h1".into() })
}

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

fn folder(app: &Value, manifests: Vec<Value>) -> Folder {
    Folder { member: member(app), manifests, source_type: "Directory".into(), is_unstable: false, damage: None }
}

fn dry(message: &str) -> Metadata {
    let url = "https://me:hunter2@git.test/dry.git";
    Metadata::new(url, "0123456789", "Ann <ann@a.test>", Some(Timestamp::UNIX_EPOCH), message)
}

fn commit(
    folders: &[Folder],
    existing: &[(&str, &str)],
    settings: &[(&str, &str)],
) -> Result<Option<Commit>, CommitError> {
    let existing = existing.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect();
    let settings = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    plan(folders, &existing, &dry("Bump\n\nArgocd-reference-commit-author: Bo <bo@b.test>"), &Style::read(&settings))
}

const ON_BRANCH: (&str, &str) =
    ("out/web/manifest.yaml", "{kind: ConfigMap, apiVersion: v1, data: {value: one}, metadata: {name: a}}");

#[test]
fn a_new_commit_a_new_spec_a_hard_request_or_an_unfinished_hydration_calls_for_one() {
    assert_eq!(member(&app("web")).need("c1"), Need::Hydration);
    assert_eq!(member(&hydrated("c1")).need("c1"), Need::Nothing);
    assert_eq!(member(&hydrated("c1")).need("c2"), Need::Hydration);
    for (kind, need) in [("normal", Need::Nothing), ("hard", Need::Hydration)] {
        let mut asked = hydrated("c1");
        asked.set_annotation(names::HYDRATE, kind);
        assert_eq!(member(&asked).need("c1"), need, "{kind}");
    }
    let mut moved = hydrated("c1");
    moved["spec"]["sourceHydrator"]["hydrateTo"] = json!({"targetBranch": "env/next"});
    assert_eq!(member(&moved).need("c1"), Need::Hydration);
    assert_ne!(member(&moved).key(), member(&app("web")).key());
    for step in [Step::Begun { dry: "c2".into() }, Step::Failed { dry: "c2".into(), message: "no".into() }] {
        let unfinished = member(&after(hydrated("c1"), step));
        assert_eq!(unfinished.need("c2"), Need::Hydration);
        assert!(unfinished.was_hydrated_from("c1"));
    }
}

#[test]
fn watched_paths_are_relative_to_the_dry_source() {
    let mut app = hydrated("c1");
    app.set_annotation(names::MANIFEST_GENERATE_PATHS, ".; ../base ;/shared/*.yaml;");
    let Need::IfChanged { paths, since } = member(&app).need("c2") else { panic!("it hydrates whatever changed") };
    assert_eq!(
        (since.as_str(), &paths.prefixes),
        ("c1", &["apps/shop", "apps/base", "shared/"].map(String::from).into())
    );
    let patterns = regex::RegexSet::new(&paths.patterns).unwrap();
    let files = ["apps/shop/a/b.yaml", "apps/base/c", "shared/d.yaml", "apps/shop2/a", "shared/e/f.yaml", "README.md"];
    assert_eq!(files.map(|file| patterns.is_match(file)), [true, true, true, false, false, false]);

    let compared = member(&after(app, Step::Compared { dry: "c2".into() }));
    assert_eq!(compared.need("c2"), Need::Nothing);
    assert!(compared.was_hydrated_from("c1") && compared.takes_part("c2"));
}

#[test]
fn a_request_is_answered_at_the_end_unless_another_has_come() {
    let mut asked = app("web");
    asked.set_annotation(names::HYDRATE, "normal");
    let (first, done) = (member(&asked), Step::Hydrated { dry: "c1".into(), hydrated: "h1".into() });
    assert!(member(&after(asked.clone(), Step::Begun { dry: "c1".into() })).request.is_some());
    let answered = after(asked.clone(), done.clone());
    assert_eq!([names::HYDRATE, names::REFRESH].map(|name| answered.annotation(name)), [None, Some("normal")]);

    asked.set_annotation(names::HYDRATE_TIMESTAMP, "later");
    record(&mut asked, &first, &done, Timestamp::UNIX_EPOCH.into(), Timestamp::UNIX_EPOCH);
    assert!(member(&asked).request.is_some() && member(&asked).was_hydrated_from("c1"));
}

#[test]
fn members_that_share_a_folder_fail_and_only_one_project_has_its_own_credentials() {
    let mut twin = app("twin");
    twin["spec"]["sourceHydrator"]["syncSource"]["path"] = "./out/web/".into();
    twin["spec"]["project"] = "other".into();
    let group = [app("api"), app("web"), twin].map(|app| member(&app));
    let errors = shared_folders(&group);
    assert_eq!(Vec::from_iter(errors.keys()), ["twin", "web"]);
    assert_eq!(blame(&group, &errors), "cannot hydrate because application argocd/twin and 1 more have errors");
    assert_eq!((shared_project(&group[..2]), shared_project(&group)), ("default", ""));
}

#[test]
fn valid_trailers_become_a_reference_and_all_other_lines_stay() {
    let lines = [
        "Bump\n\nBecause.",
        "Argocd-reference-commit-sha: abcde",
        "Argocd-reference-commit-sha: NOT-HEX",
        "Argocd-reference-commit-body: \"a\\nb\"",
        "Argocd-reference-commit-date: 2025-06-09T13:50:18-04:00",
        "Argocd-reference-commit-author: nobody",
        "Argocd-reference-commit-repourl: https://git.test/code",
    ];
    let expected = json!({
        "repoURL": "https://git.test/dry.git", "drySha": "0123456789", "author": "Ann <ann@a.test>",
        "date": "1970-01-01T00:00:00Z", "subject": "Bump", "body": format!("Because.\n{}\n{}\n", lines[2], lines[5]),
        "references": [{"commit": {
            "sha": "abcde", "body": "a\nb", "date": "2025-06-09T13:50:18-04:00", "repoUrl": "https://git.test/code",
        }}],
    });
    assert_eq!(json!(dry(&lines.join("\n"))), expected);
}

#[test]
fn only_folders_whose_objects_differ_are_written() {
    let same = folder(&app("web"), vec![config_map("a", "one")]);
    assert_eq!(commit(std::slice::from_ref(&same), &[ON_BRANCH], &[]), Ok(None));

    let folders = [same, folder(&app("api"), vec![config_map("a", "one"), config_map("b", "two")])];
    let made = commit(&folders, &[ON_BRANCH, (".gitattributes", "*.png binary")], &[]).unwrap().unwrap();
    let paths = [
        ".gitattributes",
        "hydrator.metadata",
        "out/api/README.md",
        "out/api/hydrator.metadata",
        "out/api/manifest.yaml",
    ];
    assert_eq!(Vec::from_iter(made.files.keys()), paths);
    assert_eq!(made.message, "0123456: Bump\n\nCo-authored-by: Bo <bo@b.test>\nCo-authored-by: Ann <ann@a.test>\n");
    assert!(made.files[".gitattributes"].starts_with("*.png binary\n**/README.md "));
    assert_eq!(made.files["out/api/manifest.yaml"].matches("kind: ConfigMap").count(), 2);
    assert!(made.files.values().all(|text| !text.contains("hunter2")));
}

#[test]
fn a_render_that_would_lose_or_rotate_something_is_not_committed() {
    let damage = Some("the file a.yaml is not valid YAML".to_owned());
    let damaged = |manifests| Folder { damage: damage.clone(), ..folder(&app("web"), manifests) };
    let error = commit(&[damaged(vec![config_map("b", "one")])], &[ON_BRANCH], &[]).unwrap_err();
    assert!(error.culprit() == Some("web") && error.to_string().starts_with("ConfigMap a would leave"), "{error}");
    assert!(commit(&[damaged(vec![config_map("a", "two")])], &[ON_BRANCH], &[]).unwrap().is_some());

    let random = |dry| [Folder { is_unstable: true, ..folder(&hydrated(dry), vec![config_map("a", "random")]) }];
    assert_eq!(commit(&random("0123456789"), &[ON_BRANCH], &[]), Ok(None));
    assert!(commit(&random("older"), &[ON_BRANCH], &[]).unwrap().is_some());

    let in_the_way = commit(&[folder(&app("web"), Vec::new())], &[("out", "text")], &[]);
    assert_eq!(in_the_way, Err(CommitError::NotAFolder { uid: "web".into(), path: "out".into() }));
}

#[test]
fn templates_see_the_metadata_and_the_commands() {
    let mut chart = app("web");
    chart["spec"]["sourceHydrator"]["drySource"]["helm"] = json!({"parameters": [{"name": "a", "value": "it's; ok"}]});
    let folders = [Folder { source_type: "Helm".into(), ..folder(&chart, Vec::new()) }];
    let (message, readme) = ("sourceHydrator.commitMessageTemplate", "sourceHydrator.readmeMessageTemplate");
    let settings = [
        (message, "{{ .metadata.drySha | trunc 3 }} {{ .metadata.subject }}  \n\n\n\nend"),
        (readme, "{{ range .Commands }}{{ . }}{{ end }}|{{ range .References }}{{ .Commit.Author }}{{ end }}"),
    ];
    let made = commit(&folders, &[], &settings).unwrap().unwrap();
    assert_eq!(made.message, "012 Bump\n\nend\n");
    let expected =
        r"helm template . --name-template web --namespace shop --set 'a=it'\''s; ok' --include-crds|Bo <bo@b.test>";
    assert_eq!(made.files["out/web/README.md"], expected);

    assert!(commit(&folders, &[], &[(readme, "{{ nonsense }}")]).unwrap_err().to_string().starts_with(readme));
    assert_eq!(commit(&folders, &[], &[(message, "{{ `` }}")]), Err(CommitError::EmptyMessage));
    let style = Style::read(&BTreeMap::from([("commit.author.name".into(), "Bot <x>\nfrom y".into())]));
    assert_eq!((style.author.name.as_str(), style.author.email.as_str()), ("Bot xfrom y", "argo-cd@example.com"));
}
