//! The files of a dry source that manifest-generate-paths names.

/// Describes a set of files, in the form in which the repo-watcher is asked for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchedPaths {
    /// Regular expressions. A file is watched if one of them matches its path.
    pub patterns: Vec<String>,
    /// Each watched file's path starts with one of these.
    pub prefixes: Vec<String>,
}

impl WatchedPaths {
    /// `None` if the annotation names no path, so that every commit counts. `folder` is the dry source's.
    pub fn of(annotation: &str, folder: &str) -> Option<Self> {
        let mut watched = Self::default();
        for item in annotation.split(';').map(str::trim).filter(|item| !item.is_empty()) {
            let path = clean(if item.starts_with('/') { "" } else { folder }, item);
            watched.patterns.push(if path.is_empty() { "^".into() } else { format!("^{}(/|$)", pattern(&path)) });
            watched.prefixes.push(path.split(['*', '?', '[']).next().unwrap_or_default().to_owned());
        }
        (!watched.patterns.is_empty()).then_some(watched)
    }
}

fn clean(folder: &str, path: &str) -> String {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}

/// As in Go's `filepath.Match`, no wildcard crosses a slash.
fn pattern(glob: &str) -> String {
    let (mut pattern, mut is_in_class) = (String::new(), false);
    for letter in glob.chars() {
        match letter {
            _ if is_in_class => {
                is_in_class = letter != ']';
                pattern.push(letter);
            }
            '[' => {
                is_in_class = true;
                pattern.push(letter);
            }
            '*' => pattern += "[^/]*",
            '?' => pattern += "[^/]",
            _ => pattern += &regex::escape(&letter.to_string()),
        }
    }
    pattern
}
