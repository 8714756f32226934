//! Who may do what through the API: Argo CD's `argocd-rbac-cm`, and projects' roles.

use std::collections::{BTreeMap, HashMap};

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use swell_api::{ProjectSpec, suggest};

pub const RESOURCES: [&str; 12] = [
    "applications",
    "applicationsets",
    "projects",
    "clusters",
    "repositories",
    "write-repositories",
    "certificates",
    "accounts",
    "gpgkeys",
    "logs",
    "exec",
    "extensions",
];

/// The resources whose objects start with `<project>/`.
const IN_PROJECTS: [&str; 6] = ["applications", "applicationsets", "repositories", "clusters", "logs", "exec"];

/// Identifies the caller of the API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// An account, `proj:<project>:<role>`, or an identity provider's `sub`.
    pub name: String,
    pub groups: Vec<String>,
}

/// Names an action on an object, as a `p` line of a policy does.
#[derive(Clone, Copy, Debug)]
pub struct Permission<'a> {
    pub resource: &'a str,
    pub action: &'a str,
    pub object: &'a str,
}

/// Says what is wrong with a line of a policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("a quote is not closed")]
    UnclosedQuote,
    #[error("{0:?} is not a regular expression")]
    Regex(String),
    #[error("{0:?} is not a glob")]
    Glob(String),
    #[error("expected `p, subject, resource, action, object, allow|deny` or `g, subject, role`")]
    Shape,
    #[error("the policy {policy:?} must read `p, {subject}, RESOURCE, ACTION, {project}/OBJECT, allow|deny`")]
    OutsideRole { policy: String, subject: String, project: String },
}

enum Pattern {
    Any,
    Exact(String),
    Glob(GlobMatcher),
    Regex(Regex),
}

impl Pattern {
    fn compile(text: &str, as_regex: bool) -> Result<Self, PolicyError> {
        if text == "*" {
            Ok(Self::Any)
        } else if as_regex {
            // Unanchored, as in Argo CD.
            Regex::new(text).map(Self::Regex).map_err(|_| PolicyError::Regex(text.into()))
        } else if text.contains(['*', '?', '[', '{', '\\']) {
            // A lone `*` crosses `/` already, and globset gives `**/` a meaning of its own.
            let glob = GlobBuilder::new(&text.replace("**", "*")).backslash_escape(true).build();
            glob.map(|glob| Self::Glob(glob.compile_matcher())).map_err(|_| PolicyError::Glob(text.into()))
        } else {
            Ok(Self::Exact(text.to_owned()))
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == text,
            Self::Glob(glob) => glob.is_match(text),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

struct Rule {
    resource: Pattern,
    action: Pattern,
    object: Pattern,
    allows: bool,
}

#[derive(Default)]
struct Policy {
    rules: HashMap<String, Vec<Rule>>,
    roles: HashMap<String, Vec<String>>,
}

impl Policy {
    fn built_in() -> Self {
        let mut lines = Self::default();
        for resource in RESOURCES.into_iter().filter(|resource| !["exec", "extensions"].contains(resource)) {
            lines.allow("role:readonly", resource, Pattern::Exact("get".into()), Pattern::Any);
        }
        for resource in RESOURCES.into_iter().filter(|resource| *resource != "extensions") {
            lines.allow("role:admin", resource, Pattern::Any, Pattern::Any);
        }
        // `admin` is only bound to its role, so a policy can deny it things.
        lines.bind("admin", "role:admin");
        lines.bind("role:admin", "role:readonly");
        lines
    }

    fn allow(&mut self, subject: &str, resource: &str, action: Pattern, object: Pattern) {
        let rule = Rule { resource: Pattern::Exact(resource.into()), action, object, allows: true };
        self.rules.entry(subject.to_owned()).or_default().push(rule);
    }

    fn bind(&mut self, subject: &str, role: &str) {
        self.roles.entry(subject.to_owned()).or_default().push(role.to_owned());
    }

    /// Adds a line. Returns a warning if the line is valid but names no known resource.
    fn add(&mut self, line: &str, as_regex: bool) -> Result<Option<String>, PolicyError> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        match fields(line)?.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["g", subject, role] => self.bind(subject, role),
            ["p", subject, resource, action, object, effect @ ("allow" | "deny")] => {
                let rule = Rule {
                    resource: Pattern::compile(resource, as_regex)?,
                    action: Pattern::compile(action, as_regex)?,
                    object: Pattern::compile(object, as_regex)?,
                    allows: effect == "allow",
                };
                let is_known = RESOURCES.iter().any(|known| rule.resource.matches(known));
                self.rules.entry(subject.to_owned()).or_default().push(rule);
                return Ok((!is_known).then(|| format!("no resource {resource}: {}", suggest(resource, RESOURCES))));
            }
            _ => return Err(PolicyError::Shape),
        }
        Ok(None)
    }
}

/// One line of CSV. Quotes protect the commas in an LDAP group's name.
fn fields(line: &str) -> Result<Vec<String>, PolicyError> {
    let (mut fields, mut field, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => field.push('"'),
            '"' => quoted = !quoted,
            ',' if !quoted => fields.push(std::mem::take(&mut field).trim().to_owned()),
            _ => field.push(character),
        }
    }
    fields.push(field.trim().to_owned());
    if quoted { Err(PolicyError::UnclosedQuote) } else { Ok(fields) }
}

/// Decides whether a subject has a permission, from the global policy and the projects' roles.
pub struct Rbac {
    global: Policy,
    /// A project's policy applies only to that project's objects.
    projects: HashMap<String, Policy>,
    default_role: String,
    error: Option<String>,
    /// The claims that hold a user's groups.
    pub scopes: Vec<String>,
}

