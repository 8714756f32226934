//! Finds an Application's subscribers in its annotations, its project's, and the ConfigMap's `subscriptions`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use swell_cluster::Data;

use crate::{
    config::{CONFIG_MAP, Config},
    fields::{self, Problems},
    receivers::Destination,
};

const PREFIX: &str = "notifications.argoproj.io/";
const OLD_SUFFIX: &str = "recipients.argocd-notifications.argoproj.io";
/// The most subscriptions that one Application may have. Each is a trigger and a recipient.
const MAX_SUBSCRIPTIONS: usize = 100;

/// Sends the messages of one trigger to one destination.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    pub trigger: String,
    pub to: Destination,
}

fn strings(map: &Value) -> Data {
    Data::deserialize(map).unwrap_or_default()
}

/// Lists the subscriptions that one set of settings serves. Those with an unknown trigger or service are left out, and
/// are reported unless `other` has both.
pub fn of(
    app: &Value,
    project: &Value,
    config: &Config,
    other: Option<&Config>,
    problems: &Problems,
) -> Vec<Subscription> {
    let mut all = BTreeSet::new();
    let defaults = |service: &str| {
        config.default_triggers.get(service).or(config.default_triggers.get("")).map_or(&[][..], Vec::as_slice)
    };
    let mut add = |triggers: &[String], service: &str, recipient: &str| {
        if triggers.is_empty() && !other.is_some_and(|other| other.receivers.contains_key(service)) {
            let problem = format!("a subscription to {service} names no trigger, and there are no defaultTriggers");
            problems.borrow_mut().push(problem);
        }
        let to = Destination { service: service.into(), recipient: recipient.into(), tenant: config.tenant.clone() };
        all.extend(triggers.iter().map(|trigger| Subscription { trigger: trigger.clone(), to: to.clone() }));
    };

    let labels = strings(&app["metadata"]["labels"]);
    for global in config.subscriptions.iter().filter(|global| global.selector.matches(&labels)) {
        for recipient in &global.recipients {
            let (service, recipient) = recipient.split_once(':').unwrap_or((recipient, ""));
            add(if global.triggers.is_empty() { defaults("") } else { &global.triggers }, service, recipient);
        }
    }
    for (key, value) in [app, project].into_iter().flat_map(|object| strings(&object["metadata"]["annotations"])) {
        let name = key.strip_prefix(PREFIX).unwrap_or_default();
        if let Some(rest) = name.strip_prefix("subscribe.") {
            let (triggers, service) = match Vec::from_iter(rest.split('.'))[..] {
                [trigger, service, ..] => (vec![trigger.to_owned()], service),
                _ => (defaults(rest).to_vec(), rest),
            };
            let recipients = value.split(';').map(str::trim).filter(|name| !name.is_empty() || value.is_empty());
            recipients.for_each(|recipient| add(&triggers, service, recipient));
        } else if name.starts_with("subscriptions") {
            let entries = fields::read_yaml(&key, &value, problems).unwrap_or_default();
            for mut entry in fields::records(&key, entries, problems) {
                let triggers = entry.texts("trigger");
                for mut destination in entry.records("destinations") {
                    let service = destination.text("service");
                    for recipient in destination.texts("recipients") {
                        add(if triggers.is_empty() { defaults(&service) } else { &triggers }, &service, &recipient);
                    }
                }
            }
        } else if key.ends_with(OLD_SUFFIX) {
            problems.borrow_mut().push(format!("{key} is not honoured: use {PREFIX}subscribe.TRIGGER.SERVICE"));
        }
    }

    let mut problems = problems.borrow_mut();
    let is_served = |Subscription { trigger, to }: &Subscription| {
        let missing = match (config.triggers.contains_key(trigger), config.receivers.contains_key(&to.service)) {
            (true, true) => return true,
            (false, _) => format!("trigger {trigger}"),
            (_, false) => format!("usable service {}", to.service),
        };
        if !other.is_some_and(|other| other.triggers.contains_key(trigger) && other.receivers.contains_key(&to.service))
        {
            problems
                .push(format!("it is subscribed to {trigger} for {}, but {CONFIG_MAP} has no {missing}", to.service));
        }
        false
    };
    let mut all: Vec<_> = all.into_iter().filter(is_served).collect();
    if all.len() > MAX_SUBSCRIPTIONS {
        problems.push(format!("only {MAX_SUBSCRIPTIONS} of its {} subscriptions are served", all.len()));
        all.truncate(MAX_SUBSCRIPTIONS);
    }
    all
}
