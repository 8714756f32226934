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
    // No row of the table helps another group, so without it every group is left out in turn.
    for (title, checks) in
        [("all rules", Checks::default()), ("each API group left out", Checks::default().without_table())]
    {
        let (mut agreed, mut falsely_healthy, mut no_opinion, mut no_opinion_unhealthy) = (0, 0, 0, 0);
        for (case, line) in cases.iter().zip(1..) {
            let health = checks.assess(&case.object);
            let status = health.as_ref().map(|health| health.status);
            if status == Some(case.expected) {
                agreed += 1;
                continue;
            }
            falsely_healthy += usize::from(status == Some(Status::Healthy));
            no_opinion += usize::from(status.is_none());
            no_opinion_unhealthy += usize::from(status.is_none() && case.expected != Status::Healthy);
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
            "{title}: of {} cases, {} agree, {} are falsely Healthy, {} get no opinion ({no_opinion_unhealthy} of those are not Healthy)",
            cases.len(),
            share(agreed),
            share(falsely_healthy),
            share(no_opinion),
        );
    }
    Ok(())
}
