//! The deep links in `argocd-cm`: addresses in other systems, made from an Application, an object or a project.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_cluster::Data;
use swell_manifest::yaml;
use swell_template::{
    Engine, Template,
    expr::{Environment, Expression},
};

static ENVIRONMENT: Environment =
    Environment::plain(&["app", "application", "cluster", "project", "resource", "managedByURL"]);

/// These are the links for each of the three places.
pub struct Links {
    pub application: Vec<Rule>,
    pub resource: Vec<Rule>,
    pub project: Vec<Rule>,
}

/// A link is shown to a user.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Link {
    title: String,
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(rename(deserialize = "icon.class", serialize = "iconClass"), skip_serializing_if = "Option::is_none")]
    icon_class: Option<String>,
    #[serde(rename = "if", skip_serializing)]
    condition: Option<String>,
}

/// A rule makes one link, if its condition holds.
pub struct Rule {
    link: Link,
    url: Template,
    condition: Option<Expression>,
}

/// This error says why an entry of the settings makes no link.
#[derive(Debug, thiserror::Error)]
enum RuleError {
    #[error("it must be an object whose title, url, description, icon.class and if are text")]
    Shape,
    #[error("it needs a title and a url")]
    Incomplete,
    #[error("url: {0}")]
    Url(#[from] swell_template::Error),
    #[error("if: {0}")]
    Condition(#[from] swell_template::expr::ExpressionError),
}

impl Links {
    /// An entry that cannot be read is left out, and the others stay.
    pub fn read(config: &Data, problems: &mut Vec<String>) -> Self {
        let mut read = |key: &str| {
            let text = config.get(key).filter(|text| !text.trim().is_empty()).map_or("[]", String::as_str);
            let Ok(Value::Array(entries)) = yaml::read_one(text.as_bytes()) else {
                problems.push(format!("argocd-cm: {key} must be a YAML list of links"));
                return Vec::new();
            };
            let mut rules = Vec::new();
            for (index, entry) in entries.iter().enumerate() {
                match Rule::read(entry) {
                    Ok(rule) => rules.push(rule),
                    Err(error) => problems.push(format!("argocd-cm: {key}[{index}] is left out: {error}")),
                }
            }
            rules
        };
        Self {
            application: read("application.links"),
            resource: read("resource.links"),
            project: read("project.links"),
        }
    }
}

impl Rule {
    fn read(entry: &Value) -> Result<Self, RuleError> {
        let link = Link::deserialize(entry).map_err(|_| RuleError::Shape)?;
        if link.title.is_empty() || link.url.is_empty() {
            return Err(RuleError::Incomplete);
        }
        let condition = link.condition.as_deref().map(|text| Expression::parse(text, &ENVIRONMENT)).transpose()?;
        Ok(Self { url: Engine::default().parse(&link.url)?, condition, link })
    }

    /// A condition or a template that fails for these objects, as on a field that they lack, makes no link.
    pub fn apply(&self, objects: &Value) -> Option<Link> {
        if let Some(condition) = &self.condition
            && condition.evaluate(objects).ok()? != true
        {
            return None;
        }
        Some(Link { url: self.url.render(objects).ok()?, ..self.link.clone() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_link_needs_its_condition_and_a_bad_entry_spoils_no_other() {
        let text = r#"
- {title: Logs, url: "https://logs.test/{{ .app.metadata.name | upper }}", icon.class: fa-book}
- {title: Pods, url: "https://pods.test", if: 'resource.kind == "Pod"'}
- {title: Default, url: "https://default.test", if: 'app.spec.project == "default"'}
- {title: Text, url: "https://text.test", if: app.spec.project}
- {title: Typo, url: "https://typo.test", if: ap.spec}
- {title: Open, url: "{{ .app"}
- {url: "https://untitled.test"}
"#;
        let config = [("application.links".into(), text.into()), ("project.links".into(), "a: b".into())].into();
        let mut problems = Vec::new();
        let rules = Links::read(&config, &mut problems).application;
        let objects = json!({"app": {"metadata": {"name": "web"}, "spec": {"project": "default"}}});
        assert_eq!(
            json!(rules.iter().filter_map(|rule| rule.apply(&objects)).collect::<Vec<_>>()),
            json!([
                {"title": "Logs", "url": "https://logs.test/WEB", "iconClass": "fa-book"},
                {"title": "Default", "url": "https://default.test"},
            ])
        );
        let expected = ["application.links[4]", "application.links[5]", "application.links[6]", "project.links"];
        assert_eq!(problems.len(), expected.len(), "{problems:?}");
        assert!(problems.iter().zip(expected).all(|(problem, place)| problem.contains(place)), "{problems:?}");
    }
}
