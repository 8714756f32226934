//! Which repositories a project may read.

use swell_api::source::ApplicationSource;

use crate::glob::path_glob_matches;

/// The form in which Argo CD compares Git URLs. A trailing slash survives; HTTPS never equals SSH.
pub fn normalize_url(url: &str) -> String {
    let mut url = url.trim().to_lowercase();
    if let Some(rest) = url.strip_prefix("ssh://") {
        url = rest.to_owned();
    } else if !url.contains("://") && url.contains('@') {
        url = url.replacen(':', "/", 1);
    }
    url.strip_suffix(".git").map_or_else(|| url.clone(), String::from)
}

/// Names the branch, tag or range that each Git source follows, with its entry of `revisions`. Two
/// Applications with a name in common see the same commits.
pub fn branches(sources: &[ApplicationSource], revisions: &[String]) -> Vec<(String, String)> {
    let git = sources.iter().enumerate().filter(|(_, source)| source.chart.is_empty());
    let branch = |(index, source): (usize, &ApplicationSource)| {
        let followed = if source.target_revision.is_empty() { "HEAD" } else { &source.target_revision };
        (format!("{} {followed}", normalize_url(&source.repo_url)), revisions.get(index).cloned().unwrap_or_default())
    };
    git.map(branch).collect()
}

/// The same, and the other names of each source's entry in `default_branches`: HEAD and `main` are one branch.
pub fn branches_with_aliases(
    sources: &[ApplicationSource],
    revisions: &[String],
    default_branches: &[String],
) -> Vec<(String, String)> {
    let mut all = branches(sources, revisions);
    let known = sources.iter().zip(revisions).zip(default_branches).filter(|(_, default)| !default.is_empty());
    for ((source, commit), default) in known {
        let repository = normalize_url(&source.repo_url);
        let aliases = ["HEAD", default, &format!("refs/heads/{default}")].map(|name| format!("{repository} {name}"));
        all.extend(aliases.map(|alias| (alias, commit.clone())));
    }
    all.sort();
    all.dedup();
    all
}

/// The repository in one of the names that [`branches`] gives.
pub fn repository_of(branch: &str) -> &str {
    branch.split_once(' ').map_or(branch, |(repository, _)| repository)
}

/// Whether a merge into the branch `base` of `repository`, which is any if empty, changes what is at `revision` of `url`.
pub fn follows(url: &str, revision: &str, repository: &str, base: &str) -> bool {
    (repository.is_empty() || normalize_url(url) == normalize_url(repository))
        && ["", "HEAD", base].contains(&revision.trim_start_matches("refs/heads/"))
}

/// As in Argo CD, `!pattern` denies its matches and allows everything else.
pub fn repository_allowed(patterns: &[String], url: &str) -> bool {
    let url = normalize_url(url);
    let matches = |pattern: &str| pattern == "*" || path_glob_matches(&normalize_url(pattern), &url);
    // A server resolves `..`, so such a URL may lie outside the prefix that it seems to match.
    let climbs = url.replace("%2e", ".").split(['/', '\\']).any(|part| part == "..");
    let mut allowed = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(denied) if climbs || matches(denied) => return false,
            Some(_) => allowed = true,
            None => allowed |= pattern == "*" || (!climbs && matches(pattern)),
        }
    }
    allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_argo() {
        let cases = [
            (&["*"][..], "https://git.example/a/b", true),
            (&[], "https://git.example/a/b", false),
            (&["https://git.example/a/*"], "https://GIT.example/a/B.git", true),
            (&["https://git.example/a/*"], "https://git.example/a/b/c", false),
            (&["https://git.example/team-**"], "https://git.example/team-a/b/c", true),
            (&["https://git.example/a/**"], "https://git.example/a/../b/c", false),
            (&["git@git.example:a/b.git"], "ssh://git@git.example/a/b", true),
            (&["git@git.example:a/b.git"], "https://git.example/a/b", false),
            (&["*", "!https://git.example/a/*"], "https://git.example/a/b", false),
            (&["!https://git.example/a/*"], "https://other.example/b", true),
        ];
        for (patterns, url, expected) in cases {
            let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.to_string()).collect();
            assert_eq!(repository_allowed(&patterns, url), expected, "{patterns:?} {url}");
        }
    }
}
