use serde_json::json;
use swell_testbed::Chart;

use crate::{Constraint, Version};

#[test]
fn ranges_match_what_they_match_in_helm() {
    let versions = "0.0.0 0.0.1 0.0.2 0.1.0 0.1.5 0.2.0 1.0.0-rc.1 1.0.0 1.1.9 1.2 1.2.0-0 v1.2.3 1.2.3-alpha \
        1.2.3-rc.2 1.2.3-rc.10 1.2.3+build.5 1.2.4 1.2.4-beta 1.3.0 1.10.0 2.0.0-rc.1 2 2.5.1 2024.01.05";
    let versions: Vec<_> = versions.split(' ').collect();
    let patterns =
        "* x 0 0.x 0.0 0.0.x 0.0.0 0.0.1 0.1 0.1.5 1 1.x.x 1.2 v1.2.X 1.2.3 1.2.3-rc.2 1.2.x-0 1.*-0 *-0 1.2.3+b";
    let operators = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^", ">= "];
    let simple =
        operators.iter().flat_map(|operator| patterns.split(' ').map(move |pattern| format!("{operator}{pattern}")));
    // Helm's answers for these two make no sense: `^*` is 0.0.0 alone, and `<=*` is 0.0.x.
    let mut ranges: Vec<_> = simple
        .filter(|range| !["^*", "^x", "<=*", "<=x", "=<*", "=<x"].iter().any(|odd| range.starts_with(odd)))
        .collect();
    let compound = [
        ">=1.0.0 <2.0.0",
        ">= 1.2, < 2, != 1.2.4",
        "1.1 - 1.2",
        "0.1.5 - 2",
        "^0.1 || ~1.2 || >=2.0.0-0",
        ">1.0.0-0 <1.3",
    ];
    ranges.extend(compound.map(String::from));

    let template = "answers: |\n{{- range $range := .Values.ranges }}\n  \
        {{ range $.Values.versions }}{{ semverCompare $range . | ternary \"y\" \"n\" }}{{ end }}\n{{- end }}";
    let values = json!({ "ranges": ranges, "versions": versions }).to_string();
    let chart = Chart::package("ranges", "1.0.0", &[("values.yaml", &values), ("templates/a.yaml", template)]).unwrap();
    let output = swell_tools::output(chart.helm().unwrap().arg("template").arg(chart.path())).unwrap();
    let answers: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(answers.len(), ranges.len());

    let mut differences = Vec::new();
    for (range, answers) in ranges.iter().zip(answers) {
        assert_eq!(answers.len(), versions.len());
        for (version, answer) in versions.iter().zip(answers.chars()) {
            if Constraint::parse(range).unwrap().matches(&Version::parse(version).unwrap()) != (answer == 'y') {
                differences.push(format!("{version} in {range}: Helm says {answer}"));
            }
        }
    }
    assert_eq!(differences, [""; 0]);
}

#[test]
fn only_what_is_no_plain_version_or_name_is_a_range() {
    for revision in [
        "1.2.3",
        "v1.2",
        "1",
        "1.2.3-rc.1",
        "main",
        "",
        "HEAD",
        "release-1.x",
        "1.2.3.4",
        "abc1234",
        ">=",
        "1 ||",
        "xx",
    ] {
        assert!(Constraint::range(revision).is_none(), "{revision}");
    }
    for revision in ["1.2.x", "*", "v1.*", "=1.2.3", "1 - 2", "1 || 2"] {
        assert!(Constraint::range(revision).is_some(), "{revision}");
    }
}

#[test]
fn the_highest_match_keeps_its_spelling() {
    let tags = ["latest", "v1.9.0", "v1.10.0", "1.10.0", "v1.11.0-rc.1", "v2.0.0"];
    let highest = |range| Constraint::parse(range).unwrap().highest(tags);
    assert_eq!(
        ["1.x", "^1.0.0-0", "*", "3"].map(highest),
        [Some("v1.10.0"), Some("v1.11.0-rc.1"), Some("v2.0.0"), None]
    );
}
