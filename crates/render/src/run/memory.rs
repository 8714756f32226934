//! Keeps all the tools of one process within one budget of memory.
//!
//! Nobody knows beforehand what a tool will need, so tools start freely and are watched. When they pass the budget
//! together, the largest tool of the project that uses most is stopped. It gets a second try, in which others make way
//! for it, so only a tool that is too large by itself fails. Second tries run one at a time.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use swell_util::WeakMap;
use tokio::process::Command;

use super::usage;
use crate::{
    Error, Result,
    process::{self, Limits, Output},
};

/// A tool can take about 25 MiB in this time.
const CHECK_PERIOD: Duration = Duration::from_millis(25);
/// By default there is this much for ordinary tools, beside one that is at its limit.
const ROOM_PER_CPU: usize = 256 << 20;

/// A memory budget runs tools, and stops those that take too much. It is enforced on Linux.
pub struct MemoryBudget {
    total: usize,
    per_tool: usize,
    running: Mutex<HashMap<u64, Running>>,
    next_id: AtomicU64,
    /// A second try queues within its project first, so that projects take turns.
    second_tries_by_project: WeakMap<String, tokio::sync::Mutex<()>>,
    second_try: tokio::sync::Mutex<()>,
}

struct Running {
    project: String,
    bytes: usize,
    is_second_try: bool,
}

/// Removes a tool from the running ones, however its run ends.
struct Registration<'a>(&'a MemoryBudget, u64);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.running.lock().remove(&self.1);
    }
}

impl MemoryBudget {
    /// Without a `total`, a third of the container's or the machine's memory is left for the process itself.
    pub fn new(total: Option<usize>, per_tool: usize) -> Self {
        let total = total.unwrap_or_else(|| {
            let wanted = per_tool + ROOM_PER_CPU * std::thread::available_parallelism().map_or(2, usize::from).max(2);
            usage::memory_limit().map_or(wanted, |limit| wanted.min(limit / 3 * 2))
        });
        Self {
            total,
            // The rest lets ordinary tools run beside a runaway.
            per_tool: per_tool.min(total - total / 5),
            running: Mutex::default(),
            next_id: AtomicU64::default(),
            second_tries_by_project: WeakMap::default(),
            second_try: tokio::sync::Mutex::default(),
        }
    }

    /// As [`process::run`].
    pub async fn run(
        &self,
        project: &str,
        name: &str,
        command: &mut Command,
        input: &[u8],
        limits: Limits,
    ) -> Result<Output> {
        let mut turn = None;
        loop {
            let Registration(_, id) = &self.register(project, turn.is_some());
            let ended = process::run_until(name, command, input, limits, |pid| self.watch(*id, name, pid)).await;
            if ended.is_ok() || self.running.lock().contains_key(id) {
                return ended;
            }
            tracing::info!(tool = name, "the tools are over their memory budget, so this one waits for a second try");
            let own = self.second_tries_by_project.get_or_insert_with(project, Default::default).lock_owned().await;
            turn = Some((own, self.second_try.lock().await));
        }
    }

    fn register(&self, project: &str, is_second_try: bool) -> Registration<'_> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.running.lock().insert(id, Running { project: project.to_owned(), bytes: 0, is_second_try });
        Registration(self, id)
    }

    /// Returns when the tool must be stopped. One that is only to make way is no longer among the running ones by then.
    async fn watch(&self, id: u64, name: &str, pid: u32) -> Error {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            let bytes = usage::of_process_tree(pid);
            if bytes > self.per_tool {
                return Error::input(format!(
                    "{name} was stopped at the limit of {} MiB of memory: make it need less, or raise \
                     --render-memory-limit and --render-memory-budget",
                    self.per_tool >> 20
                ));
            }
            let mut running = self.running.lock();
            if let Some(own) = running.get_mut(&id) {
                own.bytes = bytes;
            }
            while let Some(largest) = next_to_make_way(&running, self.total) {
                running.remove(&largest);
            }
            if !running.contains_key(&id) {
                return Error::transient(format!("{name} was stopped to make way for other tools"));
            }
        }
    }
}

fn next_to_make_way(running: &HashMap<u64, Running>, total: usize) -> Option<u64> {
    if running.values().map(|tool| tool.bytes).sum::<usize>() <= total {
        return None;
    }
    let first_tries = || running.iter().filter(|(_, tool)| !tool.is_second_try);
    let used_by = |project: &str| -> usize {
        first_tries().filter(|(_, tool)| tool.project == project).map(|(_, tool)| tool.bytes).sum()
    };
    first_tries().max_by_key(|(_, tool)| (used_by(&tool.project), tool.bytes)).map(|(id, _)| *id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_first_try_of_the_heaviest_project_makes_way() {
        let tools = [("a", 30, false), ("a", 35, false), ("b", 50, false), ("b", 200, true)];
        let tool =
            |(project, bytes, is_second_try): (&str, _, _)| Running { project: project.into(), bytes, is_second_try };
        let running = (0..).zip(tools.map(tool)).collect();
        assert_eq!(next_to_make_way(&running, 315), None);
        assert_eq!(next_to_make_way(&running, 314), Some(1));
    }
}
