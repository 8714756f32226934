//! Argo CD's build variables.

use std::collections::BTreeMap;

use swell_api::source::ApplicationSource;

use super::Application;

/// These are Argo CD's build variables for one source, such as `ARGOCD_APP_NAME`.
#[derive(Clone)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of(application: &Application, source: &ApplicationSource, revision: &str) -> Self {
        let short = |length| revision.get(..length).unwrap_or(revision);
        let variables = [
            ("NAME", application.instance_name.as_str()),
            ("NAMESPACE", &application.destination_namespace),
            ("PROJECT_NAME", &application.project),
            ("REVISION", revision),
            ("REVISION_SHORT", short(7)),
            ("REVISION_SHORT_8", short(8)),
            ("SOURCE_REPO_URL", &source.repo_url),
            ("SOURCE_PATH", &source.path),
            ("SOURCE_TARGET_REVISION", &source.target_revision),
        ];
        Self(variables.into_iter().map(|(name, value)| (format!("ARGOCD_APP_{name}"), value.to_owned())).collect())
    }

    /// Replaces `$name` and `${name}` as Argo CD does: an unknown name by nothing, and `$$` by `$`.
    pub fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            expanded.push_str(before);
            let (name, rest) = split_name(after);
            match name {
                None | Some("$") => expanded.push('$'),
                Some(name) => expanded.push_str(self.0.get(name).map_or("", String::as_str)),
            }
            text = rest;
        }
        expanded + text
    }
}

/// The variable's name at the start of what follows a `$`, by the shell's rules, and the rest.
fn split_name(text: &str) -> (Option<&str>, &str) {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}').unwrap_or(("", braced));
        return (Some(name), rest);
    }
    let length = if text.starts_with(|first: char| "*#$@!?-".contains(first) || first.is_ascii_digit()) {
        1
    } else {
        text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len())
    };
    ((length > 0).then(|| &text[..length]), &text[length..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_as_a_shell_would() {
        let variables = Variables(BTreeMap::from([("A".into(), "1".into())]));
        for (text, expanded) in [
            ("$A-${A}x$Ax", "1-1x"),
            ("$$A costs 5$", "$A costs 5$"),
            ("$2a$10$é", "a0$é"),
            ("${}x${A", "xA"),
            ("$(A) $ A", "$(A) $ A"),
        ] {
            assert_eq!(variables.expand(text), expanded, "{text}");
        }
    }
}
