use regex::RegexSet;

use super::*;

const FILES: [(&str, &str); 6] = [
    (".github/ci/x.txt", ""),
    ("apps/Web_UI/config.yaml", "env: prod\ndb: {port: 5432, hosts: [a]}"),
    ("apps/api/config.yaml", "- env: dev\n- env: test"),
    ("apps/api/v2/config.yaml", ""),
    ("apps/old/x.txt", ""),
    ("bad/config.yaml", "a: [\n"),
];

fn hub(generators: &str, is_go: bool) -> Hub {
    let mut hub = Hub::new(&format!("goTemplate: {is_go}\ngenerators: {generators}"));
    let cluster = |name: &str, env: &str| Cluster {
        name: name.into(),
        server: format!("https://{env}.test"),
        labels: [("env".into(), env.into())].into(),
        ..Cluster::default()
    };
    hub.clusters = vec![cluster("EU_1", "prod"), cluster("lab", "dev")];
    hub.answer = Box::new(|question| {
        let Question::Git(git) = question else { return Err("the server is down".into()) };
        let (include, exclude) = (RegexSet::new(&git.include).unwrap(), RegexSet::new(&git.exclude).unwrap());
        let folders = FILES.iter().flat_map(|(path, _)| path.match_indices('/').map(|(end, _)| (&path[..end], "")));
        let all: BTreeMap<_, _> = if git.wants_files { FILES.into() } else { folders.collect() };
        let chosen = all.into_iter().filter(|(path, _)| include.is_match(path) && !exclude.is_match(path));
        Ok(Answer::Paths(chosen.map(|(path, content)| (path.into(), content.into())).collect()))
    });
    hub
}

/// What `text` renders to for each element, and the problems.
fn elements_of(hub: &Hub, text: &str) -> (Vec<String>, Vec<String>) {
    let set = Set::read(&hub.set, &hub.settings);
    let syntax = syntax::Syntax::of(&set.spec).unwrap();
    let mut evaluation = crate::generators::Evaluation {
        set: &set,
        syntax: &syntax,
        inputs: hub,
        gaps: Vec::new(),
        warnings: Vec::new(),
    };
    let elements = evaluation.evaluate("g", &set.spec.generators[0], None).unwrap();
    (
        elements.into_iter().map(|element| syntax.text(text, &element.into()).unwrap()).collect(),
        [evaluation.gaps, evaluation.warnings].concat(),
    )
}

#[track_caller]
fn check(generator: &str, text: &str, expected: &[&str]) {
    let (elements, problems) = elements_of(&hub(&format!("[{generator}]"), text.contains("{{.")), text);
    assert_eq!((elements, problems), (expected.iter().map(|text| text.to_string()).collect(), Vec::new()));
}

#[test]
fn lists() {
    check(
        "list: {elements: [{a: x, values: {b: z}}], elementsYaml: '[{a: 1000000}]'}",
        "{{ a }} {{values.b}}",
        &["x z", "1000000 {{values.b}}"],
    );
    check("list: {elements: [{a: {b: [1, 2]}, c: null}]}", "{{.a.b}} {{.c | default 3}}", &["[1 2] 3"]);
    let selector = "selector: {matchExpressions: [{key: a.b, operator: NotIn, values: ['1']}]}";
    check(&format!("{{list: {{elements: [{{a: {{b: 1}}}}, {{a: {{b: 2}}}}]}}, {selector}}}"), "{{.a.b}}", &["2"]);
}

