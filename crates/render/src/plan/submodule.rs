//! Reads `.gitmodules`.

/// The URL of the submodule at a path. One that starts with `./` or `../` is relative to the parent's.
pub fn url(gitmodules: &str, path: &str, parent_url: &str) -> Option<String> {
    let mut sections: Vec<Vec<(&str, &str)>> = Vec::new();
    for line in gitmodules.lines().map(str::trim) {
        if line.starts_with('[') {
            sections.push(Vec::new());
        } else if let Some((section, (key, value))) = sections.last_mut().zip(line.split_once('=')) {
            section.push((key.trim(), value.trim().trim_matches('"')));
        }
    }
    let setting = |section: &[(&str, &str)], name: &str| {
        section.iter().rev().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| (*value).to_owned())
    };
    let is_ours = |section: &&Vec<_>| setting(section, "path").is_some_and(|found| found.trim_end_matches('/') == path);
    absolute(&setting(sections.iter().find(is_ours)?, "url")?, parent_url)
}

fn absolute(mut url: &str, parent_url: &str) -> Option<String> {
    if !url.starts_with("./") && !url.starts_with("../") {
        return Some(url.to_owned());
    }
    let mut base = format!("{}/", parent_url.trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else if let Some(rest) = url.strip_prefix("../") {
            url = rest;
            base.truncate(base[..base.len() - 1].rfind(['/', ':'])? + 1);
        } else {
            return Some(base + url);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_found_by_path_and_made_absolute() {
        let text = "[submodule \"a\"]\r\n\turl = ../a.git\r\n\tpath = vendor/a\r\n\
                    [submodule \"b\"]\n\tpath = \"b c\"\n\turl = https://example.test/b\n\
                    [submodule \"c\"]\n\tpath = c\n\turl = ../../other/c\n";
        let parent = "https://example.test/org/parent.git";
        assert_eq!(url(text, "vendor/a", parent).unwrap(), "https://example.test/org/a.git");
        assert_eq!(url(text, "b c", parent).unwrap(), "https://example.test/b");
        assert_eq!(url(text, "c", "git@example.test:org/parent.git").unwrap(), "git@example.test:other/c");
        assert_eq!(url(text, "vendor", parent), None);
    }
}
