//! Values that are written differently and mean the same, such as the quantities `0.5` and `500m`.
//!
//! The API server cannot tell for a custom resource, whose operator rewrites it through Go types. `knownTypeFields`
//! names those types.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_api::parse_duration;
use swell_manifest::ObjectKey;

/// The fields of core types that hold a quantity, or a map of quantities.
const QUANTITIES: [&str; 15] = [
    "allocatable",
    "allocatedResources",
    "capacity",
    "default",
    "defaultRequest",
    "divisor",
    "hard",
    "limits",
    "max",
    "maxLimitRequestRatio",
    "min",
    "overhead",
    "requests",
    "sizeLimit",
    "used",
];

/// The switches and numbers of core types for which `false` or 0 is the same as nothing. For the others it is not.
const OMITTED_WHEN_ZERO: [&str; 14] = [
    "failureThreshold",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "nodePort",
    "periodSeconds",
    "readOnly",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
];

/// One entry of `knownTypeFields`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownTypeField {
    /// With dots, as in `spec.template.spec`. It leads through every item of a list.
    pub field: String,
    pub r#type: String,
}

/// How the values at a place are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Quantity,
    Duration,
    /// A struct of `core/v1`.
    Core,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "core/Quantity" | "core/v1/ResourceList" => Some(Self::Quantity),
            "meta/v1/Duration" => Some(Self::Duration),
            _ => name.starts_with("core/v1/").then_some(Self::Core),
        }
    }
}

/// What holds with no setting.
pub(super) fn respell_built_in(key: &ObjectKey, predicted: &mut Value, live: &Value) {
    match (key.group.as_str(), key.kind.as_str()) {
        ("argoproj.io", "Rollout") => respell_at("spec.template.spec", Type::Core, predicted, live),
        // A write through autoscaling/v1 moves the CPU metric to the end. The order has no meaning.
        ("autoscaling", "HorizontalPodAutoscaler") => {
            let sorted = |metrics: &Value| {
                let mut texts: Vec<_> = metrics.as_array().into_iter().flatten().map(Value::to_string).collect();
                texts.sort();
                texts
            };
            if let Some((predicted, live)) = predicted.pointer_mut("/spec/metrics").zip(live.pointer("/spec/metrics"))
                && sorted(predicted) == sorted(live)
            {
                predicted.clone_from(live);
            }
        }
        _ => {}
    }
}

