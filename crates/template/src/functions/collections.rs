//! Lists and maps.

use std::{collections::HashSet, rc::Rc};

use super::{Arguments, MANY, Result, numbers::to_int};
use crate::value::{Map, Value, within_limit};

functions! { a;
    "list tuple" 0..=MANY => Value::list(a.to_vec()),
    "first" 1..=1 => a.list(0)?.first().cloned().unwrap_or_default(),
    "last" 1..=1 => a.list(0)?.last().cloned().unwrap_or_default(),
    "rest" 1..=1 => Value::list(a.list(0)?.iter().skip(1).cloned()),
    "initial" 1..=1 => Value::list(a.list(0)?.split_last().map_or(Vec::new(), |(_, before)| before.to_vec())),
    "append push" 2..=2 => Value::list([a.list(0)?, &a[1..]].concat()),
    "prepend" 2..=2 => Value::list([&a[1..], a.list(0)?].concat()),
    "concat" 0..=MANY => Value::list((0..a.len()).map(|index| a.list(index)).collect::<Result<Vec<_>>>()?.concat()),
    "reverse" 1..=1 => Value::list(a.list(0)?.iter().rev().cloned()),
    "uniq" 1..=1 => {
        let mut seen = HashSet::new();
        Value::list(a.list(0)?.iter().filter(|item| seen.insert(item.to_json().to_string())).cloned())
    },
    "without" 1..=MANY => Value::list(a.list(0)?.iter().filter(|item| !a[1..].contains(item)).cloned()),
    "has" 2..=2 => a[1] != Value::Nil && a.list(1)?.contains(&a[0]),
    "compact" 1..=1 => Value::list(a.list(0)?.iter().filter(|item| item.is_true()).cloned()),
    "slice" 1..=3 => slice(a)?,
    "chunk" 2..=2 => match a.size(0)? {
        0 => return Err("the size must be at least 1".into()),
        size => Value::list(a.list(1)?.chunks(size).map(|chunk| Value::list(chunk.to_vec()))),
    },
    "toStrings" 1..=1 => Value::list(strings(&a[0])),
    "sortAlpha" 1..=1 => {
        let mut texts = strings(&a[0]);
        texts.sort();
        Value::list(texts)
    },
    "join" 2..=2 => {
        let (separator, texts) = (a.text(0)?, strings(&a[1]));
        within_limit(separator.len().saturating_mul(texts.len()))?;
        texts.join(separator)
    },

    "dict" 0..=MANY => Value::map(a.chunks(2).map(|pair| (pair[0].to_string(), pair.get(1).cloned().unwrap_or("".into())))),
    "get" 2..=2 => a.map(0)?.get(a.text(1)?).unwrap_or("".into()),
    "hasKey" 2..=2 => a.map(0)?.get(a.text(1)?).is_some(),
    "set" 3..=3 => {
        let Value::Map(map) = &a[0] else { return a.wrong(0, "a map") };
        a.insert(map, a.text(1)?.to_owned(), a[2].clone());
        a[0].clone()
    },
    "unset" 2..=2 => {
        a.map(0)?.entries.borrow_mut().remove(a.text(1)?);
        a[0].clone()
    },
    "keys" 0..=MANY => Value::list(maps(a, 0)?.iter().flat_map(|map| map.snapshot().into_keys())),
    "values" 1..=1 => Value::list(a.map(0)?.snapshot().into_values()),
    "pluck" 1..=MANY => {
        let key = a.text(0)?;
        Value::list(maps(a, 1)?.iter().filter_map(|map| map.get(key)))
    },
    "pick" 1..=MANY => select(a, true)?,
    "omit" 1..=MANY => select(a, false)?,
    "dig" 3..=MANY => dig(a)?,
    "merge" 1..=MANY => merge_all(a, false)?,
    "mergeOverwrite" 1..=MANY => merge_all(a, true)?,
    "deepCopy" 1..=1 => copy(&a[0]),
}

fn strings(value: &Value) -> Vec<String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    items.iter().filter(|item| **item != Value::Nil).map(Value::to_string).collect()
}

fn maps(a: &Arguments, from: usize) -> Result<Vec<Rc<Map>>> {
    (from..a.len()).map(|index| a.map(index)).collect()
}

fn slice(a: &Arguments) -> Result<Value> {
    let items = a.list(0)?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index, default| a.get(index).map_or(default, |bound| to_int(bound) as usize);
    let part = items.get(bound(1, 0)..bound(2, items.len()));
    part.map(|part| Value::list(part.to_vec())).ok_or_else(|| format!("out of range: the length is {}", items.len()))
}

fn select(a: &Arguments, named: bool) -> Result<Value> {
    Ok(Value::map(a.map(0)?.snapshot().into_iter().filter(|(key, _)| a[1..].contains(&key.as_str().into()) == named)))
}

fn dig(a: &Arguments) -> Result<Value> {
    let mut value = a[a.len() - 1].clone();
    for step in 0..a.len() - 2 {
        let key = a.text(step)?;
        let Value::Map(map) = value else { return Err(format!("cannot look for {key:?} in a {}", value.type_name())) };
        let Some(found) = map.get(key) else { return Ok(a[a.len() - 2].clone()) };
        value = found;
    }
    Ok(value)
}

fn merge_all(a: &Arguments, overwrite: bool) -> Result<Value> {
    let target = a.map(0)?;
    for source in maps(a, 1)? {
        merge(a, &target, &source, overwrite, 0)?;
        Value::Map(target.clone()).check_size()?;
    }
    Ok(Value::Map(target))
}

fn merge(a: &Arguments, target: &Rc<Map>, source: &Map, overwrite: bool, depth: usize) -> Result<()> {
    // Merging a map into a part of itself makes it deeper as it goes.
    if depth > 150 {
        return Err("a map is merged into itself".into());
    }
    for (key, value) in source.snapshot() {
        match (target.get(&key), &value) {
            (Some(Value::Map(inner)), Value::Map(other)) if Rc::ptr_eq(&inner, other) => {}
            (Some(Value::Map(inner)), Value::Map(other)) => merge(a, &inner, other, overwrite, depth + 1)?,
            (_, Value::Nil) if !overwrite => {}
            (Some(present), _) if present.is_true() && !overwrite => {}
            _ => a.insert(target, key, value),
        }
    }
    Ok(())
}

fn copy(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::list(items.iter().map(copy)),
        Value::Map(map) => Value::map(map.snapshot().into_iter().map(|(key, value)| (key, copy(&value)))),
        other => other.clone(),
    }
}
