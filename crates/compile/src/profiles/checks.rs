//! Looks at objects on a cluster, for health checks and events.

use std::sync::Arc;

use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Filter, Objects, Pass, Stop,
    json::{is_on, or},
    pass::{Result, name_of},
};

/// What a check or a resource selector names. `name` is empty for all.
pub fn select(pass: &Pass, server: &str, selector: &Value, name: &str) -> Result<Vec<Arc<Value>>> {
    let api_version = format!("{}/{}", selector.str_at("/group"), selector.str_at("/version"));
    let objects = Objects::typed(&api_version, selector.kind()).on(server).named(selector.str_at("/namespace"), name);
    let passes = |object: &Value, filter: &Value| {
        let found = object.label(filter.str_at("/key"));
        match filter.str_at("/operation") {
            "Equal" => found == Some(filter.str_at("/value")),
            "Different" => found != Some(filter.str_at("/value")),
            "Has" => found.is_some(),
            _ => found.is_none(),
        }
    };
    let mut found = pass.list(objects, Filter::All)?;
    found.retain(|object| selector.list_at("/labelFilters").iter().all(|filter| passes(object, filter)));
    Ok(found)
}

pub fn evaluate(script: &str, object: &Value) -> Result<Value> {
    swell_health::evaluate(script, object)
        .map_err(|error| Stop::failed("ScriptError", format!("on {}: {error}", name_of(object))))
}

/// Those of `checks` that are for this feature. `within` is the only namespace that they may look at, if any.
pub fn run(pass: &Pass, server: &str, within: &str, checks: &[Value], feature: &str) -> Result {
    for check in checks.iter().filter(|check| check["featureID"] == feature) {
        let about = |stop: Stop| stop.about(format!("check {}", check.str_at("/name")));
        let mut found = select(pass, server, check, "").map_err(about)?;
        found.retain(|object| within.is_empty() || object.namespace() == within);
        if found.is_empty() {
            return Err(about(Stop::Waiting(format!("there is no such {} yet", check.kind()))));
        }
        for object in found.iter().filter(|_| !check.str_at("/script").is_empty()) {
            let verdict = evaluate(check.str_at("/script"), object).map_err(about)?;
            if !is_on(&verdict, "/healthy") {
                return Err(about(Stop::Waiting(format!(
                    "{}: {}",
                    name_of(object),
                    or(verdict.str_at("/message"), "not healthy")
                ))));
            }
        }
    }
    Ok(())
}
