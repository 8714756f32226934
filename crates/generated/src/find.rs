//! Compares two renders of the same inputs.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashMap},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{
    Field,
    encoding::decode,
    hashes::{GivenPassword, is_hash, is_hash_of},
    holes,
    pem::Blocks,
};

/// A Secret's own encoding, and a chart's on top of it.
const MAX_LAYERS: u8 = 2;
/// This many bcrypt checks take up to five seconds.
const MAX_BCRYPT_CHECKS: usize = 64;
/// Shorter text turns up in a name by chance.
const MIN_NAME_PART: usize = 4;

/// An object that differs between two renders.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Varying {
    /// For a hook with `generateName`, the name is that prefix.
    pub object: ObjectKey,
    pub generated: Vec<Field>,
    /// The pointers of the fields that cannot be kept, and so follow each render.
    pub others: Vec<String>,
}

/// A generated field, with the index of its object and the first render's text.
struct Found {
    object: usize,
    field: Field,
    text: String,
    is_kept: bool,
}

impl Found {
    fn holes(&self) -> Vec<&str> {
        self.field.holes_in(&self.text).into_iter().map(|hole| &self.text[hole]).collect()
    }
}

#[derive(Default)]
struct Search {
    objects: Vec<Varying>,
    found: Vec<Found>,
    /// The names that are generated themselves.
    names: Vec<String>,
}

/// The objects that differ, in the order of the first render.
pub fn find(first: &[Value], second: &[Value]) -> Vec<Varying> {
    let by_key: HashMap<_, _> = second.iter().map(|object| (key_of(object), object)).collect();
    let last: HashMap<_, _> = first.iter().map(key_of).zip(0..).collect();
    let mut search = Search::default();
    for (index, object) in first.iter().enumerate() {
        let key = key_of(object);
        // Of two objects with one name the last counts.
        if last[&key] != index || by_key.get(&key) == Some(&object) {
            continue;
        }
        let by_place = second.get(index).filter(|other| other.kind() == object.kind());
        let other = by_key.get(&key).copied().or(by_place);
        let mut varying = Varying { object: key.clone(), ..Varying::default() };
        if !by_key.contains_key(&key) {
            varying.others.push("/metadata/name".into());
            search.names.push(key.name);
        }
        search.objects.push(varying);
        if let Some(other) = other {
            search.compare(&as_stored(object), &as_stored(other), "");
        }
    }
    search.let_names_change();
    search.trace_hashes(first);

    for Found { object, field, is_kept, .. } in search.found {
        let varying = &mut search.objects[object];
        if is_kept { varying.generated.push(field) } else { varying.others.push(field.pointer) }
    }
    search.objects
}

fn key_of(object: &Value) -> ObjectKey {
    let key = ObjectKey::of(object);
    if key.name.is_empty() { ObjectKey { name: object.str_at("/metadata/generateName").into(), ..key } } else { key }
}

