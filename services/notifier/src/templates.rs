//! `template.*`: each field is a Go template, and only those for the receiver at hand are rendered.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;
use swell_cluster::Data;
use swell_template::{CallError, Engine};

use crate::{fields::Fields, helpers};

const TEAMS: [&str; 8] = ["template", "title", "summary", "text", "themeColor", "facts", "sections", "potentialAction"];
const SLACK: [&str; 7] =
    ["username", "icon", "attachments", "blocks", "groupingKey", "notifyBroadcast", "deliveryPolicy"];
const HOLD_JSON: [&str; 7] =
    ["attachments", "blocks", "template", "facts", "sections", "potentialAction", "adaptiveCard"];

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    Engine::default().function("call", |arguments| {
        let (function, arguments) = arguments.split_first().ok_or_else(|| CallError::new("it needs a function"))?;
        helpers::call(function, arguments).map_err(|error| CallError::new(error.to_string()))
    })
});

type Section = Vec<(&'static str, swell_template::Template)>;

/// Holds the parsed fields of one `template.*` key.
#[derive(Default)]
pub struct Template {
    /// By the kind of receiver, or as `webhook.NAME`. The empty name holds `message`.
    sections: BTreeMap<String, Section>,
    /// It places the diagnosis itself.
    pub shows_diagnosis: bool,
    is_broken: bool,
}

/// Names the field of a template that failed to render.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {error}")]
pub struct FieldError {
    field: &'static str,
    error: swell_template::Error,
}

impl Template {
    pub fn read(mut fields: Fields<'_>) -> Option<Self> {
        let mut template = Self::default();
        template.add("", &mut fields, &["message"]);
        let workflows = [&TEAMS[1..], &["adaptiveCard"]].concat();
        let sections: [(&str, &[&str]); 4] =
            [("slack", &SLACK), ("email", &["subject", "body"]), ("teams", &TEAMS), ("teams-workflows", &workflows)];
        for (section, names) in sections {
            if fields.has(section) {
                template.add(section, &mut fields.nested(section), names);
            }
        }
        let (mut webhooks, mut github) = (fields.nested("webhook"), fields.nested("github"));
        for name in webhooks.names() {
            template.add(&format!("webhook.{name}"), &mut webhooks.nested(&name), &["method", "path", "body"]);
        }
        template.add("github", &mut github, &["repoURLPath", "revisionPath"]);
        template.add("github", &mut github.nested("status"), &["state", "label", "targetURL"]);
        (!template.is_broken).then_some(template)
    }

    fn add(&mut self, section: &str, fields: &mut Fields<'_>, names: &[&'static str]) {
        for &name in names {
            let text = fields.text(name);
            self.shows_diagnosis |= text.contains(".diagnosis");
            if text.contains("GetAppDetails") {
                fields.complain(name, "GetAppDetails is not supported");
            }
            // A status's messages hold quotes and line breaks, which must not end a string in JSON.
            let is_json = HOLD_JSON.contains(&name) || (section.starts_with("webhook.") && looks_like_json(&text));
            let engine = if is_json { ENGINE.clone().writing_json() } else { ENGINE.clone() };
            match engine.parse(&text) {
                Ok(parsed) => self.sections.entry(section.into()).or_default().push((name, parsed)),
                Err(error) => {
                    fields.complain(name, error);
                    self.is_broken = true;
                }
            }
        }
    }

    /// Adds to what the templates before it gave. Only for Slack and webhooks does an empty field replace theirs.
    pub fn render(&self, section: &str, variables: &Value, rendered: &mut Data) -> Result<(), FieldError> {
        for section in ["", section] {
            let replaces = section == "slack" || section.starts_with("webhook.");
            for (name, template) in self.sections.get(section).into_iter().flatten() {
                let text = template.render(variables).map_err(|error| FieldError { field: name, error })?;
                if replaces || !text.is_empty() {
                    rendered.insert((*name).into(), text);
                }
            }
        }
        Ok(())
    }
}

fn looks_like_json(template: &str) -> bool {
    let mut rest = template.trim_start();
    while let Some((_, after)) = rest.strip_prefix("{{").and_then(|action| action.split_once("}}")) {
        rest = after.trim_start();
    }
    rest.starts_with(['{', '['])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::Problems;

    fn body(template: &str, text: &str) -> String {
        let (problems, mut rendered) = (Problems::default(), Data::new());
        let template =
            Template::read(Fields::new("t".into(), json!({"webhook": {"a": {"body": template}}}), &problems));
        template.unwrap().render("webhook.a", &json!({ "text": text }), &mut rendered).unwrap();
        rendered["body"].clone()
    }

    #[test]
    fn text_stays_text_in_json_and_is_escaped_once() {
        for text in [r#"", "added": ""#, "ends in \\", "two\nlines"] {
            let json = body(r#"{{ $a := 1 }} {"quote\"": "{{ .text }}", "whole": {{ toJson .text }} }"#, text);
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), json!({"quote\"": text, "whole": text}));
        }
        assert_eq!(body(r#"["{{ .text | replace "\"" "\\\"" }}"]"#, r#"a "b""#), r#"["a \"b\""]"#);
        assert_eq!(body(r#"text="{{ .text }}""#, "a\nb"), "text=\"a\nb\"");
    }
}
