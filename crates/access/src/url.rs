//! The parts of a repository's address, in all of Git's notations.

use swell_render::{Error, Result};

/// The authority, with any user and port, and the path.
fn split(url: &str) -> (&str, &str) {
    match url.split_once("://") {
        Some((_, rest)) => rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len())),
        None if is_ssh(url) => url.split_once([':', '/']).unwrap_or((url, "")),
        None => url.split_once('/').unwrap_or((url, "")),
    }
}

pub fn is_ssh(url: &str) -> bool {
    url.starts_with("ssh://") || url.split_once([':', '/']).is_some_and(|(before, _)| before.contains('@'))
}

/// Argo CD takes `user@host/path` for `user@host:path`. Git would look for a local folder of that name.
pub fn for_git(url: &str) -> String {
    match url.split_once('/') {
        Some((authority, path)) if is_ssh(url) && !authority.contains(':') => format!("{authority}:{path}"),
        _ => url.to_owned(),
    }
}

/// The host and port.
pub fn server(url: &str) -> String {
    split(url).0.rsplit('@').next().unwrap_or_default().to_ascii_lowercase()
}

pub fn host(url: &str) -> String {
    let server = server(url);
    match server.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => host.to_owned(),
        _ => server,
    }
}

/// Such as `https://example.test:8443`.
pub fn origin(url: &str) -> String {
    format!("{}://{}", url.split_once("://").map_or("ssh", |(scheme, _)| scheme), server(url))
}

/// The path, without `.git` or outer slashes.
pub fn repository_path(url: &str) -> &str {
    split(url).1.trim_matches('/').trim_end_matches(".git")
}

/// What a webhook's address and an Application's have in common.
pub fn loosely(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let host = host(&url);
    // Hosts offer SSH on port 443 under such names.
    format!("{}/{}", host.trim_start_matches("altssh.").trim_start_matches("ssh."), repository_path(&url))
}

/// Refuses an address that could leave the place which its prefix names.
pub fn check_plain(url: &str) -> Result<()> {
    let decoded = url.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
    if url.contains(|letter: char| letter.is_control() || letter == '\\')
        || decoded.split(['/', ':']).any(|part| part == "..")
    {
        return Err(Error::input(format!("{url:?} is not a plain URL")));
    }
    Ok(())
}

/// Refuses local paths, remote helpers, and anything that a program could take for a flag.
pub fn check_git(url: &str) -> Result<()> {
    let has_scheme = ["https://", "http://", "git://"].iter().any(|scheme| url.starts_with(scheme));
    let (authority, path) = split(url);
    let is_flag = [authority, &server(url), path].iter().any(|part| part.starts_with('-'));
    if !(has_scheme || is_ssh(url)) || is_flag || host(url).is_empty() || path.starts_with(':') {
        return Err(Error::input(format!(
            "{url:?} is not a repository's URL: expected https://, http://, ssh:// or user@host:path"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_network_addresses_are_repositories() {
        for url in ["https://a.test/x", "http://[::1]:80/x.git", "git@a.test:org/x.git", "ssh://git@a.test:2222/x"] {
            assert_eq!(check_plain(url).and(check_git(url)), Ok(()), "{url}");
        }
        for url in [
            "/srv/x",
            "./a@b:c",
            "file:///srv/x",
            "ext::sh -c a@b:c",
            "a@b::c",
            "--upload-pack=a@b:c",
            "ssh://-oProxyCommand=x/y",
            "git@-oProxyCommand=x:y",
            "git@a.test:--help",
            "git@a.test/--help",
            "https://a.test/org/%2E%2e/x",
            "https://a.test/x\nhost=b",
            "",
        ] {
            assert!(check_plain(url).and(check_git(url)).is_err(), "{url}");
        }
    }

    #[test]
    fn a_slash_may_stand_for_the_colon() {
        let url = "git@a.test/org/x.git";
        assert_eq!((check_git(url), for_git(url)), (Ok(()), "git@a.test:org/x.git".into()));
        assert_eq!((origin(url), loosely(url)), ("ssh://a.test".into(), "a.test/org/x".into()));
        for url in ["git@a.test:org/x", "ssh://git@a.test/org/x", "https://me@a.test/x", "a.test/x@y"] {
            assert_eq!(for_git(url), url);
        }
    }

    #[test]
    fn a_webhook_matches_every_notation() {
        for url in ["https://u:p@A.test:8443/Org/X.git/", "git@a.test:org/x.git", "ssh://git@ssh.a.test:443/org/x"] {
            assert_eq!(loosely(url), "a.test/org/x", "{url}");
        }
    }
}
