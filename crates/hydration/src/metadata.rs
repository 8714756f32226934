//! What a hydrated commit says about its dry commit: the content of `hydrator.metadata`.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

const TRAILER_PREFIX: &str = "Argocd-reference-commit-";

/// Describes a dry commit, with the names that other tools read in `hydrator.metadata`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Metadata {
    #[serde(rename = "repoURL")]
    pub(crate) repository: String,
    #[serde(rename = "drySha")]
    pub(crate) dry_sha: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) commands: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) author: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) date: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) body: String,
    /// It holds one at most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) references: Vec<Reference>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Reference {
    pub commit: ReferencedCommit,
}

/// The commit of another repository that led to the dry commit, as the dry commit's trailers describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct ReferencedCommit {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub author: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    date: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    body: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    sha: String,
    #[serde(rename = "repoUrl", skip_serializing_if = "String::is_empty")]
    repository: String,
}

impl Metadata {
    /// The trailers that describe another commit move from the message's body into the references.
    pub fn new(repository: &str, commit: &str, author: &str, date: Option<Timestamp>, message: &str) -> Self {
        let (subject, rest) = message.split_once("\n\n").unwrap_or((message, ""));
        let (mut referenced, mut body) = (ReferencedCommit::default(), String::new());
        for line in rest.lines() {
            if referenced.take(line).is_none() {
                body.extend([line, "\n"]);
            }
        }
        let is_given = referenced != ReferencedCommit::default();
        Self {
            repository: swell_mask::without_logins(repository),
            dry_sha: commit.to_owned(),
            commands: Vec::new(),
            author: author.to_owned(),
            date: date.map(|date| date.to_string()).unwrap_or_default(),
            subject: subject.to_owned(),
            body,
            references: if is_given { vec![Reference { commit: referenced }] } else { Vec::new() },
        }
    }

    /// The Git note of a hydrated commit that matches this dry commit.
    pub fn note(&self) -> String {
        json!({"drySha": self.dry_sha}).to_string()
    }

    pub(crate) fn to_file(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data serialises") + "\n"
    }

    /// A README's template names Go's fields, where that of a commit's message names the JSON keys.
    pub(crate) fn for_readme(&self) -> Value {
        let reference = |Reference { commit }: &Reference| {
            let ReferencedCommit { author, date, subject, body, sha, repository } = commit;
            json!({"Commit": {
                "Author": author, "Date": date, "Subject": subject, "Body": body, "SHA": sha, "RepoURL": repository,
            }})
        };
        json!({
            "RepoURL": self.repository,
            "DrySHA": self.dry_sha,
            "Commands": self.commands,
            "Author": self.author,
            "Date": self.date,
            "Subject": self.subject,
            "Body": self.body,
            "References": self.references.iter().map(reference).collect::<Vec<_>>(),
        })
    }
}

impl ReferencedCommit {
    /// Takes the line in if it is a known trailer with a valid value.
    fn take(&mut self, line: &str) -> Option<()> {
        let (key, value) = line.strip_prefix(TRAILER_PREFIX)?.split_once(": ")?;
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match key {
            "author" if is_address(value) => self.author = value.into(),
            "date" if value.parse::<Timestamp>().is_ok() => self.date = value.into(),
            "subject" => self.subject = value.into(),
            "body" => self.body = serde_json::from_str(value).ok()?,
            "sha" if (5..=40).contains(&value.len()) && value.bytes().all(is_hex) => self.sha = value.into(),
            "repourl" if !value.contains(char::is_whitespace) => self.repository = value.into(),
            _ => return None,
        }
        Some(())
    }
}

/// `Name <user@host>`, or the address alone.
fn is_address(text: &str) -> bool {
    let address = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')).map_or(text, |(_, address)| address);
    let has_parts = address.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    has_parts && !address.contains([' ', '<', '>'])
}
