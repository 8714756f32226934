//! The manual's reference pages, in Markdown.

use clap::{Arg, Command, builder::StyledStr};

use crate::settings::CONFIG_MAPS;

const NOTICE: &str = "`cargo xtask generate` writes this page.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Page {
    Commands,
    Settings,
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
    }
}

fn settings() -> String {
    let mut text = format!(
        "# Settings\n\n{NOTICE} Each applies as soon as it changes. `swell check` lists those of yours that are not here.\n"
    );
    for (map, settings) in CONFIG_MAPS {
        text += &format!("\n## {map}\n\n| Key | Default | Meaning | More |\n|---|---|---|---|\n");
        for (key, default, meaning, page) in settings {
            text += &format!("| `{key}` | {} | {meaning} | [{page}](../{page}.md) |\n", code(default));
        }
    }
    text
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
    let default = flag
        .get_default_values()
        .first()
        .filter(|_| takes_value && !flag.is_hide_default_value_set())
        .map(|value| value.to_string_lossy());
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
