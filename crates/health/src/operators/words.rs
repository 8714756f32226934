//! What operators mean by their phases, reasons and condition types, which are English words.

use crate::Status::{self, Degraded, Healthy, Progressing, Suspended};

const FAILING: &str = "aborted backoff blocked broken canceled cancelled cannot conflict conflicted crash crashed \
    crashing critical degraded denied err error errored errors exceeded exception expired fail failed failing failure \
    failures fatal faulted forbidden invalid lost malformed misconfigured red refused rejected stalled terminal timeout \
    unable unauthorized unhealthy unrecoverable unsupported";
const RESTING: &str = "halted hibernated paused stopped suspended";
/// Beside these, any word in -ing.
const WORKING: &str = "init initial new progress queued scheduled submitted unavailable unbound unready wait yellow";
/// Words in -ing that do not mean work in progress.
const NOT_WORKING: &str = "existing matching missing nothing passing running serving warning";
const WELL: &str = "accepted active admitted applied available bound complete completed compliant connected deployed done \
    established finished green healthy installed ok online programmed provisioned ready reconciled running serving \
    succeeded success successful successfully synced synchronized uptodate valid";
const NEGATIONS: &str = "no non not without";

/// Lowercase words of `CamelCase`, `SNAKE_CASE` or a sentence.
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        let characters: Vec<char> = text.chars().take(500).collect();
        let mut spaced = String::new();
        for (index, character) in characters.iter().enumerate() {
            let after_lower = index > 0 && characters[index - 1].is_lowercase();
            let before_lower = characters.get(index + 1).is_some_and(|next| next.is_lowercase());
            if character.is_uppercase() && (after_lower || before_lower) {
                spaced.push(' ');
            }
            spaced.push(if character.is_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        }
        let spaced =
            spaced.replace("back off", "backoff").replace("timed out", "timeout").replace("up to date", "uptodate");
        Self(spaced.split_whitespace().map(str::to_owned).collect())
    }

    /// Whether one of the space-separated words of `list` is here.
    pub fn any_of(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(list, word))
    }

    pub fn ends_in(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(list, word))
    }

    /// Whether the last word has this ending.
    pub fn has_ending(&self, ending: &str) -> bool {
        self.0.last().is_some_and(|word| word.ends_with(ending))
    }

    pub fn is_negated(&self) -> bool {
        self.any_of(NEGATIONS)
    }

    /// `NoErrors` is no failure, and `NotFound` is one.
    pub fn fail(&self) -> bool {
        let mut previous = "";
        self.0.iter().any(|word| {
            let negated = is_in(NEGATIONS, std::mem::replace(&mut previous, word));
            if negated {
                is_in("accepted allowed compliant found permitted supported valid", word)
            } else {
                is_in(FAILING, word)
            }
        })
    }

    pub fn work(&self) -> bool {
        self.any_of(WORKING)
            || self.0.iter().any(|word| word.len() > 5 && word.ends_with("ing") && !is_in(NOT_WORKING, word))
    }

    pub fn rest(&self) -> bool {
        self.any_of(RESTING) && !self.is_negated()
    }

    pub fn are_well(&self) -> bool {
        self.any_of(WELL) && !self.is_negated()
    }

    /// What the words say as a phase. Doubt counts before good news.
    pub fn status(&self) -> Option<Status> {
        if self.fail() {
            Some(Degraded)
        } else if self.rest() {
            Some(Suspended)
        } else if self.work() || (self.any_of(WELL) && self.is_negated()) {
            Some(Progressing)
        } else {
            self.are_well().then_some(Healthy)
        }
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
