use globset::GlobBuilder;

/// Argo CD's usual glob, where `*` crosses `/`. A malformed pattern matches nothing.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    pattern == "*" || matches(pattern, text, false)
}

pub(crate) fn is_valid(pattern: &str) -> bool {
    GlobBuilder::new(pattern).backslash_escape(true).build().is_ok()
}

/// `*` stops at `/`, and `**` crosses it.
pub(crate) fn path_glob_matches(pattern: &str, text: &str) -> bool {
    // globset knows `**` only as a whole path component; Argo CD also takes `team-**`.
    match pattern.split_once("**") {
        None => matches(pattern, text, true),
        Some((before, after)) => {
            let cuts = || (0..=text.len()).filter(|cut| text.is_char_boundary(*cut));
            let start = cuts().find(|cut| matches(before, &text[..*cut], true));
            start.is_some_and(|start| cuts().any(|cut| cut >= start && path_glob_matches(after, &text[cut..])))
        }
    }
}

fn matches(pattern: &str, text: &str, star_stops_at_slash: bool) -> bool {
    const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];
    // Compiling a glob costs far more than these common cases.
    let Some(first) = pattern.find(SPECIAL) else { return pattern == text };
    let Some(rest) = text.strip_prefix(&pattern[..first]) else { return false };
    if &pattern[first..] == "*" {
        return !(star_stops_at_slash && rest.contains('/'));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(star_stops_at_slash).backslash_escape(true).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
}
