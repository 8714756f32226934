use swell_api::ProjectRole;

use super::*;

fn compile(settings: &[(&str, &str)], project: &ProjectSpec) -> (Rbac, Vec<String>) {
    Rbac::compile(&settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(), [("a", project)])
}

/// Each case is `user+group+group resource action object`.
#[track_caller]
fn check(rbac: &Rbac, cases: &[(&str, bool)]) {
    for (case, expected) in cases {
        let [who, resource, action, object] = case.split(' ').collect::<Vec<_>>()[..] else { panic!("{case}") };
        let mut names = who.split('+').map(String::from);
        let subject = Subject { name: names.next().unwrap(), groups: names.collect() };
        assert_eq!(rbac.allows(&subject, Permission { resource, action, object }), *expected, "{case}");
    }
}

#[test]
fn a_deny_wins_only_within_one_subject() {
    let policy = r#"
        # Developers
        p, role:dev, applications, *, a/*, allow
        p, role:dev, applications, delete, a/prod-*, deny
        p, role:dev, applications, action/apps/Deployment/*, b/**, allow
        g, ann, role:dev
        g, "cn=ops,dc=example", role:admin
        p, unbound, applications, get, */*, allow
        p, admin, clusters, delete, *, deny
        g, role:dev, role:loop
        g, role:loop, role:dev"#;
    let (rbac, problems) =
        compile(&[("policy.csv", policy), ("policy.more.csv", "g, bob, role:readonly")], &Default::default());
    assert_eq!(problems, [""; 0]);
    check(
        &rbac,
        &[
            ("ann applications sync a/web", true),
            ("ann applications sync a/team/web", true),
            ("ann applications sync ab/web", false),
            ("ann applications delete a/prod-web", false),
            ("ann+cn=ops,dc=example applications delete a/prod-web", true),
            ("ann applications action/apps/Deployment/restart b/web", true),
            ("ann logs get a/web", false),
            ("eve+unbound applications get a/web", false),
            ("bob logs get a/web", true),
            ("bob exec create a/web", false),
            ("admin clusters delete x", false),
            ("admin clusters create x", true),
        ],
    );
}

#[test]
fn the_default_role_cannot_be_denied() {
    let settings =
        [("policy.default", "role:readonly"), ("policy.csv", "p, eve, *, *, *, deny"), ("scopes", "[groups, email]")];
    let (rbac, _) = compile(&settings, &Default::default());
    check(&rbac, &[("eve applications get a/web", true), ("eve applications sync a/web", false)]);
    assert_eq!(rbac.scopes, ["groups", "email"]);
}

#[test]
fn a_project_grants_nothing_outside_itself() {
    let policies = vec!["p, proj:a:ci, *, *, *, allow".into(), "g, eve, role:admin".into()];
    let role = ProjectRole { name: "ci".into(), policies, groups: vec!["team".into()], ..Default::default() };
    let project = ProjectSpec { roles: vec![role], ..Default::default() };
    check(
        &compile(&[], &project).0,
        &[
            ("proj:a:ci applications sync a/web", true),
            ("ann+team applications sync a/web", true),
            ("ann+team projects get a", true),
            ("proj:a:ci applications get b/web", false),
            ("proj:a:ci accounts update a/x", false),
            ("eve applications get b/web", false),
        ],
    );
    assert!(check_roles("a", &project).unwrap_err().to_string().contains("a/OBJECT"));
}

#[test]
fn an_unreadable_line_voids_the_policy_and_is_named() {
    let (rbac, problems) =
        compile(&[("policy.csv", "g, ann, role:admin\np, ann, clusters, delete, *, denied")], &Default::default());
    assert!(problems[0].starts_with("argocd-rbac-cm policy.csv, line 2: expected"), "{problems:?}");
    check(&rbac, &[("ann clusters delete x", false), ("admin clusters delete x", true)]);

    let (_, problems) = compile(&[("policy.csv", "p, ann, aplications, get, *, allow")], &Default::default());
    assert!(problems[0].ends_with("did you mean applications?"), "{problems:?}");
}

#[test]
fn patterns_can_be_regular_expressions() {
    let settings =
        [("policy.matchMode", "regex"), ("policy.csv", "p, ann, applications, get|sync, ^a/web-[0-9]+$, allow")];
    check(
        &compile(&settings, &Default::default()).0,
        &[
            ("ann applications sync a/web-12", true),
            ("ann applications sync a/web-x", false),
            ("admin applications sync a/web-x", true),
        ],
    );
}