#[test]
fn the_local_cluster_appears_only_without_a_selector() {
    check(
        "clusters: {}",
        "{{nameNormalized}} {{server}}",
        &["in-cluster https://kubernetes.default.svc", "eu-1 https://prod.test", "lab https://dev.test"],
    );
    let selected = "selector: {matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}";
    check(
        &format!("clusters: {{{selected}, values: {{v: '{{{{metadata.labels.env}}}}!'}}}}"),
        "{{name}} {{values.v}}",
        &["EU_1 prod!"],
    );
    check(
        &format!("clusters: {{{selected}}}"),
        r#"{{.metadata.labels.env}}[{{index .metadata.labels "x"}}]"#,
        &["prod[]"],
    );
    check(
        "clusters: {flatList: true, values: {v: '{{.name}}'}}",
        "{{.clusters | len}} {{(last .clusters).values.v}}",
        &["3 lab"],
    );
}

#[test]
fn a_cluster_secrets_last_applied_copy_is_no_parameter() {
    let secret = json!({"metadata": {"annotations": {swell_api::names::LAST_APPLIED: "token", "a": "b"}}});
    assert_eq!(Cluster::of_secret(&secret, |_| String::new()).annotations, [("a".into(), "b".into())].into());
}

#[test]
fn git_directories() {
    let git = "git: {repoURL: r, directories: [{path: 'apps/o[k-m]?', exclude: true}, {path: '*/*'}]";
    check(
        &format!("{git}}}"),
        "{{path}} {{path[0]}} {{path.basenameNormalized}}",
        &["apps/Web_UI apps web-ui", "apps/api apps api"],
    );
    check(
        &format!("{git}, pathParamPrefix: p}}"),
        "{{.p.path.path}} {{.p.path.segments}}",
        &["apps/Web_UI [apps Web_UI]", "apps/api [apps api]"],
    );
}

#[test]
fn git_files() {
    check(
        "git: {repoURL: r, files: [{path: 'apps/W*'}]}",
        "{{db.port}} {{db.hosts.0}} {{path}} {{path.filename}}",
        &["5432 a apps/Web_UI config.yaml"],
    );
    let (git, text) =
        ("git: {repoURL: r, files: [{path: 'apps/*/config.yaml'}]}", r#"{{.path.basename}}:{{get . "env"}}"#);
    check(git, text, &["Web_UI:prod", "api:dev", "api:test", "v2:"]);

    for (pattern, expected) in [("apps/*/config.{yaml,json}", 3), ("apps/**/config.yaml", 4), ("apps/api/**/*.yaml", 3)]
    {
        let mut hub = hub(&format!("[git: {{repoURL: r, files: [{{path: '{pattern}'}}]}}]"), true);
        hub.settings = settings("applicationsetcontroller.enable.new.git.file.globbing", "true");
        assert_eq!(elements_of(&hub, text).0.len(), expected, "{pattern}");
    }
}

#[test]
fn a_broken_file_is_named_and_spares_the_others() {
    let (elements, problems) = elements_of(&hub("[git: {repoURL: r, files: [{path: '*.yaml'}]}]", true), "x");
    assert_eq!(elements.len(), 4);
    assert!(problems[0].starts_with("g.git: bad/config.yaml: line "), "{problems:?}");
}

#[test]
fn the_second_generator_of_a_matrix_sees_the_first() {
    let matrix = "matrix: {generators: [git: {repoURL: r, files: [{path: 'apps/*/config.yaml'}, {path: '*/v2/*', exclude: true}]},
      clusters: {selector: {matchLabels: {env: '{{.env}}'}}, values: {both: '{{.path.basename}}@{{.name}}'}}]}";
    check(matrix, "{{.values.both}}", &["Web_UI@EU_1", "api@lab"]);
    let nested = "matrix: {generators: [list: {elements: [{k: a, l: [{x: 1}, {x: 2}]}]},
      matrix: {generators: [list: {elementsYaml: '{{.l | toJson}}'}, list: {elements: [{k: b, z: '{{.k}}{{.x}}'}]}]}]}";
    check(nested, "{{.k}} {{.z}}", &["a a1", "a a2"]);
}

