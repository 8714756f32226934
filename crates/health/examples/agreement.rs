//! Measures how often the rules agree with labelled objects.
//!
//! `cargo run -p swell-health --example agreement -- CASES.jsonl [--misses]`, where each line is
//! `{"expected": "Healthy", "object": {...}}`.

use std::{env, error::Error, fs};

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
    Ok(())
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
