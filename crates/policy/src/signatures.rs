//! Which signatures a project requires of a Git repository.

use swell_api::{
    GitIntegrity, GitPolicy, GpgPolicy, ProjectSpec, RepositoryPattern, inputs, source::ApplicationSource,
};

use crate::{glob_matches, normalize_url};

/// Why a sync of local manifests is refused. Clients look for its first words.
pub const NO_LOCAL_MANIFESTS: &str =
    "Cannot use local manifests when source integrity is enforced: sync a signed commit instead";

/// The repo-watcher appends this to the id of a slot whose signatures it has looked at, and the Intent expects it. So
/// nothing is deployed that comes from a repo-watcher which knows no signatures, as during an upgrade.
pub const CHECKED_SLOT: &str = "+signatures";

/// Says how much of a revision must be signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Depth {
    /// The annotated tag, if the revision is one, or else the commit.
    Head,
    /// The annotated tag, the commit, and its ancestors as far as the seals.
    History,
}

/// Holds what a project requires of one repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub depth: Depth,
    /// The IDs or fingerprints of the keys that may sign.
    pub keys: Vec<String>,
}

/// Says why it is not known what a repository must meet. Nothing may then be deployed from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error(
        "multiple ({0}) git source integrity policies found for the repository: exclude it from all but one in the \
         project's sourceIntegrity, with a url that starts with !"
    )]
    Ambiguous(usize),
    #[error("unknown GPG mode {0:?} in the project's sourceIntegrity: use none, head or strict")]
    UnknownMode(String),
}

/// The project's policies, if it has any. `signatureKeys` stands for one that covers every repository.
pub fn policies(project: &ProjectSpec) -> Option<GitIntegrity> {
    if let Some(git) = project.source_integrity.as_ref().and_then(|integrity| integrity.git.as_ref()) {
        return Some(git.clone());
    }
    if project.signature_keys.is_empty() {
        return None;
    }
    let keys = project.signature_keys.iter().map(|key| key.key_id.clone()).collect();
    let (repos, gpg) = (vec![RepositoryPattern { url: "*".into() }], Some(GpgPolicy { mode: "head".into(), keys }));
    Some(GitIntegrity { policies: vec![GitPolicy { repos, gpg }] })
}

/// The same, as it is sent to the repo-watcher. It is empty for none.
pub fn policies_json(project: &ProjectSpec) -> String {
    policies(project).map(|policies| serde_json::json!(policies).to_string()).unwrap_or_default()
}

/// What the policies require of the repository at `url`, if anything.
pub fn requirement(integrity: &GitIntegrity, url: &str) -> Result<Option<Requirement>, PolicyError> {
    let matching = |spell: fn(&str) -> String| -> Vec<&GitPolicy> {
        let matches = |pattern: &str| glob_matches(&spell(pattern), &spell(url));
        let applies = |policy: &&GitPolicy| {
            let patterns = || policy.repos.iter().map(|repository| repository.url.as_str());
            patterns().any(|pattern| !pattern.starts_with('!') && matches(pattern))
                && !patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
        };
        integrity.policies.iter().filter(applies).collect()
    };
    let mut found = matching(str::to_owned);
    // Another spelling of the same URL, which `sourceRepos` allows too, must not escape its policy.
    if found.is_empty() {
        found = matching(|url| normalize_url(url.trim().trim_end_matches('/')));
    }
    let gpg = match found[..] {
        [] => None,
        [policy] => policy.gpg.as_ref(),
        _ => return Err(PolicyError::Ambiguous(found.len())),
    };
    let Some(gpg) = gpg else { return Ok(None) };
    let depth = match gpg.mode.as_str() {
        "none" => return Ok(None),
        "head" => Depth::Head,
        "strict" => Depth::History,
        other => return Err(PolicyError::UnknownMode(other.to_owned())),
    };
    Ok(Some(Requirement { depth, keys: gpg.keys.clone() }))
}

/// Whether the project requires signatures of any of these sources.
pub fn binds(project: &ProjectSpec, sources: &[ApplicationSource]) -> bool {
    let Some(integrity) = policies(project) else { return false };
    let is_git = |source: &&ApplicationSource| {
        let url = source.repo_url.trim();
        source.chart.is_empty() && url != inputs::URL && !url.starts_with("oci://") && !url.starts_with("s3+")
    };
    sources.iter().filter(is_git).any(|source| requirement(&integrity, source.repo_url.trim()) != Ok(None))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn project(spec: Value) -> ProjectSpec {
        serde_json::from_value(spec).unwrap()
    }

    fn policy(urls: &[&str], mode: &str) -> Value {
        let repos: Vec<_> = urls.iter().map(|url| json!({"url": url})).collect();
        json!({"repos": repos, "gpg": {"mode": mode, "keys": ["A"]}})
    }

    #[test]
    fn one_policy_applies_to_a_repository_however_it_is_spelt() {
        let integrity = json!({"policies": [
            policy(&["https://git.test/a/*", "!https://git.test/a/free.git"], "head"),
            policy(&["https://git.test/b.git", "https://git.test/a/twice"], "strict"),
            policy(&["https://git.test/c"], "none"),
            policy(&["https://git.test/d"], "Head"),
        ]});
        let integrity = serde_json::from_value(integrity).unwrap();
        for (path, expected) in [
            ("a/x/y.git", Ok(Some(Depth::Head))),
            ("A/x", Ok(Some(Depth::Head))),
            ("a/free.git", Ok(None)),
            ("b.git", Ok(Some(Depth::History))),
            ("B/", Ok(Some(Depth::History))),
            ("c", Ok(None)),
            ("e", Ok(None)),
            ("a/twice", Err(PolicyError::Ambiguous(2))),
            ("d", Err(PolicyError::UnknownMode("Head".into()))),
        ] {
            let found = requirement(&integrity, &format!("https://git.test/{path}"));
            assert_eq!(found.map(|found| found.map(|found| found.depth)), expected, "{path}");
        }
    }

    #[test]
    fn signature_keys_bind_every_git_source_unless_there_are_policies() {
        let source = |url: &str, chart: &str| {
            [ApplicationSource { repo_url: url.into(), chart: chart.into(), ..Default::default() }]
        };
        let (keys, git) = (json!([{"keyID": "A"}]), source("https://git.test/a", ""));
        let old = project(json!({"signatureKeys": keys, "sourceIntegrity": {}}));
        assert!(binds(&old, &git));
        assert!(!binds(&old, &source("https://charts.test", "a")) && !binds(&old, &source("oci://images.test/a", "")));
        let both = json!({"signatureKeys": keys, "sourceIntegrity": {"git": {"policies": [policy(&["*"], "none")]}}});
        assert!(!binds(&project(both), &git) && !binds(&ProjectSpec::default(), &git));
    }
}
