//! Reads the flags and variables of one of Argo CD's Deployments or StatefulSets.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;
use swell_manifest::Object;

use super::{Component, Data, Origin, Setting, flag_settings, parse_bool, setting::Form};

/// A ConfigMap or a Secret from which a container takes variables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub is_secret: bool,
    pub name: String,
    /// The container starts without it.
    pub is_optional: bool,
}

impl Reference {
    /// `source` is a variable's `valueFrom`, or an entry of `envFrom`. Also returns the key that it names.
    fn of(source: &Value) -> Option<(Self, &str)> {
        let fields = ["configMapKeyRef", "configMapRef", "secretKeyRef", "secretRef"];
        let (field, body) =
            fields.into_iter().map(|field| (field, &source[field])).find(|(_, body)| body.is_object())?;
        let (name, is_optional) = (body.str_at("/name").to_owned(), body["optional"] == true);
        Some((Self { is_secret: field.starts_with("secret"), name, is_optional }, body.str_at("/key")))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_secret { "Secret" } else { "ConfigMap" }, self.name)
    }
}

/// The container that runs one of Argo CD's programs.
#[derive(Clone, PartialEq)]
pub struct Workload {
    pub component: Component,
    /// The name of its Deployment or StatefulSet.
    pub name: String,
    container: Value,
}

/// Gives the value of a key of a ConfigMap or a Secret.
type Lookup<'a> = &'a dyn Fn(&Reference, &str) -> Option<String>;

impl Workload {
    /// Recognises an Argo CD workload by its program, or else by its name.
    pub fn of(object: &Value) -> Option<Self> {
        let containers = object.list_at("/spec/template/spec/containers");
        let by_program = containers.iter().find_map(|container| {
            let words = words(container);
            let is_run = |component: &Component| {
                let mut programs = words.iter().take_while(|word| !word.starts_with("--") || *word == "--");
                programs.any(|word| word.rsplit('/').next() == Some(component.name()))
            };
            Some((Component::ALL.into_iter().find(is_run)?, container))
        });
        let names = [object.name(), object.label("app.kubernetes.io/name").unwrap_or_default()];
        let is_named = |component: &Component| {
            let ends = |name: &str| name.ends_with(component.name());
            names.into_iter().any(|name| ends(name) || name.strip_suffix("-controller").is_some_and(ends))
        };
        let (component, container) =
            by_program.or_else(|| Component::ALL.into_iter().find(is_named).zip(containers.first()))?;
        Some(Self { component, name: object.name().to_owned(), container: container.clone() })
    }

    /// What must be read before [`Self::values`] can be known.
    pub fn references(&self) -> BTreeSet<Reference> {
        let asked = RefCell::new(BTreeSet::new());
        self.read(&|reference, _| {
            asked.borrow_mut().insert(reference.clone());
            None
        });
        asked.into_inner()
    }

    /// The settings that it sets, by key. `found` holds the data of its references.
    pub fn values(&self, found: &BTreeMap<Reference, Data>) -> Data {
        self.read(&|reference, key| found.get(reference)?.get(key).cloned())
    }

    fn read(&self, lookup: Lookup) -> Data {
        let (words, mut values) = (words(&self.container), Data::new());
        for (map, setting, origin) in flag_settings().filter(|(_, _, origin)| origin.component == self.component) {
            let value = match self.flag(&words, setting, origin, lookup) {
                Some(value) => Some(value),
                None if origin.variable.is_empty() || self.follows(origin.variable, map, setting.key) => None,
                None => self.variable(origin.variable, lookup).map(|value| self.expand(&value, lookup)),
            };
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                values.insert(setting.key.into(), if setting.form == Form::Presence { "set".into() } else { value });
            }
        }
        values
    }

    /// Reads a setting's flag. Of a repeated flag the last value counts, unless the setting is a list.
    fn flag(&self, words: &[String], setting: &Setting, origin: Origin, lookup: Lookup) -> Option<String> {
        if origin.flag.is_empty() {
            return None;
        }
        let is_boolean = matches!(setting.form, Form::Bool | Form::Switch);
        let mut given = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let value = match word.strip_prefix("--").and_then(|word| word.strip_prefix(origin.flag)) {
                Some("") if is_boolean => Some("true"),
                Some("") => words.get(index + 1).map(String::as_str),
                rest => rest.and_then(|rest| rest.strip_prefix('=')),
            };
            given.extend(value.map(|value| self.expand(value, lookup)));
        }
        let last = given.last()?.clone();
        Some(match setting.form {
            Form::List(separator) => given.join(separator),
            _ if is_boolean => parse_bool(&last).map_or(last, |read| read.to_string()),
            _ => last,
        })
    }

    fn entry(&self, name: &str) -> Option<&Value> {
        self.container.list_at("/env").iter().rfind(|entry| entry["name"] == name)
    }

    /// Whether the variable is only the setting's own key, which Swell reads for itself.
    fn follows(&self, name: &str, map: &str, key: &str) -> bool {
        let source = self.entry(name).and_then(|entry| Reference::of(&entry["valueFrom"]));
        source.is_some_and(|(reference, named)| !reference.is_secret && reference.name == map && named == key)
    }

    fn variable(&self, name: &str, lookup: Lookup) -> Option<String> {
        let own = self.entry(name).and_then(|entry| match Reference::of(&entry["valueFrom"]) {
            Some((reference, key)) => lookup(&reference, key),
            None => Some(entry.str_at("/value").to_owned()),
        });
        own.or_else(|| {
            let mut sources = self.container.list_at("/envFrom").iter().rev();
            sources.find_map(|source| lookup(&Reference::of(source)?.0, name.strip_prefix(source.str_at("/prefix"))?))
        })
    }

    /// Replaces each `$(NAME)`, as the kubelet does.
    fn expand(&self, text: &str, lookup: Lookup) -> String {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\(([^()]+)\)").expect("the pattern is valid"));
        let value = |found: &Captures| self.variable(&found[1], lookup).unwrap_or_else(|| found[0].to_owned());
        NAME.replace_all(text, value).into_owned()
    }
}

/// The command and its arguments. A shell's script is cut into its words.
fn words(container: &Value) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:"[^"]*"|'[^']*'|[^ \t\r\n;\\"'])+"#).expect("the pattern is valid"));
    let given = container.list_at("/command").iter().chain(container.list_at("/args")).filter_map(Value::as_str);
    let (mut words, mut is_script) = (Vec::new(), false);
    for text in given {
        if is_script {
            words.extend(WORD.find_iter(text).map(|word| word.as_str().replace(['"', '\''], "")));
        } else {
            words.push(text.to_owned());
        }
        is_script = text.starts_with('-') && !text.starts_with("--") && text.contains('c');
    }
    words
}
