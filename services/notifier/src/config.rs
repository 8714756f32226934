//! Reads `argocd-notifications-cm`. An invalid key is reported and skipped, and the others still apply.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use regex::{Captures, Regex};
use serde_json::Value;
use sha1::{Digest, Sha1};
use swell_cluster::Data;
use swell_policy::Selector;

use crate::{
    expr::{self, Expression},
    fields::{self, Fields, Problems},
    helpers::DESCRIBE_COMMIT,
    receivers::Receiver,
    templates::Template,
};

pub const CONFIG_MAP: &str = "argocd-notifications-cm";
pub const SECRET: &str = "argocd-notifications-secret";
/// These bound what a tenant's settings can cost the notifier, which all tenants share.
const MAX_TENANT_BYTES: usize = 128 << 10;
const MAX_TENANT_CONDITIONS: usize = 20;

/// Holds the services, triggers and templates of one `argocd-notifications-cm`.
#[derive(Default)]
pub struct Config {
    /// The tenant's namespace, or empty for the hub's settings.
    pub tenant: String,
    pub receivers: BTreeMap<String, Receiver>,
    pub triggers: BTreeMap<String, Vec<Condition>>,
    pub templates: BTreeMap<String, Template>,
    pub subscriptions: Vec<GlobalSubscription>,
    /// By service; the empty name is for those with none of their own.
    pub default_triggers: BTreeMap<String, Vec<String>>,
    pub context: Data,
    pub secrets: Data,
    pub appends_diagnosis: bool,
    /// Asking for a commit's metadata costs a request to the repo-watcher.
    pub triggers_read_commits: bool,
    pub templates_read_commits: bool,
    pub problems: Vec<String>,
}

/// Holds one entry of a trigger: when to send, and with which templates.
pub struct Condition {
    /// Argo CD's name for it in the record of what was sent.
    pub key: String,
    pub when: Expression,
    pub once_per: Option<Expression>,
    pub templates: Vec<String>,
}

/// Holds an entry of the ConfigMap's `subscriptions`, which applies to every Application that its selector matches.
pub struct GlobalSubscription {
    pub recipients: Vec<String>,
    pub triggers: Vec<String>,
    pub selector: Selector,
}

impl GlobalSubscription {
    fn read(mut fields: Fields<'_>) -> Option<Self> {
        let (recipients, triggers) = (fields.texts("recipients"), fields.texts("triggers"));
        let selector = Selector::parse(&fields.text("selector")).map_err(|error| fields.complain("selector", error));
        Some(Self { recipients, triggers, selector: selector.ok()? })
    }
}

impl Config {
    pub fn read(data: &Data, secrets: &Data) -> Self {
        let problems = Problems::default();
        let reads_commits =
            |kind| data.iter().any(|(key, text)| key.starts_with(kind) && text.contains(DESCRIBE_COMMIT));
        let mut config = Self {
            secrets: secrets.clone(),
            appends_diagnosis: true,
            triggers_read_commits: reads_commits("trigger."),
            templates_read_commits: reads_commits("template."),
            ..Self::default()
        };
        for (key, text) in data {
            if let Some(value) = fields::read_yaml(key, text, &problems) {
                config.read_key(key, value, &problems);
            }
        }
        config.problems = problems.into_inner();
        if secrets.get("notifiers.yaml").is_some_and(|text| !text.trim().is_empty()) {
            config.problems.push(format!("notifiers.yaml in {SECRET} is not honoured: use service keys"));
        }
        for (name, conditions) in &config.triggers {
            let wanted = conditions.iter().flat_map(|condition| &condition.templates);
            let missing = wanted.filter(|template| !config.templates.contains_key(*template));
            config.problems.extend(missing.map(|template| format!("trigger.{name}: no usable template.{template}")));
        }
        config
    }

    /// Reads the settings of a namespace other than the hub's, with that namespace's own Secret.
    pub fn of_tenant(namespace: &str, data: &Data, secrets: &Data) -> Self {
        let bytes = |data: &Data| data.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>();
        let services = data.iter().filter(|(key, _)| key.starts_with("service."));
        // An escape or an alias in YAML can hide a reference, so they are counted in what it reads as.
        let services = services.filter_map(|(key, text)| fields::read_yaml(key, text, &Problems::default()));
        let filled_in = || services.map(|service| filled_in_bytes(&service, secrets)).sum::<usize>();
        let mut config = if bytes(data) > MAX_TENANT_BYTES || bytes(data) + filled_in() > MAX_TENANT_BYTES {
            let limit = MAX_TENANT_BYTES >> 10;
            let problem =
                format!("nothing is sent: {CONFIG_MAP} may hold {limit} KiB, with what it takes from {SECRET}");
            Self { problems: vec![problem], ..Self::default() }
        } else {
            Self::read(data, secrets)
        };
        for (name, conditions) in config.triggers.iter_mut().filter(|(_, it)| it.len() > MAX_TENANT_CONDITIONS) {
            conditions.truncate(MAX_TENANT_CONDITIONS);
            config.problems.push(format!("trigger.{name}: only its first {MAX_TENANT_CONDITIONS} conditions count"));
        }
        Self { tenant: namespace.to_owned(), ..config }
    }

