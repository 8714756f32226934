//! Turns successive states of an Application into lines about what changed.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use swell_manifest::Object;

/// Remembers the last state of an Application, so as to print only what has changed.
#[derive(Default)]
pub struct Commentary {
    revision: String,
    /// By wave, kind and name.
    objects: BTreeMap<(i64, String, String), String>,
    problems: Vec<String>,
    is_settled: bool,
}

impl Commentary {
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn news(&mut self, application: &Value, elapsed: Duration) -> Vec<String> {
        let status = &application["status"];
        let mut lines = Vec::new();
        let mut note = |text: String| lines.push(format!("{:5.1} s  {text}", elapsed.as_secs_f32()));

        let revision = format!("{:.7}", status.str_at("/sync/revision"));
        let is_new = !revision.is_empty() && revision != self.revision;
        if is_new {
            note(format!("commit {revision}"));
            self.revision = revision;
            self.is_settled = false;
        }

        let objects: BTreeMap<_, _> = status.list_at("/resources").iter().filter_map(state_of).collect();
        for (key @ (wave, kind, name), state) in &objects {
            // On the first sync everything is missing, which is no news.
            let is_awaited = state == "OutOfSync" && !self.objects.contains_key(key);
            if !is_awaited && self.objects.get(key) != Some(state) {
                note(format!("  wave {wave:<3} {kind:<12} {name:<9} {state}"));
                self.objects.insert(key.clone(), state.clone());
            }
        }
        for ((wave, kind, name), _) in
            self.objects.extract_if(.., |key, _| !objects.is_empty() && !objects.contains_key(key))
        {
            note(format!("  wave {wave:<3} {kind:<12} {name:<9} gone"));
        }

        let problems = problems_of(status);
        problems.iter().filter(|problem| !self.problems.contains(problem)).cloned().for_each(&mut note);
        self.problems = problems;

        let is_settled = status["sync"]["status"] == "Synced"
            && status["health"]["status"] == "Healthy"
            && status["operationState"]["phase"] != "Running";
        if is_settled && !self.is_settled {
            note(format!("commit {} is Synced and Healthy", self.revision));
        }
        self.is_settled = is_settled;
        if is_new {
            lines.insert(0, String::new());
        }
        lines
    }
}

fn state_of(resource: &Value) -> Option<((i64, String, String), String)> {
    let state = match (resource["status"].as_str()?, resource["health"]["status"].as_str()) {
        ("Synced", Some(health)) => health,
        (sync, _) => sync,
    };
    let wave = resource.int_at("/syncWave").unwrap_or(0);
    Some(((wave, resource.str_at("/kind").into(), resource.str_at("/name").into()), state.into()))
}

fn problems_of(status: &Value) -> Vec<String> {
    let describe = |problem: &Value, label| format!("{}: {}", problem.str_at(label), problem.str_at("/message"));
    let conditions = status.list_at("/conditions").iter().map(|condition| describe(condition, "/type"));
    let operation = &status["operationState"];
    let has_failed = operation["phase"] == "Failed" || operation["phase"] == "Error";
    conditions.chain(has_failed.then(|| describe(operation, "/phase"))).collect()
}
