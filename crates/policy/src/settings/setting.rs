//! What the table says about one setting.

use std::fmt;

/// One of Argo CD's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Controller,
    SetController,
    RepoServer,
    Server,
    Notifications,
}

impl Component {
    pub const ALL: [Self; 5] =
        [Self::Controller, Self::SetController, Self::RepoServer, Self::Server, Self::Notifications];

    /// The name of its program, with which the name of its workload starts too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "argocd-application-controller",
            Self::SetController => "argocd-applicationset-controller",
            Self::RepoServer => "argocd-repo-server",
            Self::Server => "argocd-server",
            Self::Notifications => "argocd-notifications",
        }
    }

    /// The work that its flags can restrict.
    pub(super) fn work(self) -> Work {
        match self {
            Self::Controller => Work::Applications,
            Self::SetController => Work::Sets,
            Self::RepoServer => Work::Renders,
            Self::Server => Work::ApiSyncs,
            Self::Notifications => Work::Notifications,
        }
    }
}

/// What stops when a restriction cannot be honoured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Applications,
    Renders,
    Sets,
    GitHosts,
    Notifications,
    ApiSyncs,
    PasswordChanges,
    SingleSignOn,
    Policy,
    Tls,
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Applications => "all Applications",
            Self::Renders => "rendering",
            Self::Sets => "all ApplicationSets",
            Self::GitHosts => "pullRequest and scmProvider generators",
            Self::Notifications => "notifications",
            Self::ApiSyncs => "syncs through the API",
            Self::PasswordChanges => "password changes",
            Self::SingleSignOn => "single sign-on",
            Self::Policy => "all roles but the built-in ones",
            Self::Tls => "the gateway's TLS port",
        })
    }
}

/// What Swell does about a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It holds the name of the manual's page that tells more.
    Honoured(&'static str),
    /// It is a restriction that Swell cannot honour. Any value but the default stops that work.
    Stops(Work),
    /// It turns on a feature that Swell lacks. Ignoring it permits nothing that Argo CD would forbid.
    Unsupported,
    /// It tunes a part that Swell does not have, or does in its own way.
    Unneeded,
}

/// How a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Taken as it is. Where that is `true` or `false`, Argo CD takes no other spelling either.
    Text,
    /// A boolean, as Go's ParseBool reads it.
    Bool,
    /// `true` or `false` in any case, as Argo CD reads a variable.
    Switch,
    /// Items between these separators. Its flag may be repeated.
    List(&'static str),
    /// It may hold a password, and only whether it is set matters.
    Presence,
}

/// Returns what is wrong with a value.
pub(super) type Check = fn(&str) -> Option<String>;

/// Where one of Argo CD's workloads takes a setting from, besides a ConfigMap.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub component: Component,
    /// The flag's name without its dashes. Empty if there is only a variable.
    pub flag: &'static str,
    /// The environment variable's name. Empty if there is only a flag.
    pub variable: &'static str,
}

/// A row of the table.
#[derive(Clone, Copy)]
pub struct Setting {
    /// A `*` stands for anything. A row that Swell does not read may list several keys, with spaces.
    pub key: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    pub treatment: Treatment,
    pub origin: Option<Origin>,
    pub(super) form: Form,
    /// For a restriction: what finds a value unreadable, and the work that then stops.
    pub(super) check: Option<(Check, Work)>,
}

type Text = &'static str;

const fn row(key: Text, default: Text, meaning: Text, treatment: Treatment) -> Setting {
    Setting { key, default, meaning, treatment, origin: None, form: Form::Text, check: None }
}

pub(super) const fn honoured(key: Text, default: Text, meaning: Text, page: Text) -> Setting {
    row(key, default, meaning, Treatment::Honoured(page))
}

pub(super) const fn stops(key: Text, default: Text, work: Work, meaning: Text) -> Setting {
    row(key, default, meaning, Treatment::Stops(work))
}

pub(super) const fn unsupported(key: Text, default: Text, meaning: Text) -> Setting {
    row(key, default, meaning, Treatment::Unsupported)
}

pub(super) const fn unneeded(key: Text, meaning: Text) -> Setting {
    row(key, "", meaning, Treatment::Unneeded)
}

impl Setting {
    pub(super) const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub(super) const fn on(self, component: Component, flag: Text, variable: Text) -> Self {
        Self { origin: Some(Origin { component, flag, variable }), ..self }
    }

    pub(super) const fn checked(self, check: Check, work: Work) -> Self {
        Self { check: Some((check, work)), ..self }
    }

    /// The work that stops if its value cannot be read.
    pub fn guards(&self) -> Option<Work> {
        self.check.map(|(_, work)| work)
    }

    pub(super) fn names(&self, key: &str) -> bool {
        self.key.split(' ').any(|pattern| match pattern.split_once('*') {
            Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => key == pattern,
        })
    }
}
