//! `status.conditions`, in Kubernetes' standard form.

use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{Pass, Stop};

/// The original CRDs allow 32 KiB.
const MAX_MESSAGE_LENGTH: usize = 4000;

/// A status that is being rewritten.
pub struct Status {
    pub fields: Value,
    generation: Value,
    now: String,
}

impl Status {
    pub fn of(object: &Value, pass: &Pass) -> Self {
        let fields = if object["status"].is_object() { object["status"].clone() } else { json!({}) };
        Self { fields, generation: object["metadata"]["generation"].clone(), now: pass.now_text() }
    }

    /// Null if there is none.
    pub fn condition(&self, name: &str) -> &Value {
        condition(&self.fields, name)
    }

    /// `holds` is `None` for unknown. A condition whose truth stays the same keeps its time.
    pub fn set(&mut self, name: &str, holds: Option<bool>, reason: &str, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let old = self.condition(name);
        let since = if old["status"] == status { old.str_at("/lastTransitionTime") } else { &self.now };
        let new = json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": shorten(message),
            "lastTransitionTime": since,
            "observedGeneration": self.generation,
        });
        self.unset(name);
        let mut all = self.fields.list_at("/conditions").to_vec();
        all.push(new);
        all.sort_by_key(|one| (one["type"] != "Ready", one.str_at("/type").to_owned()));
        self.fields["conditions"] = all.into();
    }

    pub fn unset(&mut self, name: &str) {
        if let Some(Value::Array(all)) = self.fields.get_mut("conditions") {
            all.retain(|one| one["type"] != name);
        }
    }

    pub fn set_ready(&mut self, outcome: Result<(&str, &str), &Stop>) {
        match outcome {
            Ok((reason, message)) => self.set("Ready", Some(true), reason, message),
            Err(Stop::Pending) => {}
            Err(Stop::Waiting(message)) => self.set("Ready", None, "Progressing", message),
            Err(Stop::Failed { reason, message } | Stop::Refused { reason, message }) => {
                self.set("Ready", Some(false), reason, message);
            }
        }
    }
}

pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status.list_at("/conditions").iter().find(|one| one["type"] == name).unwrap_or(&Value::Null)
}

/// Every message passes this on its way into a status, and is masked here too.
pub fn shorten(message: &str) -> String {
    let message = swell_mask::text(message);
    message[..message.floor_char_boundary(MAX_MESSAGE_LENGTH)].to_owned()
}

/// The first few, and how many more there are.
pub fn some_of(all: &[String]) -> String {
    const SHOWN: usize = 5;
    match all.split_at_checked(SHOWN).filter(|(_, rest)| !rest.is_empty()) {
        Some((shown, rest)) => format!("{}; and {} more", shown.join("; "), rest.len()),
        None => all.join("; "),
    }
}