#[test]
fn a_merge_overrides_matching_elements_and_drops_the_rest() {
    let merge = "merge: {mergeKeys: [k], generators: [list: {elements: [{k: a, values: {p: '1', q: '1'}}, {k: b, values: {p: '1', q: '1'}}]},
      list: {elements: [{k: b, values: {p: '2'}}, {k: c}]}]}";
    check(merge, "{{.k}}{{.values.p}}{{.values.q}}", &["a11", "b21"]);
    check(merge, "{{k}}{{values.p}}{{values.q}}", &["a11", "b21"]);
}

#[test]
fn a_merge_gives_nothing_while_an_override_is_broken() {
    let merge = "[merge: {mergeKeys: [name], generators: [list: {elements: [{name: a}]}, git: {repoURL: r, files: [{path: 'bad/*'}]}]}]";
    let generation = hub(merge, true).generate();
    assert!(generation.applications.is_empty() && !generation.is_complete);
}

#[test]
fn pull_requests_are_filtered_and_their_branches_spelled_out() {
    let filters = "[{branchMatch: '^deps/', titleMatch: '^Bump'}, {branchMatch: '^fix'}]";
    let mut hub = hub(&format!("[pullRequest: {{gitea: {{owner: o, repo: r, api: a}}, filters: {filters}}}]"), true);
    hub.answer = Box::new(|_| {
        let requests = [("deps/@types_node-2.0", "Bump"), ("deps/x", "Drop"), ("fix/café's", "")];
        let request = |(branch, title): (&str, &str)| PullRequest {
            branch: branch.into(),
            title: title.into(),
            ..Default::default()
        };
        Ok(Answer::PullRequests(requests.map(request).into()))
    });
    assert_eq!(elements_of(&hub, "{{.branch_slug}}").0, ["deps-attypes-node-2-0", "fix-cafes"]);
}

#[test]
fn a_generators_template_and_the_patch_are_laid_over_the_sets() {
    let hub = Hub::new(
        "generators: [list: {elements: [{name: a, auto: true}, {name: b, auto: false}], template: {metadata: {}, spec: {project: '', source: {path: own}}}}]
template: {metadata: {labels: {'{{.name}}': 'x: \"{{.auto}}'}}}
templatePatch: |
  {{- if .auto }}
  spec: {project: admin, destination: {name: null, server: s}, syncPolicy: {automated: {}}}
  {{- end }}",
    );
    let [a, b] = &hub.generate().manifests().collect::<Vec<_>>()[..] else { panic!() };
    let spec = "{project: default, source: {repoURL: 'https://git.test/r', path: own}, destination: {server: s}, syncPolicy: {automated: {}}}";
    assert_eq!(a["spec"], yaml(spec));
    assert_eq!(
        b["metadata"],
        yaml(
            "{name: b, namespace: argocd, labels: {b: 'x: \"false'}, finalizers: [resources-finalizer.argocd.argoproj.io]}"
        )
    );
    assert_eq!(b["spec"]["destination"], json!({"name": "in-cluster"}));
}

