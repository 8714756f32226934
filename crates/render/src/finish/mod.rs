//! What is done to a compiled Application's manifests after its tool has run, as far as that needs no program.

pub mod directives;
pub mod substitution;
pub mod templating;

use std::time::Instant;

use crate::{OutputBudget, process::Limits};

/// Nothing can kill work that runs within the renderer, so it keeps to a tool's limits by itself.
pub struct Budget {
    deadline: Instant,
    bytes: usize,
    /// For the objects that templates give.
    output: OutputBudget,
}

impl Budget {
    pub fn new(limits: Limits, output: OutputBudget) -> Self {
        Self { deadline: Instant::now() + limits.time, bytes: limits.output_bytes, output }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or("the result is larger than --render-output-limit")?;
        if Instant::now() > self.deadline { Err("it takes longer than --render-timeout".into()) } else { Ok(()) }
    }
}

/// Whether Kustomize prints a text without quotes, given that it is no number, date or the like.
fn is_printed_bare(text: &str) -> bool {
    !text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        && !["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(char::is_control)
}

#[cfg(test)]
impl Budget {
    fn ample() -> Self {
        Self {
            deadline: Instant::now() + std::time::Duration::from_secs(600),
            bytes: 1 << 20,
            output: OutputBudget::new(100, 1),
        }
    }
}
