//! Any `${...}` is replaced or refused, and never changes the field beside it.
//!
//! The renderer's substitution is compiled in by itself. What it takes from its surroundings is declared here.
#![no_main]

#[path = "../../crates/render/src/finish/substitution.rs"]
mod substitution;

use serde_json::json;

type Result<T> = std::result::Result<T, Error>;

struct Error;

impl Error {
    fn input(_: String) -> Self {
        Self
    }

    fn within(self, _: swell_manifest::ObjectKey) -> Self {
        self
    }
}

struct Budget(usize);

impl Budget {
    fn spend(&mut self, bytes: usize) -> std::result::Result<(), String> {
        self.0 = self.0.checked_sub(bytes).ok_or("too large")?;
        Ok(())
    }
}

mod directives {
    pub fn flux_says(_: &serde_json::Value, _: &str, _: &str) -> bool {
        false
    }
}

/// So every result is also read as YAML.
fn is_printed_bare(_: &str) -> bool {
    true
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (text, value) = text.split_once('\n').unwrap_or((text, "wéb/1.0"));
    let variables = [("a".into(), value.into()), ("e".into(), String::new())].into();
    let mut objects = [json!({ "field": text, "neighbour": "kept" })];
    if substitution::apply(&mut objects, &variables, &mut Budget(1 << 20)).is_ok() {
        assert_eq!(objects[0].as_object().map(|fields| fields.len()), Some(2));
        assert_eq!(objects[0]["neighbour"], "kept");
    }
});