/// Gives the values below `path` their live spelling, wherever they mean the same.
pub(super) fn respell_at(path: &str, r#type: Type, predicted: &mut Value, live: &Value) {
    match (predicted, live) {
        (predicted, live) if path.is_empty() => respell(r#type, predicted, live),
        (Value::Array(items), Value::Array(live)) => {
            items.iter_mut().zip(live).for_each(|(item, live)| respell_at(path, r#type, item, live));
        }
        (predicted, live) => {
            let (name, rest) = path.split_once('.').unwrap_or((path, ""));
            if let Some((predicted, live)) = predicted.get_mut(name).zip(live.get(name)) {
                respell_at(rest, r#type, predicted, live);
            }
        }
    }
}

fn respell(r#type: Type, predicted: &mut Value, live: &Value) {
    match (predicted, live) {
        (Value::Array(items), Value::Array(live)) => {
            items.iter_mut().zip(live).for_each(|(item, live)| respell(r#type, item, live));
        }
        (Value::Object(fields), Value::Object(live)) => {
            if r#type == Type::Core {
                fields.retain(|name, field| live.contains_key(name) || !is_omitted(name, field));
            }
            for (name, live) in live {
                let holds_quantities = r#type == Type::Core && QUANTITIES.contains(&name.as_str());
                match fields.get_mut(name) {
                    // Any value is a value there, even an empty one.
                    Some(_) if matches!(name.as_str(), "annotations" | "labels" | "matchLabels" | "nodeSelector") => {}
                    Some(field) => respell(if holds_quantities { Type::Quantity } else { r#type }, field, live),
                    None if r#type == Type::Core && is_omitted(name, live) => {
                        fields.insert(name.clone(), live.clone());
                    }
                    None => {}
                }
            }
        }
        (predicted, live) => {
            let meaning = |value: &Value| match r#type {
                Type::Quantity => nanounits(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
                Type::Duration => parse_duration(value.as_str()?).ok()?.as_nanos().try_into().ok(),
                Type::Core => None,
            };
            if meaning(live).is_some_and(|live| meaning(predicted) == Some(live)) {
                predicted.clone_from(live);
            }
        }
    }
}

/// Whether Go's types read this value as they read none.
fn is_omitted(name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        // An empty class asks for none, where a missing one asks for the default.
        Value::String(text) => text.is_empty() && !name.ends_with("ClassName"),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => {
            matches!(name, "annotations" | "labels" | "limits" | "metadata" | "nodeSelector" | "requests" | "resources")
                && fields.values().all(|field| field.is_null() || field.as_object().is_some_and(|map| map.is_empty()))
        }
        zero => (*zero == false || *zero == 0) && OMITTED_WHEN_ZERO.contains(&name),
    }
}

/// A quantity in billionths, rounded up as Kubernetes rounds it.
fn nanounits(text: &str) -> Option<i128> {
    let end = text.find(|letter: char| !letter.is_ascii_digit() && !"+-.".contains(letter)).unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(name, _)| **name == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(-3..).find(|(name, _)| **name == suffix);
    let (factor, exponent): (i128, i32) = match (binary, decimal) {
        (Some((_, power)), _) => (1024_i128.pow(power), 0),
        (_, Some((_, power))) => (1, 3 * power),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let exponent = exponent.checked_add(9)?.checked_sub(fraction.len().try_into().ok()?)?;
    let (value, scale) = (digits.checked_mul(factor)?, 10_i128.checked_pow(exponent.unsigned_abs())?);
    if exponent >= 0 { value.checked_mul(scale) } else { Some(value / scale + (value % scale).signum()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_same(r#type: Type, mut written: Value, live: Value) -> bool {
        respell_at("", r#type, &mut written, &live);
        written == live
    }

    #[test]
    fn quantities_and_durations_are_compared_by_amount() {
        for (written, live) in [("0.5", "500m"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), ("1000M", "1G"), ("0.1n", "1n")] {
            assert!(is_same(Type::Quantity, written.into(), live.into()), "{written}");
        }
        assert!(is_same(Type::Quantity, json!({"cpu": 0.5, "pods": 2}), json!({"cpu": "500m", "pods": "2"})));
        for (written, live) in [("0.5", "501m"), ("1G", "1Gi"), ("1m", "1M"), ("x", "y"), ("1e99", "1e98"), ("", "0")] {
            assert!(!is_same(Type::Quantity, written.into(), live.into()), "{written}");
        }
        assert!(is_same(Type::Duration, "90m".into(), "1h30m0s".into()));
        assert!(!is_same(Type::Duration, "90m".into(), "1h".into()));
    }

    #[test]
    fn a_core_type_loses_only_what_means_nothing() {
        let pod = |container: Value| json!({"containers": [container]});
        let written = json!({"tty": false, "args": [], "resources": {"limits": {"cpu": "0.5"}}});
        assert!(is_same(Type::Core, pod(written), pod(json!({"resources": {"limits": {"cpu": "500m"}}}))));
        assert!(is_same(Type::Core, pod(json!({})), pod(json!({"resources": {}}))));
        for (written, live) in [
            (json!({"env": [{"value": "0.5"}]}), json!({"env": [{"value": "500m"}]})),
            (json!({"securityContext": {"allowPrivilegeEscalation": false}}), json!({"securityContext": {}})),
            (json!({"securityContext": {"runAsUser": 0}}), json!({"securityContext": {}})),
            (json!({"nodeSelector": {"edge": ""}}), json!({"nodeSelector": {}})),
            (json!({"storageClassName": ""}), json!({})),
            (json!({"emptyDir": {}}), json!({})),
        ] {
            assert!(!is_same(Type::Core, pod(written.clone()), pod(live)), "{written}");
        }
    }

    #[test]
    fn an_autoscalers_metrics_have_no_order() {
        let key = ObjectKey::new("autoscaling", "HorizontalPodAutoscaler", "shop", "web");
        let with = |metrics: &[&str]| json!({"spec": {"metrics": metrics}});
        for (written, is_same) in [(["cpu", "memory"], true), (["cpu", "cpu"], false)] {
            let (mut predicted, live) = (with(&written), with(&["memory", "cpu"]));
            respell_built_in(&key, &mut predicted, &live);
            assert_eq!(predicted == live, is_same);
        }
    }
}
