//! Follows an Application, and shows its waves: redrawn on a terminal, a line for each change in a pipe.

use std::{
    collections::HashMap,
    io::{IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::Value;
use swell_manifest::Object;

use super::APPS;
use crate::{
    connection::{Connection, Refusal},
    output::{cells, printable, table_lines, title},
};

/// More would scroll on a small terminal, and could not be drawn over.
const MAX_LINES: usize = 20;
const MAX_RECONNECTS: u32 = 30;

/// Calls `look` with each state until it returns true. Returns `None` if the Application goes first.
pub async fn follow(
    api: &Connection,
    name: &str,
    mut look: impl FnMut(&Value) -> Result<bool>,
) -> Result<Option<Value>> {
    let mut failures = 0;
    loop {
        // The stream is opened first, so that no change falls between the two.
        let opened = async {
            anyhow::Ok((
                api.get(&["stream", APPS]).with("name", name).stream().await?,
                api.get(&[APPS, name]).send().await?,
            ))
        };
        let error = match opened.await {
            Err(error) => error,
            Ok((mut events, mut app)) => loop {
                if look(&app)? {
                    return Ok(Some(app));
                }
                match events.next().await {
                    Ok(Some(event)) if event["type"] == "DELETED" => return Ok(None),
                    Ok(Some(event)) if event["application"].version_number() > app.version_number() => {
                        app = event["application"].clone();
                        failures = 0;
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => break anyhow::anyhow!("the gateway closed the stream"),
                    Err(error) => break error,
                }
            },
        };
        failures += 1;
        if failures > MAX_RECONNECTS || error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status < 500) {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub async fn until_gone(api: &Connection, name: &str) -> Result<()> {
    match follow(api, name, |_| Ok(false)).await {
        // Absent looks like forbidden.
        Err(error) if error.downcast_ref::<Refusal>().is_none_or(|refusal| refusal.status != 403) => Err(error),
        _ => Ok(()),
    }
}

pub async fn show_until(
    api: &Connection,
    name: &str,
    visible: bool,
    mut is_done: impl FnMut(&Value) -> Result<bool>,
) -> Result<Value> {
    let mut display = Display::default();
    let look = |app: &Value| {
        if visible {
            display.update(app);
        }
        is_done(app)
    };
    match follow(api, name, look).await? {
        Some(app) => Ok(app),
        None => bail!("application '{name}' was deleted"),
    }
}

#[derive(Debug, PartialEq)]
struct Row {
    /// The phase's place in a sync, and the wave.
    order: (usize, i64),
    object: String,
    state: String,
    message: String,
    is_settled: bool,
}

const PHASES: [&str; 4] = ["PreSync", "Sync", "PostSync", "SyncFail"];

fn rows(app: &Value) -> Vec<Row> {
    let key = |resource| cells(resource, ["/group", "/kind", "/namespace", "/name"]);
    let results = app.list_at("/status/operationState/syncResult/resources");
    let mut unmatched: HashMap<_, _> = results.iter().map(|result| (key(result), result)).collect();
    let mut pairs: Vec<_> = app
        .list_at("/status/resources")
        .iter()
        .map(|resource| (resource, unmatched.remove(&key(resource)).unwrap_or(&Value::Null)))
        .collect();
    pairs.extend(unmatched.into_values().map(|result| (&Value::Null, result)));
    let row = |(resource, result): (&Value, &Value)| {
        let [sync, health, reason] = cells(resource, ["/status", "/health/status", "/health/message"]);
        let [outcome, hook, task, message] = cells(result, ["/status", "/hookType", "/hookPhase", "/message"]);
        let state = match outcome.as_str() {
            _ if !hook.is_empty() => task,
            "" | "Synced" if !resource.is_null() => format!("{sync} {health}").trim().to_owned(),
            _ => outcome,
        };
        Row {
            order: (
                PHASES.iter().position(|phase| result["syncPhase"] == *phase).unwrap_or(1),
                resource.int_at("/syncWave").unwrap_or_default(),
            ),
            object: title(if resource.is_null() { result } else { resource }),
            is_settled: ["Synced", "Synced Healthy", "Succeeded", "Pruned"].contains(&state.as_str()),
            message: if reason.is_empty() || state == "SyncFailed" { message } else { reason },
            state,
        }
    };
    let mut rows: Vec<_> = pairs.into_iter().map(row).collect();
    rows.sort_by(|a, b| (a.order, &a.object).cmp(&(b.order, &b.object)));
    rows
}

impl Row {
    fn wave(&self) -> String {
        format!("{} wave {}", PHASES[self.order.0], self.order.1)
    }
}

/// A line for each wave, and below the first unfinished one, what it waits for.
fn waves(rows: &[Row]) -> Vec<String> {
    let (mut lines, mut is_first) = (Vec::new(), true);
    for wave in rows.chunk_by(|a, b| a.order == b.order) {
        let waiting: Vec<_> = wave.iter().filter(|row| !row.is_settled).collect();
        let mark = if waiting.is_empty() {
            '✓'
        } else if is_first {
            '▸'
        } else {
            '·'
        };
        lines.push(format!("{mark} {}  {}/{}", wave[0].wave(), wave.len() - waiting.len(), wave.len()));
        if !waiting.is_empty() && std::mem::take(&mut is_first) {
            let cells = waiting
                .iter()
                .take(8)
                .map(|row| ["".into(), row.object.clone(), row.state.clone(), row.message.clone()]);
            lines.extend(table_lines([""; 4], cells).into_iter().skip(1));
        }
    }
    let finished = lines.iter().take_while(|line| line.starts_with('✓')).count();
    lines.drain(..finished.min(lines.len().saturating_sub(MAX_LINES)));
    lines.truncate(MAX_LINES);
    lines
}

#[derive(Default)]
struct Display {
    lines_drawn: usize,
    printed: HashMap<String, String>,
}

impl Display {
    fn update(&mut self, app: &Value) {
        let (rows, mut out) = (rows(app), std::io::stdout());
        if !out.is_terminal() {
            for row in rows {
                let text = format!("{}  {}  {}  {}", row.wave(), row.object, row.state, row.message.replace('\n', " "));
                if self.printed.insert(row.object, text.clone()).as_ref() != Some(&text) {
                    say!("{:.0}  {}", jiff::Timestamp::now(), text.trim_end());
                }
            }
            return;
        }
        let lines = waves(&rows);
        // Up over the last drawing, clear it, and draw without wrapping, so that lines can be counted.
        let up = "\x1b[A".repeat(std::mem::replace(&mut self.lines_drawn, lines.len()));
        let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
        let _ = write!(out, "{up}\x1b[J\x1b[?7l{text}\x1b[?7h").and_then(|()| out.flush());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_wave_under_way_lists_its_objects() {
        let app = json!({"status": {
            "resources": [
                {"kind": "Service", "name": "web", "status": "OutOfSync", "syncWave": 2},
                {"kind": "Deployment", "name": "web", "status": "Synced", "syncWave": 1, "health": {"status": "Progressing", "message": "0 of 1"}},
                {"kind": "ConfigMap", "name": "settings", "status": "Synced", "syncWave": 1},
            ],
            "operationState": {"syncResult": {"resources": [{"kind": "Job", "name": "migrate", "hookType": "PreSync", "syncPhase": "PreSync", "hookPhase": "Succeeded"}]}},
        }});
        assert_eq!(
            waves(&rows(&app)),
            [
                "✓ PreSync wave 0  1/1",
                "▸ Sync wave 1  1/2",
                "  Deployment web  Synced Progressing  0 of 1",
                "· Sync wave 2  0/1"
            ]
        );
    }
}
