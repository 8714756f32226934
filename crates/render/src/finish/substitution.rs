//! `${name}`, as Flux's `postBuild` replaces it.
//!
//! Flux replaces in the YAML that Kustomize prints. Here each text is replaced by itself, so that no value can
//! reach into the fields around it, and is read as YAML again where it would have stood without quotes.

use std::{collections::BTreeMap, mem};

use globset::Glob;
use serde_json::Value;
use swell_manifest::{ObjectKey, yaml};

use super::{Budget, directives::flux_says, is_printed_bare};
use crate::Error;

type Result<T> = std::result::Result<T, String>;

const DEFAULTS: [&str; 5] = [":=", ":-", ":?", ":+", "="];
/// Each comes before those that it starts with.
const OPERATORS: [&str; 13] = ["//", "/#", "/%", "/", "##", "#", "%%", "%", "^^", "^", ",,", ",", ":"];
const MAX_DEPTH: usize = 20;
const MALFORMED: &str = "a ${ starts no valid substitution: to keep it as it is, write $${";

pub fn apply(objects: &mut [Value], variables: &BTreeMap<String, String>, budget: &mut Budget) -> crate::Result<()> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    if let Some(name) = variables.keys().find(|name| !is_name(name)) {
        return Err(Error::input(format!("{name:?} cannot name a variable: use letters, digits and _")));
    }
    let variables = variables.iter().map(|(name, value)| (name.as_str(), value.replace('\n', ""))).collect();
    let mut expander = Expander { variables, budget };
    for object in objects.iter_mut().filter(|object| !flux_says(object, "substitute", "disabled")) {
        let key = ObjectKey::of(object);
        expander.value(object).map_err(|fault| Error::input(fault).within(key))?;
    }
    Ok(())
}

struct Expander<'a> {
    variables: BTreeMap<&'a str, String>,
    budget: &'a mut Budget,
}

impl Expander<'_> {
    fn value(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) if text.contains('$') => {
                let expanded = self.text(text)?;
                *value = if is_printed_bare(text) { read_bare(expanded) } else { expanded.into() };
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.value(item))?,
            Value::Object(fields) => {
                for (key, mut field) in mem::take(fields) {
                    self.value(&mut field)?;
                    fields.insert(if key.contains('$') { self.text(&key)? } else { key }, field);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, mut rest: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            rest = after;
            if take(&mut rest, "{") {
                expanded += &self.expression(&mut rest, 0)?;
            } else {
                take(&mut rest, "$");
                expanded.push('$');
            }
        }
        Ok(expanded + rest)
    }

    /// Reads from after `${` to after `}`.
    fn expression(&mut self, rest: &mut &str, depth: usize) -> Result<String> {
        let wants_length = take(rest, "#");
        let end = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len());
        let name = &rest[..end];
        *rest = &rest[end..];
        let operator = DEFAULTS.into_iter().chain(OPERATORS).find(|operator| take(rest, operator)).unwrap_or_default();
        if name.is_empty() || depth > MAX_DEPTH || (wants_length && !operator.is_empty()) {
            return Err(MALFORMED.into());
        }
        let (first, second) = match operator.chars().next() {
            None | Some('^' | ',') => (String::new(), None),
            Some(separator) if separator == '/' || operator == ":" => {
                let first = self.argument(rest, separator, separator == '/', depth)?;
                let has_second = take(rest, &operator[..1]);
                (first, has_second.then(|| self.argument(rest, '}', separator == '/', depth)).transpose()?)
            }
            Some(_) => (self.argument(rest, '}', false, depth)?, None),
        };
        if !take(rest, "}") {
            return Err(MALFORMED.into());
        }

        let result = match self.variables.get(name) {
            value if DEFAULTS.contains(&operator) => value.filter(|value| !value.is_empty()).cloned().unwrap_or(first),
            None => {
                return Err(format!(
                    "the variable {name} is not set: set it, give it a default as in ${{{name}:=x}}, or write $${{{name}}}"
                ));
            }
            Some(value) if wants_length => value.len().to_string(),
            Some(value) => transform(value, operator, &first, second.as_deref(), self.budget)?,
        };
        self.budget.spend(result.len())?;
        Ok(result)
    }

    fn argument(&mut self, rest: &mut &str, end: char, has_escapes: bool, depth: usize) -> Result<String> {
        let mut argument = String::new();
        while let Some(letter) = rest.chars().next().filter(|letter| ![end, '}'].contains(letter)) {
            if take(rest, "${") {
                argument += &self.expression(rest, depth + 1)?;
            } else if has_escapes && ["\\/", "\\\\", "$$"].iter().any(|escape| rest.starts_with(escape)) {
                argument += &rest[1..2];
                *rest = &rest[2..];
            } else {
                argument.push(letter);
                *rest = &rest[letter.len_utf8()..];
            }
        }
        Ok(argument)
    }
}

