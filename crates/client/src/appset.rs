//! The verbs of `swell appset` that talk to a gateway.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Options,
    app::qualified_name,
    output::{Output, cells, confirm, read_objects},
};

/// These subcommands of `swell appset` call a gateway.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the sets on the hub
    List {
        #[arg(short = 'l', long, default_value = "")]
        selector: String,
        #[arg(short, long)]
        project: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Shows a set on the hub
    Get {
        /// NAME or NAMESPACE/NAME
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Creates the sets in files
    Create {
        #[arg(required = true)]
        files: Vec<String>,
        /// Change a set that exists
        #[arg(long)]
        upsert: bool,
    },
    /// Deletes sets, and their Applications
    Delete {
        #[arg(required = true)]
        names: Vec<String>,
        #[arg(short, long)]
        yes: bool,
    },
}

pub fn run(command: Command, options: &Options) -> ExitCode {
    crate::finish(command.run(options))
}

fn row(set: &Value) -> [String; 4] {
    let [project] = cells(set, ["/spec/template/spec/project"]);
    let mut errors = set
        .list_at("/status/conditions")
        .iter()
        .filter(|condition| condition["type"] == "ErrorOccurred" && condition["status"] == "True");
    [
        qualified_name(set),
        project,
        set.list_at("/status/resources").len().to_string(),
        errors.next().map_or("", |error| error.str_at("/message")).into(),
    ]
}

impl Command {
    async fn run(self, options: &Options) -> Result<()> {
        const SETS: &str = "applicationsets";
        let (api, head) = (options.connect().await?, ["NAME", "PROJECT", "APPLICATIONS", "ERROR"]);
        match self {
            Self::List { selector, project, output } => output.list(
                &api.get(&[SETS]).with("selector", selector).with_all("projects", project).items().await?,
                head,
                row,
            ),
            Self::Get { name, output } => output.one(&api.get(&[SETS, &name]).send().await?, head, row),
            Self::Create { files, upsert } => {
                for set in
                    files.iter().map(|file| read_objects(file, "ApplicationSet")).collect::<Result<Vec<_>>>()?.concat()
                {
                    api.post(&[SETS], &set).with("upsert", upsert).send().await?;
                    say!("ApplicationSet '{}' applied", set.name());
                }
            }
            Self::Delete { names, yes } => {
                for name in names {
                    if yes || confirm(&format!("Delete '{name}' and all its Applications?"))? {
                        api.delete(&[SETS, &name]).send().await?;
                        say!("applicationset '{name}' deleted");
                    }
                }
            }
        }
        Ok(())
    }
}
