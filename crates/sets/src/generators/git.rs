//! The folders or files of a Git repository.

use serde_json::{Value, json};
use swell_api::generators::Git;
use swell_manifest::Object;
use swell_template::normalize;

use super::{Elements, Evaluation, misanswered};
use crate::{
    Answer, GitQuestion, Question,
    budget::{Budget, read_parameters, size_of_map},
    params::{self, Params},
};

impl Evaluation<'_> {
    pub(super) fn git(&mut self, place: &str, body: &Value) -> Elements {
        let git: Git = self.read(place, body)?;
        if git.requeue_after_seconds.is_some() {
            let instead = "the repo-watcher follows the repository, by webhook and every timeout.reconciliation";
            self.warnings.push(format!("{place}.requeueAfterSeconds has no effect: {instead}"));
        }
        let mut question = self.question(&git).map_err(|problem| format!("{place}: {problem}"))?;
        question.allowed_repositories =
            self.inputs.repositories(&question.project).map_err(|unknown| unknown.within(place))?;
        question.source_integrity = self.inputs.source_integrity(&question.project);
        let answer = self.ask(place, &Question::Git(question))?;
        let Answer::Paths(paths) = &*answer else { return misanswered(place) };
        let mut results = Vec::new();
        for (path, content) in paths {
            if git.files.is_empty() {
                results.push(Ok(self.path_params(path, None, &git.path_param_prefix)));
                continue;
            }
            let (folder, file) = path.rsplit_once('/').unwrap_or((".", path));
            match entries(content, &self.syntax.budget) {
                Ok(entries) => {
                    let of_path = self.path_params(folder, Some(file), &git.path_param_prefix);
                    self.spend(entries.len() * size_of_map(&of_path))?;
                    results.extend(entries.into_iter().map(|entry| {
                        let mut element = self.shaped(entry);
                        element.extend(of_path.clone());
                        Ok(element)
                    }));
                }
                Err(problem) => results.push(Err(format!("{place}: {path}: {problem}"))),
            }
        }
        Ok(self.sound(results))
    }

    fn question(&self, git: &Git) -> Result<GitQuestion, String> {
        if git.repo_url.trim().is_empty() || git.files.is_empty() == git.directories.is_empty() {
            return Err("needs a repoURL, and either directories or files".into());
        }
        let wants_files = !git.files.is_empty();
        let dialect = match wants_files {
            false => Dialect::Folders,
            true if self.set.settings.new_file_globbing => Dialect::DoubleStar,
            true => Dialect::Pathspec,
        };
        let project = self.set.spec.template.str_at("/spec/project");
        let mut question = GitQuestion {
            repository: git.repo_url.trim().to_owned(),
            revision: git.revision.trim().to_owned(),
            project: if project.contains("{{") { "" } else { project }.to_owned(),
            allowed_repositories: vec!["*".into()],
            source_integrity: String::new(),
            skips_submodules: !self.set.settings.submodules,
            wants_files,
            include: Vec::new(),
            exclude: Vec::new(),
            prefixes: Vec::new(),
            depth: 0,
        };
        for pattern in git.files.iter().chain(&git.directories) {
            let path = pattern.path.trim_start_matches("./").trim_matches('/');
            if path.is_empty() {
                return Err("an entry has no path".into());
            }
            if pattern.exclude {
                question.exclude.push(dialect.regex(path)?);
                continue;
            }
            question.include.push(dialect.regex(path)?);
            question.prefixes.push(path.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default().to_owned());
            question.depth = if wants_files { 0 } else { question.depth.max(path.split('/').count() as u32) };
        }
        if !wants_files && !self.set.settings.hidden_folders {
            question.exclude.push(r"(^|/)\.".into());
        }
        Ok(question)
    }

    fn path_params(&self, folder: &str, file: Option<&str>, prefix: &str) -> Params {
        let base = folder.rsplit('/').next().unwrap_or(folder);
        let mut names = json!({"basename": base, "basenameNormalized": normalize(base)});
        if let Some(file) = file {
            (names["filename"], names["filenameNormalized"]) = (file.into(), normalize(file).into());
        }
        if self.syntax.is_go() {
            (names["path"], names["segments"]) = (folder.into(), folder.split('/').collect());
            return params::of(if prefix.is_empty() {
                json!({"path": names})
            } else {
                json!({prefix: {"path": names}})
            });
        }
        let key = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
        let mut flat = params::flatten(&params::of(json!({&key: names})));
        flat.extend(folder.split('/').enumerate().map(|(index, name)| (format!("{key}[{index}]"), name.into())));
        flat.insert(key, folder.into());
        flat
    }
}

/// A file holds one map or a list of them. An empty file gives one element, with only its path.
fn entries(content: &[u8], budget: &Budget) -> Result<Vec<Params>, String> {
    let entry = |entry| {
        if let Value::Object(fields) = entry { Ok(fields) } else { Err("expected a map, or a list of maps".into()) }
    };
    match read_parameters(content, budget)? {
        Value::Null => Ok(vec![Params::new()]),
        Value::Array(items) => items.into_iter().map(entry).collect(),
        single => Ok(vec![entry(single)?]),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// `*` stops at a slash.
    Folders,
    /// As `git ls-files`: `*` crosses slashes, and a folder's name matches all that is in it.
    Pathspec,
    /// `*` stops at a slash, `**` does not, and `{a,b}` is either.
    DoubleStar,
}

impl Dialect {
    fn regex(self, pattern: &str) -> Result<String, String> {
        let any = if self == Self::Pathspec { "." } else { "[^/]" };
        let (mut regex, mut rest, mut braces) = (String::new(), pattern, 0);
        while let Some(c) = rest.chars().next() {
            let starts_name = regex.is_empty() || regex.ends_with('/') || regex.ends_with("/)?");
            if self == Self::DoubleStar && starts_name && (rest == "**" || rest.starts_with("**/")) {
                regex += if rest == "**" { ".*" } else { "(.*/)?" };
                rest = rest.get(3..).unwrap_or_default();
                continue;
            }
            rest = &rest[c.len_utf8()..];
            match c {
                '*' => regex.extend([any, "*"]),
                '?' => regex += any,
                '[' => {
                    let (class, after) =
                        rest.split_once(']').ok_or_else(|| format!("{pattern:?} has a [ without a ]"))?;
                    let members = class.strip_prefix(['!', '^']);
                    let escaped = regex::escape(members.unwrap_or(class)).replace(r"\-", "-");
                    regex += &format!("[{}{escaped}]", if members.is_some() { "^/" } else { "" });
                    rest = after;
                }
                '{' if self == Self::DoubleStar => (regex, braces) = (regex + "(", braces + 1),
                ',' if braces > 0 => regex += "|",
                '}' if braces > 0 => (regex, braces) = (regex + ")", braces - 1),
                '\\' => {
                    let (escaped, after) = rest.split_at(rest.ceil_char_boundary(1));
                    regex += &regex::escape(escaped);
                    rest = after;
                }
                _ => regex += &regex::escape(c.encode_utf8(&mut [0; 4])),
            }
        }
        let below = if self == Self::Pathspec && !pattern.contains(['*', '?', '[']) { "(/.*)?" } else { "" };
        Ok(format!("(?s)^{regex}{below}$"))
    }
}