#[test]
fn mistakes_are_named_and_delete_nothing() {
    for (spec, expected) in [
        ("generators: [lists: {}]", "spec.generators[0]: lists is not a generator: did you mean list?"),
        ("generators: [{}]", "spec.generators[0] is empty"),
        ("generators: [list: {element: []}]", "spec.generators[0].list has no elements"),
        ("generators: [list: {elements: [web]}]", "element 1 must be a map"),
        ("generators: [git: {repoURL: r, directory: []}]", "either directories or files"),
        ("generators: [git: {repoURL: r, files: x}]", "spec.generators[0].git.files: invalid type"),
        ("generators: [clusters: {selector: {matchExpressions: [{key: a, operator: in}]}}]", "did you mean In?"),
        ("generators: [matrix: {generators: [clusters: {}]}]", "exactly two generators"),
        (
            "generators: [merge: {mergeKeys: [k], generators: [clusters: {}, list: {elements: [{k: a}, {k: a}]}]}]",
            r#"merge keys {"k":"a"}"#,
        ),
        (
            "{goTemplate: false, generators: [matrix: {generators: [list: {elements: [{name: a}]}, clusters: {}]}]}",
            "both generators give name",
        ),
        ("generators: [scmProvider: {awsCodeCommit: {}}]", "scmProvider.awsCodeCommit is not supported"),
        ("generators: [pullRequest: {bitbucket: {}}]", "pullRequest.bitbucket.owner is missing"),
        ("generators: [pullRequest: {bitbucketServer: {project: p, repo: r}}]", "bitbucketServer.api is missing"),
        ("generators: [scmProvider: {azureDevOps: {organization: o, teamProject: p}}]", "accessTokenRef is missing"),
        ("generators: [pullRequest: {azuredevops: {}, github: {}}]", "needs exactly one of github, gitlab"),
        ("generators: [scmProvider: {gitea: {owner: o}}]", "scmProvider.gitea.api is missing"),
        ("generators: [plugin: {configMapRef: {name: p}}]", "spec.generators[0].plugin: the server is down"),
        ("goTemplateOptions: [missingKey=error]", "did you mean missingkey=error?"),
        ("syncPolicy: {applicationsSync: create-updates}", "did you mean create-update?"),
        ("strategy: {type: rollingSync}", "did you mean RollingSync?"),
        ("generators: [list: {elements: [{name: Web}]}]", "\"Web\" is not a valid name"),
        (
            "generators: [list: {elements: [{nmae: a}]}]",
            "element 1 of spec.generators[0]: spec.template.metadata.name: line 1, column 3",
        ),
    ] {
        let generation = Hub::new(spec).generate();
        assert!(
            generation.errors().any(|error| error.contains(expected)) && !generation.is_complete,
            "{spec}: {generation:?}"
        );
    }
}

#[test]
fn what_has_no_effect_is_reported() {
    for (spec, expected) in [
        ("goTemplates: true", "spec.goTemplates is not a known field"),
        ("generators: [clusters: {flatlist: true}]", "spec.generators[0].clusters.flatlist is not"),
        (
            "{generators: [clusters: {}], template: {spec: {source: {revision: x}}}}",
            "spec.template.spec.source.revision is not",
        ),
        (
            "{generators: [clusters: {}], goTemplate: false}",
            "{{.name}} was left as written: set spec.goTemplate to true",
        ),
        ("generators: [pullRequest: {gitea: {owner: o, repo: r, api: a, topic: t}}]", "pullRequest.gitea.topic is not"),
        ("strategy: {rollingSync: {steps: [{}]}}", "spec.strategy has no effect"),
    ] {
        let warnings = Hub::new(spec).generate().warnings;
        assert!(warnings.iter().any(|warning| warning.contains(expected)), "{spec}: {warnings:?}");
    }
}

#[test]
fn a_tenants_set_asks_a_git_host_only_where_the_hosts_are_listed() {
    const LIST: &str = "applicationsetcontroller.allowed.scm.providers";
    for (hub_namespace, listed, api, is_asked) in [
        ("argocd", "", "https://any.test", true),
        ("argocd", "https://git.test/", "https://any.test", false),
        ("other", "", "https://any.test", false),
        ("other", "", "", false),
        ("other", "https://git.test/", "https://git.test", true),
        ("other", "https://git.test/", "https://git.test.any.test", false),
        ("other", "https://git.test/", "", true),
    ] {
        let mut hub = Hub::new(&format!("generators: [pullRequest: {{github: {{owner: o, repo: r, api: '{api}'}}}}]"));
        hub.settings = settings(LIST, listed);
        hub.settings.hub_namespace = Some(hub_namespace.into());
        let expected = if is_asked { "the server is down" } else { "scm provider not allowed" };
        let errors = hub.generate().generator_errors;
        assert!(errors[0].contains(expected), "{hub_namespace} {listed} {api}: {errors:?}");
    }
}
