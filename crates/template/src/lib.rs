//! Go's `text/template`, with Sprig and Argo CD's extra functions.
//!
//! ```
//! # use swell_template::Engine;
//! let template = Engine::default().parse("{{ .name | upper }}")?;
//! assert_eq!(template.render(&serde_json::json!({"name": "web"}))?, "WEB");
//! # Ok::<(), swell_template::Error>(())
//! ```
//!
//! Whole numbers in the data are integers, where Go would hold floats: 1000000 prints as written, and
//! integers compare with floats.

mod converters;
pub mod expr;
mod format;
mod functions;
mod layout;
mod lex;
mod memory;
mod parse;
mod pattern;
mod run;
#[cfg(test)]
mod tests;
mod value;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use functions::{normalize, slugify};
pub use pattern::{InvalidRegex, go_regex};
use serde_json::Value as Json;

/// The most text that a template may write, and the largest value that it may build. The API server
/// stores no object over 1.5 MB.
pub const MAX_OUTPUT_BYTES: usize = 8 << 20;

/// A time with Go's methods, for a template's data or a function's result.
pub fn time(moment: jiff::Timestamp) -> Json {
    serde_json::json!({ value::TIME: moment.to_string() })
}

/// The inverse of [`time`].
pub fn time_of(json: &Json) -> Option<jiff::Timestamp> {
    json[value::TIME].as_str()?.parse().ok()
}

/// `layout` is Go's.
pub fn format_time(layout: &str, moment: jiff::Timestamp) -> String {
    layout::format(layout, &moment.to_zoned_datetime(jiff::tz::TimeZone::UTC))
}

/// What went wrong, and where in the template's text. Both numbers count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
    /// It ran out of time, so rendering it with other data would probably waste as much.
    pub is_timeout: bool,
}

/// This error names a template option that Go does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{option:?} is not an option: {hint}")]
pub struct UnknownOption {
    option: String,
    hint: String,
}

/// An added function returns this to fail the render. The text is for the template's author.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CallError(String);

impl CallError {
    pub fn new(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}

/// An error at a byte offset.
struct Fault(usize, String);

impl Fault {
    fn locate(self, text: &str) -> Error {
        let before = &text[..text.floor_char_boundary(self.0)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Error { line: before.matches('\n').count() + 1, column, message: self.1, is_timeout: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum MissingKey {
    #[default]
    Invalid,
    Zero,
    Error,
}

type Function = dyn Fn(&[Json]) -> Result<Json, CallError> + Send + Sync;

/// The options and functions that templates are parsed with.
#[derive(Clone)]
pub struct Engine {
    missing_key: MissingKey,
    timeout: Duration,
    string_maps: &'static [&'static str],
    writes_json: bool,
    functions: HashMap<String, Arc<Function>>,
}

impl Default for Engine {
    fn default() -> Self {
        // Real templates take well under a millisecond; this allows for a starved machine.
        let timeout = Duration::from_secs(5);
        Self {
            missing_key: MissingKey::default(),
            timeout,
            string_maps: &[],
            writes_json: false,
            functions: HashMap::new(),
        }
    }
}

impl Engine {
    /// One of Go's options, such as `missingkey=error`.
    pub fn option(mut self, option: &str) -> Result<Self, UnknownOption> {
        self.missing_key = match option {
            "missingkey=default" | "missingkey=invalid" => MissingKey::Invalid,
            "missingkey=zero" => MissingKey::Zero,
            "missingkey=error" => MissingKey::Error,
            _ => {
                let known = ["missingkey=error", "missingkey=zero", "missingkey=default", "missingkey=invalid"];
                return Err(UnknownOption { option: option.to_owned(), hint: swell_api::suggest(option, known) });
            }
        };
        Ok(self)
    }

    /// Adds or replaces a function. It gets copies of its arguments.
    pub fn function(
        mut self,
        name: &str,
        function: impl Fn(&[Json]) -> Result<Json, CallError> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name.to_owned(), Arc::new(function));
        self
    }

    /// How long one render may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Maps of strings under these keys act as Go's `map[string]string`: `index` gives "" for a missing key.
    pub fn string_maps(self, string_maps: &'static [&'static str]) -> Self {
        Self { string_maps, ..self }
    }

    /// Escapes a value that is printed inside a JSON string, unless it can stand there as it is.
    pub fn writing_json(self) -> Self {
        Self { writes_json: true, ..self }
    }

    pub fn parse(&self, text: &str) -> Result<Template, Error> {
        let tree = lex::tokens(text).and_then(|tokens| parse::tree(tokens, self));
        Ok(Template { tree: tree.map_err(|fault| fault.locate(text))?, text: text.to_owned(), engine: self.clone() })
    }
}

/// A template is parsed once, and can be rendered with any data.
pub struct Template {
    engine: Engine,
    text: String,
    tree: parse::Tree,
}

impl Template {
    /// `set`, `unset` and `merge` change a copy of the data, which lasts for this render.
    pub fn render(&self, data: &Json) -> Result<String, Error> {
        let started = Instant::now();
        run::render(&self.engine, &self.tree, data)
            .map_err(|fault| Error { is_timeout: started.elapsed() > self.engine.timeout, ..fault.locate(&self.text) })
    }
}
