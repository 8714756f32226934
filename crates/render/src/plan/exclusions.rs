//! The files that Flux leaves out of a source: by `spec.ignore` and `.sourceignore`, or else by default.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::LazyLock};

use globset::{GlobBuilder, GlobMatcher};
use swell_manifest::yaml;

use crate::{Blob, Result, path};

const DEFAULTS: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml \
    .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml \
    .sops.yaml .flux.yaml";

/// Returns the file at a path, with nothing excluded.
type FindFile<'a> = dyn Fn(&str) -> Result<Option<Blob>> + 'a;

/// The exclusions decide which files of one source are left out.
pub struct Exclusions<'a> {
    find_file: Box<FindFile<'a>>,
    of_source: Vec<Pattern>,
    by_folder: RefCell<HashMap<String, Rc<[Pattern]>>>,
}

struct Pattern {
    glob: GlobMatcher,
    excludes: bool,
    is_for_folders: bool,
}

impl<'a> Exclusions<'a> {
    pub fn new(find_file: Box<FindFile<'a>>, ignore: &str) -> Self {
        Self {
            find_file,
            of_source: ignore.lines().filter_map(Pattern::parse).collect(),
            by_folder: RefCell::default(),
        }
    }

    /// The last pattern that matches decides. Unlike in Git, it can bring back a file below an excluded folder.
    pub fn cover(&self, file: &str) -> Result<bool> {
        static BY_DEFAULT: LazyLock<Vec<Pattern>> =
            LazyLock::new(|| DEFAULTS.split(' ').filter_map(Pattern::parse).collect());
        let (mut verdict, mut has_patterns) = (None, !self.of_source.is_empty());
        for start in [0].into_iter().chain(file.match_indices('/').map(|(at, _)| at + 1)) {
            let patterns = self.in_folder(file[..start].trim_end_matches('/'))?;
            has_patterns |= !patterns.is_empty();
            verdict = decide(&patterns, &file[start..]).or(verdict);
        }
        Ok(decide(if has_patterns { &self.of_source } else { &BY_DEFAULT }, file).or(verdict).unwrap_or(false))
    }

    fn in_folder(&self, folder: &str) -> Result<Rc<[Pattern]>> {
        if let Some(known) = self.by_folder.borrow().get(folder) {
            return Ok(known.clone());
        }
        let file = (self.find_file)(&path::child(folder, ".sourceignore"))?;
        let content = file.map(|file| file.read()).transpose()?.unwrap_or_default();
        let patterns: Rc<[_]> = yaml::decode(&content).lines().filter_map(Pattern::parse).collect();
        self.by_folder.borrow_mut().insert(folder.to_owned(), patterns.clone());
        Ok(patterns)
    }
}

fn decide(patterns: &[Pattern], file: &str) -> Option<bool> {
    let matches = |pattern: &&Pattern| {
        let folders = file.match_indices('/').map(|(at, _)| &file[..at]);
        folders.chain((!pattern.is_for_folders).then_some(file)).any(|path| pattern.glob.is_match(path))
    };
    patterns.iter().rev().find(matches).map(|pattern| pattern.excludes)
}

impl Pattern {
    /// As in Git, a line that is no pattern matches nothing.
    fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim_end()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let body = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let anchored = if body.contains('/') { body.trim_start_matches('/').to_owned() } else { format!("**/{body}") };
        let glob = GlobBuilder::new(&anchored.replace('{', "[{]").replace('}', "[}]")).literal_separator(true).build();
        Some(Self {
            glob: glob.ok()?.compile_matcher(),
            excludes: !line.starts_with('!'),
            is_for_folders: line.ends_with('/'),
        })
    }
}
