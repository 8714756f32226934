//! The variables `time`, `strings`, `repo` and `sync`, which triggers and templates share.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_template::time;

const FUNCTIONS: [(&str, &str); 10] = [
    ("time", "Now"),
    ("time", "Parse"),
    ("strings", "ReplaceAll"),
    ("strings", "ToUpper"),
    ("strings", "ToLower"),
    ("repo", "RepoURLToHTTPS"),
    ("repo", "FullNameByRepoURL"),
    ("repo", "QueryEscape"),
    ("repo", DESCRIBE_COMMIT),
    ("sync", "GetInfoItem"),
];
pub const DESCRIBE_COMMIT: &str = "GetCommitMetadata";

pub fn exists(name: &str) -> bool {
    FUNCTIONS.iter().any(|(_, known)| *known == name)
}

/// `commits` holds the metadata that may be asked for, by revision. A function is an object that names it.
pub fn all(commits: &Value) -> Value {
    const SECOND: i64 = 1_000_000_000;
    let mut all = json!({"time": {
        "Nanosecond": 1,
        "Microsecond": SECOND / 1_000_000,
        "Millisecond": SECOND / 1000,
        "Second": SECOND,
        "Minute": 60 * SECOND,
        "Hour": 3600 * SECOND,
        "RFC3339": "2006-01-02T15:04:05Z07:00",
        "RFC1123": "Mon, 02 Jan 2006 15:04:05 MST",
        "RFC822": "02 Jan 06 15:04 MST",
        "Kitchen": "3:04PM",
    }});
    for (group, name) in FUNCTIONS {
        all[group][name] = json!({ "function": name });
    }
    all["repo"][DESCRIBE_COMMIT]["commits"] = commits.clone();
    all
}

/// Says why a call to a helper function failed.
#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("{0:?} is not a time in RFC 3339")]
    Time(String),
    #[error("commit {0} is not known: only the compared and the synced one are")]
    UnknownCommit(String),
    #[error("the operation has no info called {0}")]
    NoInfo(String),
    #[error("the result would be too long")]
    TooLong,
    #[error("that function is not supported")]
    Unsupported,
    #[error("{0} has the wrong arguments")]
    Arguments(String),
}

pub fn call(function: &Value, arguments: &[Value]) -> Result<Value, HelperError> {
    use Value::String as Text;
    Ok(match (function.str_at("/function"), arguments) {
        ("Now", []) => time(Timestamp::now()),
        ("Parse", [Text(text)]) => time(text.parse().map_err(|_| HelperError::Time(text.clone()))?),
        ("ReplaceAll", [Text(text), Text(old), Text(new)]) => {
            if text.matches(old.as_str()).count().saturating_mul(new.len()) > swell_template::MAX_OUTPUT_BYTES {
                return Err(HelperError::TooLong);
            }
            text.replace(old, new).into()
        }
        ("ToUpper", [Text(text)]) => text.to_uppercase().into(),
        ("ToLower", [Text(text)]) => text.to_lowercase().into(),
        ("RepoURLToHTTPS", [Text(url)]) => {
            let (host, path) = host_and_path(url);
            format!("https://{host}/{path}").into()
        }
        ("FullNameByRepoURL", [Text(url)]) => full_name(url).into(),
        ("QueryEscape", [Text(text)]) => {
            String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes())).into()
        }
        (DESCRIBE_COMMIT, [Text(revision)]) => match function["commits"].get(revision) {
            Some(commit) => commit.clone(),
            None => return Err(HelperError::UnknownCommit(revision.clone())),
        },
        ("GetInfoItem", [app, Text(name)]) => {
            let lists = ["/operation/info", "/status/operationState/operation/info"].map(|list| app.list_at(list));
            let item = lists.into_iter().flatten().find(|item| item["name"] == *name);
            item.ok_or_else(|| HelperError::NoInfo(name.clone()))?["value"].clone()
        }
        ("", _) => return Err(HelperError::Unsupported),
        (name, _) => return Err(HelperError::Arguments(name.into())),
    })
}

/// Also of `git@host:path`.
fn host_and_path(url: &str) -> (&str, &str) {
    let parts = url.split_once("://").map_or(url.split_once(':'), |(_, rest)| rest.split_once('/'));
    let (authority, path) = parts.unwrap_or_default();
    (authority.rsplit('@').next().unwrap_or_default(), path.trim_start_matches('/'))
}

/// `owner/repository`.
pub fn full_name(url: &str) -> String {
    let path = host_and_path(url).1.trim_end_matches('/');
    Vec::from_iter(path.strip_suffix(".git").unwrap_or(path).split('/').take(2)).join("/")
}
