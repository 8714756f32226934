//! `swell appset`.

mod generate;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Prints the Applications that the sets in a file would make, with no cluster
    Generate(generate::Options),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Generate(options) => generate::run(options),
    }
}
