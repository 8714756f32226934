//! The commands that talk to a gateway, with the verbs, flags, variables and exit codes of `argocd`.

/// `println!` that ends the program quietly when the reader has gone, as after `| head`.
macro_rules! say {
    ($($format:tt)*) => { $crate::output::line(&format!($($format)*)) };
}

mod account;
mod app;
pub mod appset;
mod config;
mod connection;
pub mod flux;
mod login;
mod output;
mod plan;
mod profiles;
mod project;
mod registered;
mod sso;
mod why;

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::Subcommand;

pub use crate::connection::Options;

/// These commands call a gateway.
#[derive(Subcommand)]
pub enum Command {
    /// Logs in to a gateway, and makes it the current one
    Login(login::Login),
    /// Forgets the token for a gateway
    Logout(login::Logout),
    /// Manages Applications
    App(Box<Group<app::Command>>),
    /// Shows what merging a branch would create, change and prune; writes nothing
    Plan(plan::Plan),
    /// Says why an Application is stuck, or what is wrong across all of them
    Why(why::Why),
    /// Shows how each profile is doing on its clusters
    Profiles(profiles::Profiles),
    /// Manages projects
    Proj(Group<project::Command>),
    /// Manages repositories
    Repo(Group<registered::Repositories>),
    /// Manages credentials for every repository below a URL
    Repocreds(Group<registered::Templates>),
    /// Manages clusters
    Cluster(Group<registered::Clusters>),
    /// Manages accounts and their tokens
    Account(Group<account::Command>),
}

/// A group joins subcommands with the flags of their connection.
#[derive(clap::Args)]
pub struct Group<C: Subcommand> {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: C,
}

const NAMES: [&str; 13] = [
    "login",
    "logout",
    "app",
    "appset",
    "plan",
    "why",
    "flux",
    "profiles",
    "proj",
    "repo",
    "repocreds",
    "cluster",
    "account",
];

/// A failure with an exit code other than 20. An empty message has been shown already.
#[derive(Debug)]
struct Exit(u8, String);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Exit {}

fn usage(message: impl Into<String>) -> anyhow::Error {
    Exit(1, message.into()).into()
}

/// Parses the program's arguments. For these commands it adds `ARGOCD_OPTS`, takes connection flags
/// before the command too, and exits on a mistake as `argocd` does.
pub fn parse<P: clap::Parser>() -> P {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let has_flags_first = arguments.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"));
    let mut candidates = arguments.iter().take(if has_flags_first { usize::MAX } else { 2 });
    let Some(position) =
        candidates.position(|word| NAMES.iter().any(|name| word == name)).filter(|position| *position > 0)
    else {
        return P::parse();
    };
    arguments[1..=position].rotate_right(1);
    let is_diff = arguments[1] == "app" && arguments.iter().any(|word| word == "diff");
    let options = std::env::var("ARGOCD_OPTS").unwrap_or_default();
    arguments.splice(2..2, words(&options).into_iter().map(OsString::from));
    P::try_parse_from(arguments).unwrap_or_else(|error| {
        let _ = error.print();
        std::process::exit(if !error.use_stderr() {
            0
        } else if is_diff {
            2
        } else {
            1
        })
    })
}

/// Splits at spaces outside quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for character in text.chars() {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, _) if character.is_whitespace() => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(character)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub fn run(command: Command) -> ExitCode {
    finish(async {
        match command {
            Command::Login(login) => login.run().await,
            Command::Logout(logout) => logout.run().await,
            Command::Plan(plan) => plan.run().await,
            Command::Why(why) => why.run().await,
            Command::App(group) => group.command.run(&group.options.connect().await?).await,
            Command::Profiles(profiles) => profiles.run().await,
            Command::Proj(group) => group.command.run(&group.options.connect().await?).await,
            Command::Repo(group) => group.command.run(&group.options.connect().await?).await,
            Command::Repocreds(group) => group.command.run(&group.options.connect().await?).await,
            Command::Cluster(group) => group.command.run(&group.options.connect().await?).await,
            Command::Account(group) => group.command.run(&group.options.connect().await?).await,
        }
    })
}

fn finish(command: impl Future<Output = Result<()>>) -> ExitCode {
    const API_ERROR: u8 = 20;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let Err(error) = runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(command)) else {
        return ExitCode::SUCCESS;
    };
    if !error.to_string().is_empty() {
        eprintln!("swell: {}", output::printable(&format!("{error:#}")));
    }
    error.downcast_ref::<Exit>().map_or(API_ERROR, |exit| exit.0).into()
}