impl Rbac {
    /// Compiles the policies, and lists their problems. A policy with an unreadable line counts as empty, since that line may be a deny.
    pub fn compile<'a>(
        settings: &BTreeMap<String, String>,
        projects: impl IntoIterator<Item = (&'a str, &'a ProjectSpec)>,
    ) -> (Self, Vec<String>) {
        let setting = |key: &str| settings.get(key).map_or("", |value| value.trim());
        let as_regex = setting("policy.matchMode") == "regex";
        let (mut global, mut problems, mut broken) = (Policy::built_in(), Vec::new(), None);
        if !["", "glob", "regex"].contains(&setting("policy.matchMode")) {
            problems.push("argocd-rbac-cm: policy.matchMode must be glob or regex".into());
            broken = problems.last().cloned();
        }
        for (key, text) in settings {
            if !(key.starts_with("policy.") && key.ends_with(".csv")) {
                if !["policy.default", "policy.matchMode", "scopes"].contains(&key.as_str()) {
                    problems.push(format!("argocd-rbac-cm: {key} is not a key that Swell knows"));
                }
                continue;
            }
            for (index, line) in text.lines().enumerate() {
                let problem = global.add(line, as_regex).unwrap_or_else(|error| {
                    broken = Some(format!("argocd-rbac-cm {key}, line {}: {error}", index + 1));
                    Some(format!("{error}; only the built-in roles apply until it is fixed"))
                });
                problems.extend(problem.map(|problem| format!("argocd-rbac-cm {key}, line {}: {problem}", index + 1)));
            }
        }
        let compile = |(name, project): (&str, _)| match project_policy(name, project, as_regex) {
            Ok(lines) => Some((name.to_owned(), lines)),
            Err(error) => {
                problems.push(format!("project {name}: {error}; its roles grant nothing until it is fixed"));
                None
            }
        };
        let projects = projects.into_iter().filter_map(compile).collect();
        let scopes = Some(setting("scopes")).filter(|scopes| !scopes.is_empty()).unwrap_or("groups");
        let scopes = scopes.split(',').map(|scope| scope.trim_matches(['[', ']', ' ', '"', '\'']).to_owned()).collect();
        let global = if broken.is_some() { Policy::built_in() } else { global };
        (Self { global, projects, default_role: setting("policy.default").to_owned(), error: broken, scopes }, problems)
    }

    /// Why only the built-in roles apply.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Whether any rule of `argocd-rbac-cm` or of a project denies.
    pub fn has_denials(&self) -> bool {
        let layers = std::iter::once(&self.global).chain(self.projects.values());
        layers.flat_map(|lines| lines.rules.values().flatten()).any(|rule| !rule.allows)
    }

    /// The default role, the user and each group are tried separately: a deny wins only within one of them.
    pub fn allows(&self, subject: &Subject, asked: Permission) -> bool {
        let project = match asked.resource {
            "projects" => Some(asked.object),
            resource if IN_PROJECTS.contains(&resource) => asked.object.split_once('/').map(|(project, _)| project),
            _ => None,
        };
        let project = project.and_then(|project| self.projects.get(project));
        let layers = || std::iter::once(&self.global).chain(project);
        let is_allowed = |start: &String| {
            let (mut names, mut next, mut allowed) = (vec![start], 0, false);
            while let Some(&name) = names.get(next) {
                next += 1;
                for rule in layers().filter_map(|lines| lines.rules.get(name)).flatten() {
                    if rule.resource.matches(asked.resource)
                        && rule.action.matches(asked.action)
                        && rule.object.matches(asked.object)
                    {
                        if !rule.allows {
                            return false;
                        }
                        allowed = true;
                    }
                }
                for role in layers().filter_map(|lines| lines.roles.get(name)).flatten() {
                    if !names.contains(&role) {
                        names.push(role);
                    }
                }
            }
            allowed
        };
        let groups = subject.groups.iter().filter(|group| layers().any(|lines| lines.roles.contains_key(*group)));
        [&self.default_role, &subject.name].into_iter().chain(groups).filter(|name| !name.is_empty()).any(is_allowed)
    }
}

fn project_policy(name: &str, project: &ProjectSpec, as_regex: bool) -> Result<Policy, String> {
    let mut lines = Policy::default();
    for role in &project.roles {
        let subject = format!("proj:{name}:{}", role.name);
        lines.allow(&subject, "projects", Pattern::Exact("get".into()), Pattern::Exact(name.into()));
        role.groups.iter().for_each(|group| lines.bind(group.trim_matches('"'), &subject));
        for policy in &role.policies {
            lines.add(policy, as_regex).map_err(|error| format!("role {}: {error}", role.name))?;
        }
    }
    Ok(lines)
}

/// What the API demands of a project's roles: each policy is about that role, and about the project's own objects.
pub fn check_roles(name: &str, project: &ProjectSpec) -> Result<(), PolicyError> {
    for role in &project.roles {
        let subject = format!("proj:{name}:{}", role.name);
        for policy in &role.policies {
            let is_own = matches!(&fields(policy)?[..], [kind, who, resource, _, object, effect]
                if kind == "p" && *who == subject && IN_PROJECTS.contains(&resource.as_str())
                    && object.starts_with(&format!("{name}/")) && ["allow", "deny"].contains(&effect.as_str()));
            if !is_own {
                return Err(PolicyError::OutsideRole { policy: policy.clone(), subject, project: name.into() });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
