//! The tokens of a project's roles.
//!
//! As in Argo CD, the project's status lists them too, because a sync from Git replaces the roles in its spec. A token
//! holds while its role exists and either list has it. Git may also bring back the entry of a token that was deleted,
//! so an annotation remembers those.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use swell_api::JwtToken;
use swell_manifest::Object;

use crate::error::{Code, Error, Result};

const IN_STATUS: &str = "/status/jwtTokensByRole";
const REVOKED: &str = "swell.cd/revoked-tokens";
/// An object's annotations hold 256 KiB, and an id up to 200 bytes.
const MAX_REVOKED: usize = 500;

#[derive(PartialEq, Serialize, Deserialize)]
struct Revoked {
    role: String,
    id: String,
    iat: i64,
}

fn revoked(project: &Value) -> Vec<Revoked> {
    project.annotation(REVOKED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn role_names(project: &Value) -> Vec<String> {
    project.list_at("/spec/roles").iter().map(|role| role.str_at("/name").to_owned()).collect()
}

/// Returns the tokens that hold, or `None` if there is no such role.
fn listed(project: &Value, role: &str) -> Option<Vec<JwtToken>> {
    let in_spec = project.list_at("/spec/roles").iter().find(|own| own["name"] == role)?.list_at("/jwtTokens");
    let in_status = project["status"]["jwtTokensByRole"][role].list_at("/items");
    let revoked = revoked(project);
    let mut tokens = Vec::new();
    for mut token in in_status.iter().chain(in_spec).filter_map(|entry| JwtToken::deserialize(entry).ok()) {
        // Argo CD names a token that has no id after its time.
        if token.id.is_empty() {
            token.id = token.iat.to_string();
        }
        let is_revoked = revoked.iter().any(|it| it.role == role && it.id == token.id && it.iat == token.iat);
        if !is_revoked && !tokens.iter().any(|it: &JwtToken| it.id == token.id && it.iat == token.iat) {
            tokens.push(token);
        }
    }
    Some(tokens)
}

/// Whether the token with these claims holds. Both must fit, or a revoked token would pass for a later one of its id.
pub fn holds(project: &Value, role: &str, id: &str, issued: i64) -> bool {
    let is_same = |token: &JwtToken| match token.iat {
        0 => token.id == id,
        iat => iat == issued && (token.id == id || id.is_empty() || token.id == iat.to_string()),
    };
    listed(project, role).is_some_and(|tokens| tokens.iter().any(is_same))
}

/// Lists the tokens that hold in the status, and no others. It leaves the spec alone, which may be Git's.
pub fn record_in_status(project: &mut Value) {
    let mut by_role = Map::new();
    for role in role_names(project) {
        let tokens = listed(project, &role).unwrap_or_default();
        // Argo CD keeps an empty entry for each role, and would write it again.
        match &project["status"]["jwtTokensByRole"][&role] {
            Value::Null if tokens.is_empty() => {}
            entry if tokens.is_empty() && entry.list_at("/items").is_empty() => {
                by_role.insert(role, entry.clone());
            }
            _ => {
                by_role.insert(role, json!({"items": tokens}));
            }
        }
    }
    if !by_role.is_empty() || project.pointer(IN_STATUS).is_some_and(Value::is_object) {
        project["status"]["jwtTokensByRole"] = by_role.into();
    }
}

/// Returns the project as the API shows it, with every token in both places.
pub fn shown(mut project: Value) -> Value {
    for role in role_names(&project) {
        let tokens = listed(&project, &role).unwrap_or_default();
        if !tokens.is_empty() {
            store(&mut project, &role, &tokens);
        }
    }
    project
}

fn store(project: &mut Value, role: &str, tokens: &[JwtToken]) {
    let roles = project.pointer_mut("/spec/roles").and_then(Value::as_array_mut).into_iter().flatten();
    // A null takes an empty list out, as Argo CD does.
    let tokens = if tokens.is_empty() { Value::Null } else { json!(tokens) };
    roles.filter(|own| own["name"] == role).for_each(|own| json_patch::merge(own, &json!({"jwtTokens": tokens})));
    // The status has no schema, so it may hold anything here.
    json_patch::merge(project, &json!({"status": {"jwtTokensByRole": {role: {"items": tokens}}}}));
}

fn no_role(role: &str) -> Error {
    Error::not_found(format!("the project has no role '{role}'"))
}

/// Adds a token. Its time is moved past that of any revoked token of the same id.
pub fn add(project: &mut Value, role: &str, mut token: JwtToken) -> Result<()> {
    let mut tokens = listed(project, role).ok_or_else(|| no_role(role))?;
    if tokens.iter().any(|known| known.id == token.id) {
        return Err(Error::new(Code::AlreadyExists, format!("the role already has a token with id '{}'", token.id)));
    }
    let namesakes = revoked(project).into_iter().filter(|it| it.role == role && it.id == token.id);
    token.iat = namesakes.map(|it| it.iat.saturating_add(1)).fold(token.iat, i64::max);
    tokens.push(token);
    store(project, role, &tokens);
    Ok(())
}

pub fn find(project: &Value, role: &str, id: &str) -> Option<JwtToken> {
    listed(project, role)?.into_iter().find(|token| token.id == id)
}

/// Revokes the token with this id or, if that is empty, the first that was issued at this time.
pub fn revoke(project: &mut Value, role: &str, id: &str, issued: i64) -> Result<()> {
    let tokens = listed(project, role).ok_or_else(|| no_role(role))?;
    let meant = tokens.iter().find(|token| if id.is_empty() { token.iat == issued } else { token.id == id });
    let id = meant.ok_or_else(|| Error::not_found("the role has no such token"))?.id.clone();
    let (gone, kept): (Vec<_>, Vec<_>) = tokens.into_iter().partition(|token| token.id == id);
    let mut revoked = revoked(project);
    revoked.extend(gone.into_iter().map(|token| Revoked { role: role.into(), id: token.id, iat: token.iat }));
    revoked.drain(..revoked.len().saturating_sub(MAX_REVOKED));
    project.set_annotation(REVOKED, json!(revoked).to_string());
    store(project, role, &kept);
    Ok(())
}

/// Applies an update through the API, which `take_over` copies. As in Argo CD, the tokens are then those that `sent`
/// lists in either place. What is revoked stays so.
pub fn update(project: &mut Value, sent: &Value, take_over: impl FnOnce(&mut Value)) {
    let revoked = project.annotation(REVOKED).map(String::from);
    take_over(project);
    if let Some(revoked) = revoked {
        project.set_annotation(REVOKED, &revoked);
    }
    if let Some(in_status) = project.pointer_mut(IN_STATUS) {
        *in_status = sent.pointer(IN_STATUS).and_then(Value::as_object).cloned().unwrap_or_default().into();
    }
    record_in_status(project);
}

/// Returns a project that a user sent, without the annotation that only Swell writes.
pub fn without_revocations(mut sent: Value) -> Value {
    sent.remove_annotation(REVOKED);
    sent
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(in_spec: Value) -> Value {
        json!({"metadata": {"name": "team"}, "spec": {"roles": [{"name": "ci", "jwtTokens": in_spec}]}})
    }

    fn token(id: &str, iat: i64) -> JwtToken {
        JwtToken { id: id.into(), iat, exp: 0 }
    }

    fn sync_from_git(stored: &mut Value, in_spec: Value) {
        stored["spec"] = project(in_spec)["spec"].take();
        record_in_status(stored);
    }

    #[test]
    fn a_token_outlives_whatever_git_lists() {
        for in_git in [Value::Null, json!([]), json!([token("other", 1)])] {
            let mut issued = project(Value::Null);
            add(&mut issued, "ci", token("a", 5)).unwrap();
            let mut only_in_spec = project(json!([token("a", 5)]));
            record_in_status(&mut only_in_spec);
            for mut stored in [issued, only_in_spec] {
                sync_from_git(&mut stored, in_git.clone());
                assert!(holds(&stored, "ci", "a", 5), "{stored}");
                assert_eq!(shown(stored)["spec"]["roles"][0]["jwtTokens"][0]["id"], "a");
            }
        }
    }

    #[test]
    fn a_revoked_token_stays_revoked() {
        let mut stored = project(json!([token("a", 5), token("b", 5)]));
        let old_copy = shown(stored.clone());
        revoke(&mut stored, "ci", "a", 0).unwrap();
        assert!(!holds(&stored, "ci", "a", 5) && holds(&stored, "ci", "b", 5));

        sync_from_git(&mut stored, json!([token("a", 5)]));
        assert!(!holds(&stored, "ci", "a", 5));
        update(&mut stored, &old_copy, |stored| *stored = old_copy.clone());
        assert!(!holds(&stored, "ci", "a", 5));
        add(&mut stored, "ci", token("a", 5)).unwrap();
        assert!(!holds(&stored, "ci", "a", 5) && holds(&stored, "ci", "a", 6));
    }

    #[test]
    fn a_role_takes_its_tokens_with_it() {
        let mut stored = project(Value::Null);
        add(&mut stored, "ci", token("a", 5)).unwrap();
        stored["spec"] = json!({});
        assert!(!holds(&stored, "ci", "a", 5));
        record_in_status(&mut stored);
        sync_from_git(&mut stored, Value::Null);
        assert!(!holds(&stored, "ci", "a", 5));
    }

    #[test]
    fn an_update_keeps_the_tokens_that_it_lists_in_either_place() {
        let stored = shown(project(json!([token("a", 5)])));
        let mut with_status = project(Value::Null);
        with_status["status"] = stored["status"].clone();
        for (sent, is_kept) in [(with_status, true), (project(Value::Null), false)] {
            let mut stored = stored.clone();
            update(&mut stored, &sent, |stored| stored["spec"] = sent["spec"].clone());
            assert_eq!(holds(&stored, "ci", "a", 5), is_kept);
        }
    }

    #[test]
    fn argo_cds_tokens_without_an_id_go_by_their_time() {
        for entry in [json!({"iat": 5}), json!({"iat": 5, "id": "5"})] {
            let mut stored = project(json!([entry]));
            assert!(holds(&stored, "ci", "", 5) && !holds(&stored, "ci", "", 6));
            revoke(&mut stored, "ci", "", 5).unwrap();
            assert!(!holds(&stored, "ci", "", 5));
        }
    }

    #[test]
    fn a_project_without_tokens_is_not_written() {
        let mut from_argo = project(Value::Null);
        from_argo["status"] = json!({"jwtTokensByRole": {"ci": {}}});
        for stored in [project(Value::Null), from_argo, Value::Null] {
            let mut recorded = stored.clone();
            record_in_status(&mut recorded);
            assert_eq!(recorded, stored);
        }
    }
}
