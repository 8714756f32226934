//! `swell appset`: one verb that works offline, and those that talk to a gateway.

mod generate;

use std::process::ExitCode;

use anyhow::Result;

/// Holds the arguments of `swell appset`.
#[derive(clap::Args)]
#[group(id = "appset")]
pub struct AppSetOptions {
    #[command(flatten)]
    gateway: swell_client::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Prints the Applications that the sets in a file would make, with no cluster
    Generate(generate::GenerateOptions),
    #[command(flatten)]
    Online(swell_client::appset::Command),
}

pub fn run(options: AppSetOptions) -> Result<ExitCode> {
    match options.command {
        Command::Generate(options) => generate::run(options).map(|()| ExitCode::SUCCESS),
        Command::Online(command) => Ok(swell_client::appset::run(command, &options.gateway)),
    }
}