/// With a Secret's `stringData` under `data`.
fn as_stored(object: &Value) -> Value {
    let mut stored = object.clone();
    if let Some(strings) = object["stringData"].as_object()
        && (object.group(), object.kind()) == ("", "Secret")
        && (object["data"].is_object() || object["data"].is_null())
    {
        stored["stringData"] = Value::Null;
        for (key, text) in strings {
            stored["data"][key] = STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
    stored
}

impl Search {
    fn compare(&mut self, first: &Value, second: &Value, at: &str) {
        match (first, second) {
            _ if first == second || matches!(at, "/metadata/name" | "/metadata/generateName") => {}
            (Value::Object(ours), Value::Object(theirs)) => {
                if !ours.keys().eq(theirs.keys()) {
                    self.cannot_keep(at);
                }
                for (key, field, other) in ours.iter().filter_map(|(key, field)| Some((key, field, theirs.get(key)?))) {
                    self.compare(field, other, &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")));
                }
            }
            (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                self.compare_items(ours, theirs, at)
            }
            (Value::String(ours), Value::String(theirs)) => self.compare_texts(ours, theirs, at),
            (Value::Number(_) | Value::String(_), Value::Number(_) | Value::String(_)) => {
                let field = Field::whole(at.to_owned());
                self.add(field.text_of(first).unwrap_or_default(), field);
            }
            _ => self.cannot_keep(at),
        }
    }

    /// A range over `keys` gives the same items in any order.
    fn compare_items(&mut self, ours: &[Value], theirs: &[Value], at: &str) {
        let identity = |item: &Value| item.get("name").unwrap_or(item).to_string();
        let by_identity: HashMap<_, _> = theirs.iter().map(|item| (identity(item), item)).collect();
        let identities: BTreeSet<_> = ours.iter().map(identity).collect();
        let are_same_items =
            identities.len() == ours.len() && identities.iter().all(|one| by_identity.contains_key(one));
        if are_same_items && !ours.iter().map(identity).eq(theirs.iter().map(identity)) {
            self.cannot_keep(at);
        }
        for (index, (item, by_place)) in ours.iter().zip(theirs).enumerate() {
            let other = if are_same_items { by_identity[&identity(item)] } else { by_place };
            self.compare(item, other, &format!("{at}/{index}"));
        }
    }

    fn compare_texts(&mut self, ours: &str, theirs: &str, at: &str) {
        let (mut field, mut ours, mut theirs) = (Field::whole(at.to_owned()), ours.to_owned(), theirs.to_owned());
        while field.layers < MAX_LAYERS
            && let Some(decoded) = decode(&ours).zip(decode(&theirs))
        {
            (ours, theirs) = decoded;
            field.layers += 1;
        }
        if holes::is_reordering(&ours, &theirs) {
            return self.cannot_keep(at);
        }
        field.holes = holes::between(&ours, &theirs);
        field.names_vary = !Blocks::of(&ours).are_named_in(&Blocks::of(&theirs));
        self.add(ours, field);
    }

    fn add(&mut self, text: String, field: Field) {
        self.found.push(Found { object: self.objects.len() - 1, field, text, is_kept: true });
    }

    fn cannot_keep(&mut self, at: &str) {
        if let Some(varying) = self.objects.last_mut() {
            varying.others.push(at.to_owned());
        }
    }

    /// An object with a generated name is replaced with each render, so what refers to it must follow.
    fn let_names_change(&mut self) {
        let is_in_name = |hole: &&str| {
            hole.len() >= MIN_NAME_PART
                && self.names.iter().any(|name| name.contains(hole) || hole.contains(name.as_str()))
        };
        for found in &mut self.found {
            found.is_kept = !found.holes().iter().any(is_in_name);
        }
    }

    /// The hash of a generated password belongs with the password. That of a given one is kept only if the password is
    /// among the manifests, since otherwise a new password in the values would never arrive.
    fn trace_hashes(&mut self, manifests: &[Value]) {
        if !self.found.iter().any(|found| found.holes().into_iter().any(is_hash)) {
            return;
        }
        let may_be_password = |text: &&str| text.len() <= 72 && !text.contains("$2");
        let mut generated: Vec<(String, usize)> = Vec::new();
        for (index, found) in self.found.iter().enumerate().filter(|(_, found)| !found.field.is_pod_annotation()) {
            let texts: BTreeSet<_> = found.holes().into_iter().chain([&*found.text]).filter(may_be_password).collect();
            generated.extend(texts.into_iter().map(|text| (text.to_owned(), index)));
        }
        let mut given: Vec<_> = manifests.iter().flat_map(|object| GivenPassword::all_in(&as_stored(object))).collect();
        given.retain(|(_, password)| may_be_password(&password.as_str()));

        let checks = Cell::new(0);
        let check = |hash: &str, password: &str| {
            checks.set(checks.get() + 1);
            checks.get() <= MAX_BCRYPT_CHECKS && is_hash_of(hash, password)
        };
        for index in 0..self.found.len() {
            let holes: Vec<_> = self.found[index].holes().into_iter().map(str::to_owned).collect();
            let mut is_worth_keeping = false;
            for (position, hole) in holes.iter().enumerate() {
                if !is_hash(hole) {
                    is_worth_keeping = true;
                } else if let Some((_, other)) = generated.iter().find(|(password, _)| check(hole, password)) {
                    let tie = Digest::of_bytes(hole).short();
                    self.found[index].field.ties.push(tie);
                    self.found[*other].field.ties.push(tie);
                    is_worth_keeping = true;
                } else if !generated.is_empty() && checks.get() > MAX_BCRYPT_CHECKS {
                    // Its password may be a generated one that was not tried.
                    is_worth_keeping = true;
                } else if let Some((place, _)) = given.iter().find(|(_, password)| check(hole, password)) {
                    self.found[index].field.hashes.push((position, place.clone()));
                    is_worth_keeping = true;
                }
            }
            self.found[index].is_kept &= is_worth_keeping;
        }
    }
}
