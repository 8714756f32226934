//! The manual is true: its examples run, its links lead somewhere, and what is generated is current.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use swell_testbed::Scratch;
use swell_tools::output;

use crate::{project::ROOT, world::*};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(Path::new(ROOT).join("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain([Path::new(ROOT).join("README.md")]).collect()
}

fn examples(page: &str) -> String {
    Regex::new("(?s)```sh\n(.*?)```").unwrap().captures_iter(page).map(|block| block[1].replace("\\\n", "")).collect()
}

#[test]
fn getting_started_works_as_written() {
    let case = Private::up().start();
    case.commit([("guestbook/ui.yaml", deployment("guestbook-ui", "guestbook:1"))]);
    let script = examples(read("docs/getting-started.md").split_once("\n## Log in").unwrap().1)
        .replace("https://github.com/argoproj/argocd-example-apps.git", case.repo.url())
        .replace("http://127.0.0.1:8080", &case.swell().url().unwrap())
        .replace("-n argocd", &format!("-n {}", case.hub_namespace()));
    let home = Scratch::new("manual").unwrap();
    let path = [Path::new(BINARY).parent().unwrap().as_os_str(), &swell_tools::search_path()].join(":".as_ref());
    let mut shell = Command::new("bash");
    shell.env_clear().env("PATH", path).env("HOME", home.path());
    shell.env("KUBECONFIG", case.world.hub.admin_kubeconfig(HAND).unwrap());
    let printed = output(shell.args(["-euxo", "pipefail", "-c", &script])).unwrap();
    assert!(printed.contains("spec.replicas: 3 -> 1  (last set by kubectl)"), "{printed}");
}

#[test]
fn every_example_names_a_real_command_and_real_flags() {
    let (command, flag) =
        (Regex::new(r"(?m)(?:^|[/ (])swell ([a-z][^|&#)\n]*)").unwrap(), Regex::new(" (--[a-z-]+)").unwrap());
    let mut checked = 0;
    for page in pages() {
        let examples = examples(&read(&page));
        let lines =
            examples.lines().filter(|line| !["helm", "cargo", "docker"].iter().any(|tool| line.starts_with(tool)));
        for line in lines.flat_map(|line| command.captures_iter(line)) {
            let words = line[1].split(' ').take_while(|word| !word.starts_with('-')).filter(|word| !word.is_empty());
            let help = output(Command::new(BINARY).args(words).arg("--help"));
            let help = help.unwrap_or_else(|error| panic!("{}: {}: {error}", page.display(), &line[0]));
            for flag in flag.captures_iter(&line[1]) {
                assert!(help.contains(&flag[1]), "{}: {} has no {}", page.display(), &line[0], &flag[1]);
            }
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} examples were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut broken) = (Regex::new(r"\]\(([^:#)]*)(?:#([^)]*))?\)").unwrap(), Vec::new());
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has = |wanted: &str| read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !target.exists() || found.get(2).is_some_and(|heading| !has(heading.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn what_is_generated_is_current() {
    for (file, arguments) in [
        ("deploy/crds/swell.yaml", &["crds"][..]),
        ("docs/reference/commands.md", &["reference", "commands"]),
        ("docs/reference/settings.md", &["reference", "settings"]),
        ("services/gateway/ui/src/api/types.ts", &["reference", "ui-types"]),
    ] {
        let generated = output(Command::new(BINARY).args(arguments)).unwrap();
        assert!(read(file).trim_end() == generated, "{file} is out of date: run `cargo xtask generate`");
    }
}