fn take(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

fn transform(value: &str, operator: &str, first: &str, second: Option<&str>, budget: &mut Budget) -> Result<String> {
    let replacement = second.unwrap_or_default();
    let (initial, others) = value.split_at(value.ceil_char_boundary(1));
    let changed = match operator {
        "^^" => Some(value.to_uppercase()),
        ",," => Some(value.to_lowercase()),
        "^" => Some(initial.to_uppercase() + others),
        "," => Some(initial.to_lowercase() + others),
        ":" => slice(value, first, second),
        "/" => Some(value.replacen(first, replacement, 1)),
        "//" => {
            budget.spend(value.matches(first).count().saturating_mul(replacement.len()))?;
            Some(value.replace(first, replacement))
        }
        "/#" => value.strip_prefix(first).map(|rest| format!("{replacement}{rest}")),
        "/%" => value.strip_suffix(first).map(|rest| format!("{rest}{replacement}")),
        "#" | "##" | "%" | "%%" => trim(value, operator, first, budget)?,
        _ => None,
    };
    Ok(changed.unwrap_or_else(|| value.to_owned()))
}

/// Counts bytes. A negative number counts from the end.
fn slice(value: &str, offset: &str, length: Option<&str>) -> Option<String> {
    let number = |text: &str| text.trim().parse::<isize>().ok();
    let place = |from: usize, by: isize| if by < 0 { value.len() } else { from }.saturating_add_signed(by);
    let start = value.floor_char_boundary(place(0, number(offset)?));
    let end = length.map_or(Some(value.len()), |length| Some(place(start, number(length)?)))?;
    Some(value[start..value.floor_char_boundary(end).max(start)].to_owned())
}

/// Cuts the shortest match off the start (`#`) or the end (`%`), or with a doubled sign the longest.
fn trim(value: &str, operator: &str, pattern: &str, budget: &mut Budget) -> Result<Option<String>> {
    let Ok(pattern) = Glob::new(&pattern.replace("**", "*")).map(|glob| glob.compile_matcher()) else {
        return Ok(None);
    };
    let mut cuts: Vec<_> = value.char_indices().map(|(at, _)| at).chain([value.len()]).collect();
    if matches!(operator, "##" | "%") {
        cuts.reverse();
    }
    for (start, end) in cuts.into_iter().map(|at| value.split_at(at)) {
        budget.spend(0)?;
        let (cut, kept) = if operator.starts_with('#') { (start, end) } else { (end, start) };
        if !cut.is_empty() && pattern.is_match(cut) {
            return Ok(Some(kept.to_owned()));
        }
    }
    Ok(None)
}

/// So `replicas: ${n}` is a number. What YAML would refuse, or cut short as a comment, stays text.
fn read_bare(text: String) -> Value {
    let is_delimited = text.trim_start().starts_with(['"', '\'', '[', '{']);
    if !is_delimited && !text.trim().is_empty() && text.contains(['#', '&', '!', '|', '>']) {
        return text.into();
    }
    match yaml::read_one(format!("value: {text}\n").as_bytes()) {
        Ok(Value::Object(mut fields)) if fields.len() == 1 => fields.remove("value").unwrap_or_default(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expand(text: &str) -> crate::Result<Value> {
        let variables =
            [("v", "héllo/a.b.c"), ("n", "3\n"), ("none", ""), ("q", "\""), ("odd", "a: b #c"), ("l", "[1]")];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut objects = [json!({ "kind": "Pod", "metadata": { "name": "a" }, "field": text })];
        apply(&mut objects, &variables, &mut Budget::ample()).map(|()| objects[0]["field"].take())
    }

    #[test]
    fn expands_as_flux_does() {
        for (text, expanded) in [
            ("$v $${v} $$ $(v) 5$", json!("$v ${v} $ $(v) 5$")),
            ("${n}", json!(3)),
            ("${q}${n}${q}", json!("3")),
            ("${n}\n", json!("3\n")),
            ("${l}", json!([1])),
            ("${none}", json!(null)),
            ("${odd}", json!("a: b #c")),
            ("${x:=a-${n}} ${none:-b} ${n=c}", json!("a-3 b 3")),
            ("${v:7} ${v:0:3} ${v: -3:1} ${v:99}.", json!("a.b.c hé b .")),
            (
                "${v/./-} ${v//./} ${v/\\//_} ${v/#h/H} ${v/%c/C}",
                json!("héllo/a-b.c héllo/abc héllo_a.b.c Héllo/a.b.c héllo/a.b.C"),
            ),
            ("${v#*.} ${v##*.} ${v%.*} ${v%%.*}", json!("b.c c héllo/a.b héllo/a")),
            ("${v^} ${v^^} ${#n}${none^}", json!("Héllo/a.b.c HÉLLO/A.B.C 1")),
        ] {
            assert_eq!(expand(text), Ok(expanded), "{text}");
        }
    }

    #[test]
    fn a_fault_names_the_object() {
        let growing = (0..15).fold("${v}".to_owned(), |inner, _| format!("${{v//l/{inner}{}}}", "x".repeat(99)));
        for (text, fault) in [
            ("${missing}", "the variable missing is not set"),
            ("${missing:1}", "the variable missing is not set"),
            ("${v", MALFORMED),
            ("${a.b}", MALFORMED),
            (&"${x:=".repeat(10_000), MALFORMED),
            (&growing, "larger than"),
        ] {
            let message = expand(text).unwrap_err().message;
            assert!(message.starts_with("Pod") && message.contains(fault), "{message}");
        }
    }
}
