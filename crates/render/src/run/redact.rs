//! Keeps Secret values out of a tool's complaint, which may quote any of its inputs.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use swell_manifest::{Object, yaml};

/// Masking shorter values would garble the message, and protect nothing.
const SHORTEST_SECRET: usize = 4;
/// Larger files are CRDs and dashboards, and slow to parse.
const LARGEST_PARSED: usize = 1 << 20;

/// Masks the values of Secrets and of `secretGenerator`, and any whose key sounds like a secret's.
pub fn redact<'a>(message: String, inputs: impl Iterator<Item = &'a [u8]>) -> String {
    let texts: Vec<_> = inputs.filter(|input| input.len() <= LARGEST_PARSED).map(yaml::decode).collect();
    let mut secrets = Vec::new();
    texts.iter().for_each(|text| in_text(text, &mut secrets));
    // `secretKey: password` names a key, and the message may need that name to say what is missing.
    let is_a_key = |word: &str| texts.iter().any(|text| text.contains(&format!(" {word}:")));
    secrets.retain(|secret| secret.contains('\n') || !message.contains(secret.trim()) || !is_a_key(secret.trim()));
    mask(message, secrets)
}

pub fn mask(mut message: String, mut secrets: Vec<String>) -> String {
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for line in secrets.iter().flat_map(|secret| secret.lines()).map(str::trim) {
        if line.len() >= SHORTEST_SECRET && message.contains(line) {
            message = message.replace(line, "***");
        }
    }
    message
}

fn in_text(text: &str, secrets: &mut Vec<String>) {
    // Works on broken YAML, on env files and on `--set` alike.
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        let key = r"(?i-u:password|passwd|secret|token|credentials?|(?:api|access|private|secret)[-_]?key)";
        Regex::new(&format!(r#"{key}["']?(?:: +|:["']|=)["']?([^"'\r\n,{{}}\[\]]+)"#)).expect("the pattern is valid")
    });
    secrets.extend(PAIR.captures_iter(text).filter_map(|pair| Some(pair[1].split(" #").next()?.to_owned())));
    if text.contains("ecret") {
        yaml::read_documents(text.as_bytes()).iter().flatten().for_each(|document| in_value(&document.value, secrets));
    }
}

fn in_value(value: &Value, secrets: &mut Vec<String>) {
    if value.kind() == "Secret" {
        let entries = ["data", "stringData"].into_iter().filter_map(|field| value[field].as_object()).flatten();
        secrets.extend(entries.filter_map(|(_, secret)| Some(secret.as_str()?.to_owned())));
    }
    let generators =
        value.list_at("/secretGenerator").iter().chain((value.kind() == "SecretGenerator").then_some(value));
    for literal in generators.flat_map(|generator| generator.list_at("/literals")).filter_map(Value::as_str) {
        secrets.push(literal.split_once('=').map_or(literal, |(_, secret)| secret).to_owned());
    }
    // A patch is a document within a string.
    for patch in value.list_at("/patches").iter().map(|patch| patch.str_at("/patch")) {
        in_text(patch, secrets);
    }
    value.list_at("/items").iter().for_each(|item| in_value(item, secrets));
}
