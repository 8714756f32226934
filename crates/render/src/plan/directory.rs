//! A folder of YAML, JSON and Jsonnet files.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use swell_api::source::{Jsonnet, JsonnetVariable};
use swell_manifest::yaml;

use super::{Job, Layout, Node, Planned};
use crate::{
    Error, Kind, Result,
    jsonnet::import_candidates,
    path,
    recipe::{Tool, is_jsonnet},
};

const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];
/// Through a link to a folder, a few files can import one another under endless names.
const MAX_IMPORTS: usize = 50_000;

/// An import is a file that a Jsonnet file names, as code or as data.
pub struct Import {
    path: String,
    is_code: bool,
}

pub fn plan(job: &Job, layout: &mut Layout) -> Result<Planned> {
    let options = job.source.directory.clone().unwrap_or_default();
    let include = pattern("include", &options.include)?;
    let exclude = pattern("exclude", &options.exclude)?;
    let is_read =
        |name: &str| options.disable_extension_filter || EXTENSIONS.iter().any(|extension| name.ends_with(extension));
    let wanted = |relative: &str, is_folder: bool| {
        if is_folder {
            return options.recurse;
        }
        is_read(&relative.to_ascii_lowercase())
            && (job.settings.jsonnet_enabled || !is_jsonnet(relative))
            && !exclude.as_ref().is_some_and(|exclude| exclude.is_match(relative))
            && include.as_ref().is_none_or(|include| include.is_match(relative))
    };

    let mut manifests = Vec::new();
    let mut programs = Vec::new();
    let mut allowance = if job.is_compiled { None } else { job.settings.limits.directory_bytes };
    for (relative, node) in job.tree.walk(&job.folder, &wanted)? {
        let path = path::child(&job.folder.path, &relative);
        if !is_read(&path) {
            layout
                .warnings
                .push(format!("{path} was left out, as Argo CD leaves it: write its extension in lower case"));
            continue;
        }
        let file = if node.kind == Kind::Link { job.tree.find_file(&path)? } else { Some(node) };
        let Some(file) = file else { continue };
        layout.add(job.tree.scratch_path(&path), &file);
        manifests.push(job.tree.scratch_path(&path));
        if is_jsonnet(&path) {
            programs.push((path, file));
        } else if let Some(left) = &mut allowance {
            let size = job.planner.sizes.get_or_make(&file.id, || Ok((file.blob().read()?.len() as u64, 0)))?;
            *left = left.checked_sub(size).ok_or_else(|| {
                Error::input(format!(
                    "with {path}, the manifests exceed reposerver.max.combined.directory.manifests.size"
                ))
            })?;
        }
    }
    let jsonnet =
        if programs.is_empty() { Jsonnet::default() } else { plan_jsonnet(job, &options.jsonnet, programs, layout)? };
    Ok(Planned { tool: Tool::Directory { manifests, jsonnet }, may_vary: false })
}

/// In Argo CD's globs here, `*` crosses `/`, and `**` means no more than that.
fn pattern(field: &str, text: &str) -> Result<Option<GlobMatcher>> {
    if text.is_empty() {
        return Ok(None);
    }
    match GlobBuilder::new(&text.replace("**", "*")).empty_alternates(true).build() {
        Ok(glob) => Ok(Some(glob.compile_matcher())),
        Err(error) => Err(Error::input(format!("directory.{field}: {error}"))),
    }
}

fn plan_jsonnet(job: &Job, options: &Jsonnet, programs: Vec<(String, Node)>, layout: &mut Layout) -> Result<Jsonnet> {
    let mut libraries = vec![job.folder.path.clone()];
    for library in &options.libs {
        libraries.push(path::join("", library).map_err(|error| error.within("jsonnet.libs"))?);
    }
    let expand = |variables: &[JsonnetVariable]| -> Vec<_> {
        variables
            .iter()
            .map(|variable| JsonnetVariable { value: job.variables.expand(&variable.value), ..variable.clone() })
            .collect()
    };
    let (ext_vars, tlas) = (expand(&options.ext_vars), expand(&options.tlas));

    let mut pending = Vec::new();
    for (path, file) in programs {
        let code = ext_vars.iter().chain(&tlas).filter(|variable| variable.code);
        pending.extend(code.map(|variable| (path.clone(), scan(&variable.value))));
        pending.push((path, imports(job, &file)?));
    }
    let mut scanned = HashSet::new();
    while let Some((importer, wanted)) = pending.pop() {
        for import in wanted.iter() {
            // One that is not found may be in a comment, or never evaluated.
            let Some((path, file)) = first_file(job, import_candidates(&importer, &import.path, &libraries))? else {
                continue;
            };
            layout.add(job.tree.scratch_path(&path), &file);
            if import.is_code && scanned.insert(path.clone()) {
                pending.push((path, imports(job, &file)?));
            }
        }
        if scanned.len() > MAX_IMPORTS {
            return Err(Error::input(format!("Jsonnet imports more than {MAX_IMPORTS} files")));
        }
    }
    Ok(Jsonnet { ext_vars, tlas, libs: libraries.iter().map(|library| job.tree.scratch_path(library)).collect() })
}

fn first_file(job: &Job, candidates: Vec<String>) -> Result<Option<(String, Node)>> {
    for path in candidates {
        if let Some(file) = job.tree.find_file(&path)? {
            return Ok(Some((path, file)));
        }
    }
    Ok(None)
}

fn imports(job: &Job, file: &Node) -> Result<Arc<[Import]>> {
    job.planner.imports.get_or_make(&file.id, || {
        let imports = scan(&yaml::decode(&file.blob().read()?));
        let weight = imports.iter().map(|import| size_of::<Import>() + import.path.len()).sum();
        Ok((imports, weight))
    })
}

/// Jsonnet allows only a literal after `import`, so all imports can be found without evaluating.
fn scan(code: &str) -> Arc<[Import]> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let gap = r"(?:[ \t\r\n]|/\*(?s:.*?)\*/|(?://|#).*\n)*";
        Regex::new(&format!(r#"import(str|bin)?{gap}@?(?:"([^"\n]*)"|'([^'\n]*)')"#)).expect("the pattern is valid")
    });
    let mut imports = Vec::new();
    let mut from = 0;
    // Matches may overlap: the word can end a comment just above a real import.
    while let Some(found) = IMPORT.captures_at(code, from) {
        from = found.get_match().start() + 1;
        let path = found.get(2).or(found.get(3)).map_or("", |path| path.as_str());
        imports.push(Import { path: path.to_owned(), is_code: found.get(1).is_none() });
    }
    imports.into()
}
