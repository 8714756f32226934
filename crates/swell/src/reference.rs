//! The manual's reference pages, in Markdown, and the web UI's types.

use clap::{Arg, Command, builder::StyledStr};
use swell_policy::settings::{FLAGS_MAP, Origin, Setting, TABLE, Treatment};

const NOTICE: &str = "`cargo xtask generate` writes this page.";

/// Names a generated page of the manual.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Page {
    Commands,
    Settings,
    UiTypes,
}

pub fn write(page: Page, mut root: Command) -> String {
    match page {
        Page::Commands => {
            root.build();
            let mut text =
                format!("# Commands\n\n{NOTICE} A flag that an earlier command has too is only named again.\n");
            describe(&root, "swell", &mut Vec::new(), &mut text);
            text
        }
        Page::Settings => settings(),
        Page::UiTypes => swell_gateway::ui_types(),
    }
}

fn settings() -> String {
    let mut text = format!(
        "# Settings\n\n{NOTICE} Each applies as soon as it changes. A flag or a variable of one of\n\
         Argo CD's workloads beats the ConfigMap, and is [remembered](../switching.md#flags-and-variables) in `{FLAGS_MAP}`.\n\
         `swell check` fails on a restriction that cannot be honoured, and lists the settings that Swell lacks or does not know.\n"
    );
    let (mut stopping, mut unsupported, mut unneeded) = (String::new(), String::new(), String::new());
    for (map, settings) in TABLE {
        text +=
            &format!("\n## {map}\n\n| Key | Default | Meaning | Flag or variable | More |\n|---|---|---|---|---|\n");
        for setting @ Setting { default, meaning, .. } in settings {
            let keys = setting.key.split(' ').map(code).collect::<Vec<_>>().join(", ");
            let origin = setting.origin.map(origin).unwrap_or_default();
            match setting.treatment {
                Treatment::Honoured(page) => {
                    let guard = setting.guards().map(|work| format!(". A value that cannot be read stops {work}"));
                    let (default, guard) = (code(default), guard.unwrap_or_default());
                    text += &format!("| {keys} | {default} | {meaning}{guard} | {origin} | [{page}](../{page}.md) |\n");
                }
                Treatment::Stops(work) => stopping += &format!("| {map} | {keys} | {origin} | {meaning} | {work} |\n"),
                Treatment::Unsupported => unsupported += &format!("| {map} | {keys} | {origin} | {meaning} |\n"),
                Treatment::Unneeded => unneeded += &format!("| {map} | {keys} | {meaning} |\n"),
            }
        }
    }
    text + &format!(
        "\n## Restrictions that stop work\n\nSwell cannot honour these, so it stops what they concern.\n\n\
         | ConfigMap | Key | Flag or variable | Why | Swell stops |\n|---|---|---|---|---|\n{stopping}\
         \n## Not supported\n\nThese add what Swell lacks. Going without them allows nothing.\n\n\
         | ConfigMap | Key | Flag or variable | Note |\n|---|---|---|---|\n{unsupported}\
         \n## Not needed\n\n| ConfigMap | Key | Why |\n|---|---|---|\n{unneeded}"
    )
}

fn origin(Origin { component, flag, variable }: Origin) -> String {
    let flag = if flag.is_empty() { String::new() } else { format!("--{flag}") };
    let names: Vec<_> = [flag.as_str(), variable].into_iter().filter(|name| !name.is_empty()).map(code).collect();
    format!("{}: {}", component.name(), names.join(", "))
}

fn describe(command: &Command, path: &str, shown: &mut Vec<String>, text: &mut String) {
    if !command.has_subcommands() {
        let operands: String = command.get_positionals().map(|operand| format!(" {operand}")).collect();
        *text += &format!("\n## `{path}{operands}`\n\n{}\n", plain(command.get_about()));
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help");
        let (known, new): (Vec<_>, Vec<_>) =
            flags.partition(|flag| !flag.is_positional() && shown.contains(&row(flag)));
        let new: Vec<_> =
            new.into_iter().filter(|flag| !flag.is_positional() || flag.get_help().is_some()).map(row).collect();
        if !new.is_empty() {
            *text += &format!("\n| | Variable | Default | Meaning |\n|---|---|---|---|\n{}", new.concat());
        }
        if !known.is_empty() {
            let names: Vec<_> =
                known.iter().map(|flag| format!("`--{}`", flag.get_long().unwrap_or_default())).collect();
            *text += &format!("\nAs above: {}.\n", names.join(", "));
        }
        shown.extend(new);
    }
    for child in command.get_subcommands().filter(|child| !child.is_hide_set() && child.get_name() != "help") {
        describe(child, &format!("{path} {}", child.get_name()), shown, text);
    }
}

fn row(flag: &Arg) -> String {
    let short = flag.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let variable = flag.get_env().unwrap_or_default().to_string_lossy();
    let takes_value = flag.get_action().takes_values();
    let shows_default = takes_value && !flag.is_hide_default_value_set();
    let default = if shows_default { flag.get_default_values().first() } else { None };
    let default = default.map(|value| value.to_string_lossy());
    let choices: Vec<_> = flag.get_possible_values().iter().map(|value| code(value.get_name())).collect();
    let choices = if takes_value && !choices.is_empty() { format!(" ({})", choices.join(", ")) } else { String::new() };
    let cells = [
        format!("`{short}{flag}`"),
        code(&variable),
        code(&default.unwrap_or_default()),
        plain(flag.get_help()) + &choices,
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

fn code(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("`{text}`") }
}

fn plain(text: Option<&StyledStr>) -> String {
    text.map(ToString::to_string).unwrap_or_default().replace('\n', " ")
}
