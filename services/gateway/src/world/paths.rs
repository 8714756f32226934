//! The settings `server.rootpath` and `server.basehref`, for a gateway below a path of a shared host.

use swell_policy::settings::Settings;

/// Each path is empty, or starts with a slash and does not end with one.
#[derive(Debug, Default, PartialEq)]
pub struct Paths {
    /// Requests arrive with this in front.
    pub root: String,
    /// Browsers see this in front. It differs from the root if a proxy takes it off.
    pub base: String,
}

impl Paths {
    pub fn read(settings: &Settings, problems: &mut Vec<String>) -> Self {
        let [root, base] = ["server.rootpath", "server.basehref"].map(|key| {
            normalized(settings.parameter(key)).unwrap_or_else(|| {
                problems.push(format!(
                    "argocd-cmd-params-cm: {key} is ignored: it must be a path of letters, digits and -._~, such as /swell"
                ));
                String::new()
            })
        });
        Self { base: if root.is_empty() { base } else { root.clone() }, root }
    }

    /// What follows the root in a request's path and query, if they are below it.
    pub fn below_root(&self, target: &str) -> Option<String> {
        match target.strip_prefix(self.root.as_str()).filter(|_| !self.root.is_empty())? {
            rest if rest.starts_with('/') => Some(rest.to_owned()),
            rest if rest.is_empty() || rest.starts_with('?') => Some(format!("/{rest}")),
            _ => None,
        }
    }
}

/// The path goes into pages, cookies and redirects as it is, so it may hold nothing that means something there.
fn normalized(path: &str) -> Option<String> {
    let is_plain = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)) && ![".", ".."].contains(&part)
    };
    path.split('/').filter(|part| !part.is_empty()).map(|part| is_plain(part).then(|| format!("/{part}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_made_uniform_or_refused() {
        for (text, path) in [("", ""), ("/", ""), ("cd", "/cd"), ("//tools/cd/", "/tools/cd")] {
            assert_eq!(normalized(text).as_deref(), Some(path), "{text}");
        }
        for text in ["/a\"b", "/a;Secure", "/../a", "https://a.test", "/a b"] {
            assert_eq!(normalized(text), None, "{text}");
        }
    }

    #[test]
    fn only_whole_segments_are_the_root() {
        let paths = Paths { root: "/cd".into(), base: "/cd".into() };
        let below = ["/cd/api?a=b", "/cd", "/cd?a", "/cdn/x", "/api"].map(|target| paths.below_root(target));
        assert_eq!(below.each_ref().map(Option::as_deref), [Some("/api?a=b"), Some("/"), Some("/?a"), None, None]);
        assert_eq!(Paths::default().below_root("/api"), None);
    }
}
