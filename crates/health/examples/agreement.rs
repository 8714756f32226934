//! Measures how often the rules agree with labelled objects.
//!
//! `cargo run -p swell-health --example agreement -- CASES.jsonl [--misses]`, where each line is
//! `{"expected": "Healthy", "object": {...}}`.

use std::{
    collections::{HashMap, HashSet},
    env,
    error::Error,
    fs,
};

use serde::Deserialize;
use serde_json::Value;
use swell_health::{Checks, Status};
use swell_manifest::Object;

#[derive(Deserialize)]
struct Case {
    expected: Status,
    object: Value,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: agreement CASES.jsonl [--misses]")?;
    let text = fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
    let cases: Vec<Case> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let all: Vec<_> = cases.iter().zip(1..).collect();
    report("all rules", &Checks::default(), &all);
    // No row of the table helps another group, so without it every group is left out in turn.
    let unaided = Checks::default().without_table();
    report("each API group left out", &unaided, &all);
    let has_status = |case: &Case| case.object["status"].as_object().is_some_and(|status| !status.is_empty());
    let reporting: Vec<_> = all.into_iter().filter(|(case, _)| has_status(case)).collect();
    report("the same, for objects that have a status", &unaided, &reporting);
    let disguised = without_own_words(&cases);
    report(
        "each group left out, with the words that only it uses",
        &unaided,
        &disguised.iter().zip(1..).collect::<Vec<_>>(),
    );
    Ok(())
}

/// Garbles each word, in a status's names and texts and in a kind, that only one API group uses. The conventions could
/// not have learnt it from the others.
fn without_own_words(cases: &[Case]) -> Vec<Case> {
    let mut groups = HashMap::<String, HashSet<&str>>::new();
    for Case { object, .. } in cases {
        for word in pieces(&format!("{} {}", object["kind"], object["status"])) {
            groups.entry(word.to_lowercase()).or_default().insert(object.group());
        }
    }
    let disguise = |text: &str| {
        let garble = |word: &str| {
            let is_shared = groups.get(&word.to_lowercase()).is_none_or(|groups| groups.len() > 1);
            if is_shared || !word.starts_with(|first: char| first.is_ascii_alphabetic()) {
                return word.to_owned();
            }
            // The ending is grammar, which all groups share.
            let ending = ["ing", "ed"].into_iter().find(|ending| word.ends_with(ending)).unwrap_or_default();
            let stem = &word[..word.len() - ending.len()];
            stem.chars()
                .map(|letter| if letter.is_ascii_uppercase() { 'X' } else { 'x' })
                .chain(ending.chars())
                .collect()
        };
        pieces(text).into_iter().map(garble).collect::<String>()
    };
    let case = |Case { expected, object }: &Case| {
        let mut object = object.clone();
        // Kubernetes' own kinds have rules of their own.
        if object.group() != "apiextensions.k8s.io" {
            for field in ["kind", "status"] {
                object[field] = rewrite(&object[field], &disguise);
            }
        }
        Case { expected: *expected, object }
    };
    cases.iter().map(case).collect()
}

/// Cuts a text into its words, also those of `CamelCase`, and the characters between them.
fn pieces(text: &str) -> Vec<&str> {
    let characters: Vec<_> = text.char_indices().collect();
    let starts_piece = |index: &usize| {
        let (before, own) = (characters[index - 1].1, characters[*index].1);
        let is_before_lower = characters.get(index + 1).is_some_and(|(_, next)| next.is_ascii_lowercase());
        !before.is_ascii_alphabetic()
            || !own.is_ascii_alphabetic()
            || (own.is_ascii_uppercase() && (before.is_ascii_lowercase() || is_before_lower))
    };
    let inner = (1..characters.len()).filter(starts_piece).map(|index| characters[index].0);
    let cuts: Vec<_> = [0].into_iter().chain(inner).chain([text.len()]).collect();
    cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).collect()
}

fn rewrite(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| rewrite(item, change)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (change(name), rewrite(field, change))).collect(),
        other => other.clone(),
    }
}

fn report(title: &str, checks: &Checks, cases: &[(&Case, usize)]) {
    let (mut agreed, mut falsely_healthy, mut let_through) = (0, 0, 0);
    for (case, line) in cases {
        let health = checks.assess(&case.object);
        match health.as_ref().map(|health| health.status) {
            Some(status) if status == case.expected => {
                agreed += 1;
                continue;
            }
            Some(Status::Healthy) => falsely_healthy += 1,
            // No opinion opens a wave as well.
            None if case.expected != Status::Healthy => let_through += 1,
            _ => {}
        }
        if env::args().any(|argument| argument == "--misses") {
            println!(
                "  line {line}: {} {}: expected {}, got {health:?}",
                case.object.group(),
                case.object.kind(),
                case.expected
            );
        }
    }
    let share = |count: usize| format!("{count} ({:.1}%)", 100.0 * count as f64 / cases.len() as f64);
    println!(
        "{title}: of {} cases, {} agree, {} are falsely Healthy, {} are not Healthy but get no opinion",
        cases.len(),
        share(agreed),
        share(falsely_healthy),
        share(let_through),
    );
}
