//! Kustomize's notation for a folder of another Git repository.

/// A remote base is a folder of another repository that a kustomization names.
#[derive(Debug, PartialEq, Eq)]
pub struct RemoteBase {
    pub url: String,
    pub path: String,
    pub revision: String,
}

pub fn is_web_address(entry: &str) -> bool {
    entry.starts_with("https://") || entry.starts_with("http://")
}

/// Whether a web address can only mean a repository. Kustomize first tries any other as a file.
pub fn is_surely_git(entry: &str) -> bool {
    let (address, query) = entry.split_once('?').unwrap_or((entry, ""));
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let is_file = [".yaml", ".yml", ".json"].iter().any(|extension| rest.ends_with(extension))
        || ["/raw", "/releases/"].iter().any(|mark| rest.contains(mark));
    let has_mark = ["//", ".git/", "/_git/"].iter().any(|mark| rest.contains(mark)) || rest.ends_with(".git");
    !is_file && (has_mark || rest.starts_with("github.com/") || !revision(query).is_empty())
}

pub fn parse(entry: &str) -> Option<RemoteBase> {
    let entry = entry.strip_prefix("git::").unwrap_or(entry);
    let (address, query) = entry.split_once('?').unwrap_or((entry, ""));
    let (host, rest) = if let Some(rest) = address.strip_prefix("github.com/").or(address.strip_prefix("github.com:")) {
        ("https://github.com/", rest)
    } else if let Some((scheme, after)) = address.split_once("://") {
        address.split_at(scheme.len() + 3 + after.find('/')? + 1)
    } else {
        let end = address.find([':', '/']).filter(|end| address[..*end].contains('@'))?;
        address.split_at(end + 1)
    };
    let segments = |count: usize, from: usize| {
        rest[from..].match_indices('/').nth(count - 1).map_or(rest.len(), |(at, _)| from + at)
    };
    let end = (rest.find("_git/").map(|at| segments(1, at + 5)))
        .or_else(|| rest.find("//"))
        .or_else(|| rest.find(".git/").map(|at| at + 4))
        .unwrap_or_else(|| if rest.ends_with(".git") { rest.len() } else { segments(2, 0) });
    // Kustomize lets `git@host/org/repo` stand for `git@host:org/repo`.
    let host = if host.contains("://") { host.to_owned() } else { format!("{}:", &host[..host.len() - 1]) };
    Some(RemoteBase {
        url: host + &rest[..end],
        path: rest[end..].trim_matches('/').to_owned(),
        revision: revision(query),
    })
}

fn revision(query: &str) -> String {
    let get = |name: &str| url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
    get("ref").or_else(|| get("version")).map(|(_, value)| value.into_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_repository_folder_and_revision() {
        for (entry, url, path, revision) in [
            ("https://example.test/a/b/c//d/e?ref=v1&timeout=9", "https://example.test/a/b/c", "d/e", "v1"),
            ("https://example.test/a/b/c/d?version=release%2F1", "https://example.test/a/b", "c/d", "release/1"),
            ("git::http://example.test:81/a.git/b", "http://example.test:81/a.git", "b", ""),
            ("github.com/a/b/config?ref=main", "https://github.com/a/b", "config", "main"),
            ("git@example.test:a/b/c.git", "git@example.test:a/b/c.git", "", ""),
            ("git@example.test/a/b/c", "git@example.test:a/b", "c", ""),
            ("ssh://git@example.test/o/p/_git/r/base", "ssh://git@example.test/o/p/_git/r", "base", ""),
        ] {
            assert_eq!(
                parse(entry),
                Some(RemoteBase { url: url.into(), path: path.into(), revision: revision.into() })
            );
        }
        assert_eq!(parse("../base"), None);
        assert_eq!(parse("overlays/a@b"), None);
    }

    #[test]
    fn a_release_asset_is_not_a_repository() {
        assert!(!is_surely_git("https://github.com/a/b/releases/download/v1/install"));
        assert!(!is_surely_git("https://example.test/a/b/install.yaml?ref=v1"));
        assert!(is_surely_git("https://github.com/a/b/config"));
    }
}
