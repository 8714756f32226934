//! A set's whole output is limited, above what real fleets need.

use super::*;

fn matrix(rows: usize, columns: usize, spec: &str) -> Hub {
    let list = |key: &str, count| json!({"list": {"elements": Vec::from_iter((0..count).map(|n| json!({key: format!("n{n}")})))}});
    let mut hub = Hub::new(spec);
    hub.set["spec"]["generators"] = json!([{"matrix": {"generators": [list("a", rows), list("b", columns)]}}]);
    hub.set["spec"]["template"]["metadata"]["name"] = "{{.a}}-{{.b}}".into();
    hub
}

#[track_caller]
fn assert_refused(hub: &Hub, limit: &str) {
    let generation = hub.generate();
    let errors: Vec<_> = generation.errors().collect();
    assert!(matches!(errors[..], [only] if only.contains(limit) && only.contains("split it")), "{errors:.200?}");
    assert!(generation.applications.is_empty() && !generation.is_complete);
}

#[test]
fn ten_thousand_applications_with_large_values_are_generated() {
    let hub = matrix(100, 100, r#"template: {spec: {source: {helm: {values: '{{repeat 10000 "x"}}'}}}}"#);
    let generation = hub.generate();
    assert_eq!(generation.errors().next(), None);
    assert_eq!(generation.applications.len(), 10_000);
}

#[test]
fn too_many_applications_are_refused() {
    assert_refused(&matrix(250, 250, "{}"), "the limit of 50000 Applications");
}

#[test]
fn too_many_bytes_are_refused_wherever_they_are_made() {
    const LIMIT: &str = "the limit of 256 MiB";
    const LARGE: &str = r#"{{repeat 8000000 "x"}}"#;
    assert_refused(&matrix(30, 30, &format!("template: {{metadata: {{annotations: {{a: '{LARGE}'}}}}}}")), LIMIT);

    let mut one_application = matrix(1, 1, "{}");
    one_application.set["spec"]["template"]["metadata"]["finalizers"] = vec![LARGE; 900].into();
    assert_refused(&one_application, LIMIT);

    let mut copies_of_plain_text = matrix(100, 100, "{}");
    copies_of_plain_text.set["spec"]["template"]["spec"]["source"]["path"] = "x".repeat(500_000).into();
    assert_refused(&copies_of_plain_text, LIMIT);

    for (side, text) in [(0, "x".repeat(500_000)), (1, LARGE.to_owned())] {
        let mut parameters = matrix(30, 1000, "{}");
        parameters.set["spec"]["generators"][0]["matrix"]["generators"][side]["list"]["elements"][0]["c"] = text.into();
        parameters.set["spec"]["generators"][0]["matrix"]["generators"][side]["list"]["elements"][1]["c"] =
            LARGE.into();
        assert_refused(&parameters, LIMIT);
    }
}