    pub fn is_tenants(&self) -> bool {
        !self.tenant.is_empty()
    }

    fn read_key(&mut self, key: &str, mut value: Value, problems: &Problems) {
        match key.split_once('.').unwrap_or((key, "")) {
            ("context", "") => self.context = Fields::new(key.into(), value, problems).into_texts(),
            ("subscriptions", "") => {
                self.subscriptions =
                    fields::records(key, value, problems).into_iter().flat_map(GlobalSubscription::read).collect();
            }
            ("defaultTriggers", service) => {
                self.default_triggers.insert(service.into(), fields::texts(key, value, problems));
            }
            ("swell", "appendDiagnosis") if let Value::Bool(appends) = value => self.appends_diagnosis = appends,
            ("template", name) => {
                let template = Template::read(Fields::new(key.into(), value, problems));
                self.templates.extend(template.map(|template| (name.to_owned(), template)));
            }
            ("trigger", name) => {
                let conditions = fields::records(key, value, problems).into_iter().enumerate();
                self.triggers.insert(name.into(), conditions.flat_map(Condition::read).collect());
            }
            ("service", rest) => {
                let (kind, name) = rest.split_once('.').unwrap_or((rest, rest));
                fill_in(&mut value, &self.secrets, &|missing| {
                    problems.borrow_mut().push(format!("{key}: {SECRET} has no key {missing}"));
                });
                match Receiver::read(kind, || Fields::new(key.into(), value, problems)) {
                    Ok(receiver) => drop(self.receivers.insert(name.into(), receiver)),
                    Err(problem) => problems.borrow_mut().push(format!("{key}: {problem}")),
                }
            }
            _ => problems.borrow_mut().push(format!("{key} is not honoured")),
        }
    }

    /// Masks the Secret's values in a text that goes into a log or an Event.
    pub fn redact(&self, text: &str) -> String {
        swell_mask::Known::from_iter(self.secrets.values()).hide(text, "***")
    }
}

impl Condition {
    fn read((index, mut fields): (usize, Fields<'_>)) -> Option<Self> {
        let [when, once_per, _] = ["when", "oncePer", "description"].map(|name| fields.text(name));
        let templates = fields.texts("send");
        let parse = |name, text| expr::parse(text).map_err(|error| fields.complain(name, error)).ok();
        Some(Self {
            key: format!("[{index}].{}", URL_SAFE_NO_PAD.encode(Sha1::digest(&when))),
            when: parse("when", if when.is_empty() { "false" } else { &when })?,
            once_per: if once_per.is_empty() { None } else { Some(parse("oncePer", &once_per)?) },
            templates,
        })
    }
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([[:word:]-]+)").expect("it is valid"));

/// How much [`fill_in`] would add.
fn filled_in_bytes(service: &Value, secrets: &Data) -> usize {
    REFERENCE.captures_iter(&service.to_string()).filter_map(|found| secrets.get(&found[1])).map(String::len).sum()
}

/// Replaces each `$key`. One that the Secret lacks stays, since it may be part of a password.
fn fill_in(value: &mut Value, secrets: &Data, missing: &impl Fn(&str)) {
    match value {
        Value::String(text) => {
            let look_up = |found: &Captures<'_>| {
                secrets.get(&found[1]).cloned().unwrap_or_else(|| {
                    missing(&found[1]);
                    found[0].to_owned()
                })
            };
            *text = REFERENCE.replace_all(text, look_up).into_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(item, secrets, missing)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_in(field, secrets, missing)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_settings_are_bounded() {
        let secrets = Data::from([("big".into(), "x".repeat(100 << 10))]);
        let read = |key: &str, text: String| Config::of_tenant("team", &Data::from([(key.into(), text)]), &secrets);
        assert_eq!(read("service.webhook.a", "url: $big".into()).receivers.len(), 1);
        let refused = read("service.webhook.a", "url: $big $big".into());
        assert!(refused.receivers.is_empty() && refused.problems[0].contains("128 KiB"));
        let long = read("trigger.a", "- when: 'true'\n".repeat(21));
        assert!(long.triggers["a"].len() == 20 && long.problems[0].contains("first 20"));
    }
}
