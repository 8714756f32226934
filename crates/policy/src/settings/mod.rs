//! The settings in force, from Argo CD's ConfigMaps and its workloads' flags, and the restrictions among them that
//! cannot be honoured.

mod flags;
mod setting;
mod table;
mod values;
mod workload;

use std::{collections::BTreeMap, fmt, sync::Arc};

use swell_manifest::yaml;

use self::setting::Form;
pub use self::{
    flags::{FLAGS_MAP, Flags, Reading},
    setting::{Component, Origin, Setting, Treatment, Work},
    table::{CONFIG_MAP, NOTIFICATIONS_MAP, PARAMETERS_MAP, RBAC_MAP, TABLE},
    values::{parse_bool, parse_bytes, password_matches},
    workload::{Reference, Workload},
};
use crate::rbac::Rbac;

type Data = BTreeMap<String, String>;

/// A restriction that cannot be honoured, and the work that stops because of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub work: Work,
    /// It names the setting, and the way out.
    pub reason: String,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Until then, Swell stops {}", self.reason, self.work)
    }
}

/// `argocd-cm` and `argocd-cmd-params-cm`, with flags laid over them, and each boolean spelt `true` or `false`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub config: Arc<Data>,
    pub parameters: Arc<Data>,
    pub flags: Flags,
    pub stops: Vec<Stop>,
}

impl Settings {
    pub fn new(config: &Data, parameters: &Data, flags: Flags) -> Self {
        let mut stops = flags.stops.clone();
        let [config, parameters] = [(CONFIG_MAP, config), (PARAMETERS_MAP, parameters)].map(|(map, data)| {
            let mut data = data.clone();
            let overrides = flags.values.iter().filter(|(key, _)| flag_setting(key).is_some_and(|(own, _)| own == map));
            data.extend(overrides.map(|(key, value)| (key.clone(), value.clone())));
            for (key, value) in &mut data {
                let Some(setting) = find(map, key) else { continue };
                normalize(setting.form, value);
                stops.extend(stop_for(setting, value.trim(), &flags.place_of(map, key)));
            }
            Arc::new(data)
        });
        Self { config, parameters, flags, stops }
    }

    /// A key of `argocd-cm`; empty if it is not set.
    pub fn value(&self, key: &str) -> &str {
        self.config.get(key).map_or("", |value| value.trim())
    }

    /// A key of `argocd-cmd-params-cm`; empty if it is not set.
    pub fn parameter(&self, key: &str) -> &str {
        self.parameters.get(key).map_or("", |value| value.trim())
    }

    /// Why this work must not be done.
    pub fn stop(&self, work: Work) -> Option<&Stop> {
        self.stops.iter().find(|stop| stop.work == work)
    }

    /// Whether Applications may be sent to the hub's own cluster.
    pub fn allows_in_cluster(&self) -> bool {
        self.value("cluster.inClusterEnabled") != "false"
    }

    /// The restrictions that depend on the policy in `argocd-rbac-cm`, and cannot be honoured.
    pub fn access_stops(&self, rbac: &Rbac) -> Vec<Stop> {
        let mut stops = Vec::new();
        stops.extend(rbac.error().map(|error| Stop { work: Work::Policy, reason: format!("{error}: correct it") }));
        let oidc = yaml::read_one(self.config.get("oidc.config").map_or("", String::as_str).as_bytes());
        if oidc.is_ok_and(|oidc| oidc["enableUserInfoGroups"] == true) && rbac.has_denials() {
            let reason = "argocd-cm oidc.config: Swell reads groups from the ID token only, so with enableUserInfoGroups a \
                deny rule could miss a user: have the provider put groups into the token, and remove that field";
            stops.push(Stop { work: Work::SingleSignOn, reason: reason.into() });
        }
        stops
    }

    /// The settings that ask for something that Swell lacks or does not know, each with where it is set.
    /// `others` holds the names and the data of the table's other ConfigMaps.
    pub fn not_honoured(&self, others: &[(&str, &Data)]) -> Vec<String> {
        let own = [(CONFIG_MAP, &*self.config), (PARAMETERS_MAP, &*self.parameters)];
        let mut found = Vec::new();
        for (map, data) in own.iter().chain(others) {
            for (key, value) in data.iter().filter(|(_, value)| !value.trim().is_empty()) {
                let is_missed = find(map, key).is_none_or(|setting| {
                    let is_unreadable = setting.form == Form::Switch && !matches!(value.as_str(), "true" | "false");
                    is_unreadable || (setting.treatment == Treatment::Unsupported && value.trim() != setting.default)
                });
                if is_missed {
                    found.push(self.flags.place_of(map, key));
                }
            }
        }
        found
    }
}

fn find(map: &str, key: &str) -> Option<&'static Setting> {
    TABLE.into_iter().find(|(name, _)| *name == map)?.1.iter().find(|setting| setting.names(key))
}

/// The settings that a flag or a variable can give, each with its ConfigMap's name.
fn flag_settings() -> impl Iterator<Item = (&'static str, &'static Setting, Origin)> {
    TABLE.into_iter().flat_map(|(map, rows)| rows.iter().filter_map(move |row| Some((map, row, row.origin?))))
}

fn flag_setting(key: &str) -> Option<(&'static str, Origin)> {
    flag_settings().find(|(_, setting, _)| setting.key == key).map(|(map, _, origin)| (map, origin))
}

/// A value that cannot be read stays as it is.
fn normalize(form: Form, value: &mut String) {
    let lower = value.trim().to_lowercase();
    let read = match form {
        Form::Bool => parse_bool(&lower),
        Form::Switch => lower.parse().ok(),
        Form::Text | Form::List(_) | Form::Presence => None,
    };
    if let Some(read) = read {
        *value = read.to_string();
    }
}

fn stop_for(setting: &Setting, value: &str, place: &str) -> Option<Stop> {
    if value.is_empty() || value == setting.default {
        return None;
    }
    if let Treatment::Stops(work) = setting.treatment {
        let why = setting.meaning.replace('`', "");
        return Some(Stop { work, reason: format!("{place} cannot be honoured, since {why}: remove it") });
    }
    let (check, work) = setting.check?;
    Some(Stop { work, reason: format!("{place}: {}: correct it", check(value)?) })
}

#[cfg(test)]
mod tests;
