//! Tokens that were logged out. They are listed in a Secret on the hub until they expire, and every gateway watches it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_cluster::{Data, Resource};
use swell_manifest::{Digest, Object};

use super::{Caller, now};
use crate::{Api, error::Result, hub, settings::LOGOUTS};

/// A Secret holds 1 MiB. Beyond this, the entries of the user who has the most become one.
const MAX_ENTRIES: usize = 4000;

/// What the list knows a token by. Neither part gives the token away.
#[derive(Clone, Default)]
pub struct TokenId {
    token: String,
    /// The issuer and the subject, which tells an account's logins from its API tokens.
    holder: String,
}

impl TokenId {
    pub fn new(token: &str, claims: &Value) -> Self {
        // Without the signature: one token can have several that are valid.
        let signed = token.rsplit_once('.').map_or(token, |(signed, _)| signed);
        let holder = Digest::of_parts([claims.str_at("/iss"), claims.str_at("/sub")]);
        Self { token: format!("token.{:.32}", Digest::of_bytes(signed)), holder: format!("holder.{holder:.16}") }
    }
}

/// Under a token's key, it voids that token. Under a holder's, all of its tokens that were issued until then.
#[derive(Debug, PartialEq)]
struct Entry {
    holder: String,
    issued: i64,
    expires: i64,
}

impl Entry {
    fn read(text: &str) -> Option<Self> {
        let [holder, issued, expires] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Self { holder: holder.into(), issued: issued.parse().ok()?, expires: expires.parse().ok()? })
    }

    fn write(&self) -> String {
        format!("{} {} {}", self.holder, self.issued, self.expires)
    }
}

pub fn includes(list: &Data, caller: &Caller) -> bool {
    let of_holder = list.get(&caller.id.holder).and_then(|text| Entry::read(text));
    list.contains_key(&caller.id.token) || of_holder.is_some_and(|entry| caller.issued <= entry.issued)
}

/// Returns once this gateway refuses the caller's token. The others follow as their watches do.
pub async fn add(api: &Api, caller: &Caller) -> Result<()> {
    let change = |secret: &mut Value| {
        let decode = |(key, value): (&String, &Value)| {
            Some((key.clone(), String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()?))
        };
        let list: Data = secret["data"].as_object().into_iter().flatten().filter_map(decode).collect();
        let encoded = with(&list, caller, now()).into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text)));
        secret["data"] = json!(encoded.collect::<Data>());
        Ok(())
    };
    hub::edit(&api.hub, &Resource::secrets(), (&api.hub.namespace, LOGOUTS), change).await?;
    api.settle(|world| includes(&world.settings.logouts, caller)).await;
    Ok(())
}

/// The list with the caller's token, and without those that have expired.
fn with(list: &Data, caller: &Caller, now: i64) -> Data {
    let read = list.iter().filter_map(|(key, text)| Some((key.clone(), Entry::read(text)?)));
    let mut entries: BTreeMap<_, _> = read.filter(|(_, entry)| entry.expires > now).collect();
    let (holder, expires) = (caller.id.holder.clone(), caller.expires.unwrap_or(i64::MAX));
    entries.insert(caller.id.token.clone(), Entry { holder, issued: caller.issued, expires });
    if entries.len() > MAX_ENTRIES {
        merge_busiest(&mut entries);
    }
    entries.into_iter().map(|(key, entry)| (key, entry.write())).collect()
}

/// That ends the holder's older sessions too, but nobody else's, and brings no token back.
fn merge_busiest(entries: &mut BTreeMap<String, Entry>) {
    let mut counts = BTreeMap::<&str, usize>::new();
    entries.values().for_each(|entry| *counts.entry(&entry.holder).or_default() += 1);
    let Some((holder, _)) = counts.into_iter().max_by_key(|(_, count)| *count) else { return };
    let mut merged = Entry { holder: holder.to_owned(), issued: 0, expires: 0 };
    entries.retain(|_, entry| {
        if entry.holder == merged.holder {
            merged.issued = merged.issued.max(entry.issued);
            merged.expires = merged.expires.max(entry.expires);
        }
        entry.holder != merged.holder
    });
    entries.insert(merged.holder.clone(), merged);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(user: &str, issued: i64) -> Caller {
        let id = TokenId::new(&format!("{user}.{issued}.signature"), &json!({ "sub": user }));
        Caller { id, issued, expires: Some(issued + 10_000), ..Caller::default() }
    }

    #[test]
    fn only_the_token_itself_is_void_and_it_is_forgotten_when_it_expires() {
        let list = with(&Data::new(), &session("ann", 1), 2);
        assert!(includes(&list, &session("ann", 1)) && !includes(&list, &session("ann", 0)));
        let respelled = TokenId::new("ann.1.other-signature", &Value::Null);
        assert!(includes(&list, &Caller { id: respelled, ..Caller::default() }));
        assert_eq!(with(&list, &session("bob", 10_001), 10_001).len(), 1);
    }

    #[test]
    fn a_user_who_fills_the_list_revives_no_token_and_ends_nobody_elses() {
        let entry = |caller: Caller| with(&Data::new(), &caller, 0);
        let list: Data = (1..MAX_ENTRIES as i64).flat_map(|issued| entry(session("ann", issued))).collect();
        let list = with(&with(&list, &session("bob", 5), 0), &session("ann", 5000), 0);
        assert_eq!(list.len(), 2);
        let is_void = |user, issued| includes(&list, &session(user, issued));
        assert!(is_void("ann", 1) && is_void("ann", 5000) && is_void("bob", 5));
        assert!(!is_void("ann", 5001) && !is_void("bob", 4));
    }
}
