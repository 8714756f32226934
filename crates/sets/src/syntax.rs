//! The two template syntaxes. Each string and key is rendered alone, so no parameter can change the structure.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use serde_json::{Map, Value};
use swell_api::set::SetSpec;
use swell_template::{Engine, Error, MAX_OUTPUT_BYTES, Template};

use crate::budget::Budget;

/// Keeps a generator's interpolated texts, which may all differ, from piling up.
const MAX_PARSED: usize = 1000;

/// A syntax renders the templates of one generation.
pub struct Syntax {
    /// Every text that is rendered is paid for at once, since one value may hold any number of them.
    pub budget: Budget,
    /// `None` for `{{ key }}`.
    engine: Option<Engine>,
    parsed: RefCell<HashMap<String, Rc<Result<Template, Error>>>>,
    /// After one template has run out of time, the set's other elements are not tried.
    timed_out: Cell<bool>,
    /// What the older syntax left as written though it is meant for Go.
    pub go_action: RefCell<Option<String>>,
}

impl Syntax {
    pub(crate) fn of(spec: &SetSpec) -> Result<Self, String> {
        let engine = Engine::default().string_maps(&["labels", "annotations", "values"]);
        let engine = spec.go_template_options.iter().try_fold(engine, |engine, option| engine.option(option));
        let engine = engine.map_err(|problem| format!("spec.goTemplateOptions: {problem}"))?;
        let engine = spec.go_template.then_some(engine);
        Ok(Self {
            budget: Budget::start(),
            engine,
            parsed: RefCell::default(),
            timed_out: Cell::new(false),
            go_action: RefCell::default(),
        })
    }

    pub(crate) fn is_go(&self) -> bool {
        self.engine.is_some()
    }

    pub(crate) fn text(&self, text: &str, params: &Value) -> Result<String, String> {
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        self.budget.check().map_err(|exceeded| exceeded.to_string())?;
        let rendered = match &self.engine {
            Some(engine) => self.render(engine, text, params)?,
            None => self.substitute(text, params)?,
        };
        self.budget.spend(rendered.len()).map_err(|exceeded| exceeded.to_string())?;
        Ok(rendered)
    }

    fn render(&self, engine: &Engine, text: &str, params: &Value) -> Result<String, String> {
        if self.timed_out.get() {
            return Err("not rendered, since another template ran out of time".into());
        }
        let mut parsed = self.parsed.borrow_mut();
        let template = parsed.get(text).cloned().unwrap_or_else(|| Rc::new(engine.parse(text)));
        if parsed.len() < MAX_PARSED && !parsed.contains_key(text) {
            parsed.insert(text.to_owned(), template.clone());
        }
        (*template).as_ref().map_err(Error::clone).and_then(|template| template.render(params)).map_err(|error| {
            self.timed_out.set(error.is_timeout);
            error.to_string()
        })
    }

    /// An error starts with the path of its field, such as `.metadata.name`.
    pub(crate) fn value(&self, value: &Value, params: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => self.text(text, params).map_err(|error| format!(": {error}"))?.into(),
            Value::Array(items) => {
                let item = |(index, item)| self.value(item, params).map_err(|error| format!("[{index}]{error}"));
                items.iter().enumerate().map(item).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => {
                let field = |(key, field): (&String, _)| {
                    let name = self.text(key, params).map_err(|error| format!(", in the key {key:?}: {error}"))?;
                    Ok((name, self.value(field, params).map_err(|error| format!(".{key}{error}"))?))
                };
                fields.iter().map(field).collect::<Result<Map<_, _>, String>>()?.into()
            }
            other => other.clone(),
        })
    }

    /// An unknown key stays as written, for Helm or Prometheus may be meant.
    fn substitute(&self, mut text: &str, params: &Value) -> Result<String, String> {
        let mut output = String::new();
        while let Some((before, rest)) = text.split_once("{{")
            && let Some((key, after)) = rest.split_once("}}")
        {
            output += before;
            match params[key.trim()].as_str() {
                Some(value) => output += value,
                None => output.extend(["{{", key, "}}"]),
            }
            let as_field = key.trim().strip_prefix('.').map(|field| field.strip_suffix(".path").unwrap_or(field));
            if as_field.is_some_and(|field| params[field].is_string()) {
                self.go_action.borrow_mut().get_or_insert_with(|| format!("{{{{{key}}}}}"));
            }
            if output.len() > MAX_OUTPUT_BYTES {
                return Err(format!("the result is larger than {} MiB", MAX_OUTPUT_BYTES >> 20));
            }
            text = after;
        }
        Ok(output + text)
    }
}
