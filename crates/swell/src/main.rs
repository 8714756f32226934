//! The swell command.

mod appset;
mod backup;
mod check;
mod demo;
mod flux;
mod health;
mod leader;
mod memory;
mod metrics;
mod nats;
mod pause;
mod reference;
mod render;
mod rival;
mod sandbox;
mod secret;
mod serve;
mod signals;
mod spoke;
mod standby;
mod state;
mod switch;
mod up;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// Keeps Kubernetes clusters equal to what Git says.
#[derive(Parser)]
#[command(name = "swell", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs Swell on a local cluster with a sample repository; needs no cluster and no Docker
    Demo,
    /// Runs the demo's cluster alone, until it is stopped. Its Pods are simulated, and nothing in it is kept
    Sandbox {
        /// The folder for the file `kubeconfig`
        #[arg(value_name = "DIR")]
        folder: std::path::PathBuf,
    },
    /// Says what would change if Swell took over from the Argo CD in a cluster. Writes nothing; exits with 2 if anything would
    Check(check::CheckOptions),
    /// Moves Applications or clusters from Argo CD to Swell, or back, while both run
    #[command(subcommand)]
    Switch(switch::Command),
    /// Runs all services in one process, with a NATS server of its own unless given one
    Up(up::UpOptions),
    /// Runs the named services, for production
    Serve(serve::ServeOptions),
    /// Issues and revokes the credentials of shards that run in their own clusters and dial the hub
    #[command(subcommand)]
    Spoke(spoke::Command),
    /// Creates the Secret that holds SWELL_SECRET, unless it exists. The chart runs it
    InitSecret(secret::InitSecretOptions),
    /// Writes the hub's objects, credentials included, to one file
    Backup(backup::BackupOptions),
    /// Puts the objects of a backup on a hub. It also reads what `argocd admin export` and `kubectl get -o yaml` wrote
    Restore(backup::RestoreOptions),
    /// Judges the health of objects in files, with no cluster
    Health(health::HealthOptions),
    /// Prints the manifests of a source's folder, or of a file of Applications, without a cluster
    Render(render::RenderOptions),
    /// Works with ApplicationSets
    Appset(Box<appset::AppSetOptions>),
    /// Shows, reconciles, suspends and resumes Flux's objects, and hands them back to Flux
    Flux(Box<flux::FluxOptions>),
    #[command(flatten)]
    Client(Box<swell_client::Command>),
    /// Prints the script that completes commands in a shell
    Completion { shell: clap_complete::Shell },
    /// Prints Swell's CustomResourceDefinitions as YAML
    Crds,
    /// Prints a page of the manual
    #[command(hide = true)]
    Reference { page: reference::Page },
    /// Evaluates Jsonnet for a render, apart from the service that may have to stop it
    #[command(name = swell_render::jsonnet::SUBCOMMAND, hide = true)]
    Jsonnet,
}

fn main() -> ExitCode {
    swell_pool::panics::exit_on_panic();
    let result = match swell_client::parse::<Cli>().command {
        Command::Demo => block_on(demo::run()),
        Command::Sandbox { folder } => block_on(sandbox::run(&folder)),
        Command::Check(options) => match block_on(check::run(options)) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Switch(command) => block_on(switch::run(command)),
        Command::Up(options) => block_on(up::run(options)),
        Command::Serve(options) => block_on(serve::run(options)),
        Command::Spoke(command) => block_on(spoke::run(command)),
        Command::InitSecret(options) => block_on(secret::run(options)),
        Command::Backup(options) => block_on(backup::save(options)),
        Command::Restore(options) => block_on(backup::restore(options)),
        Command::Flux(options) => match flux::run(*options) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Health(options) => health::run(options),
        Command::Render(options) => block_on(render::run(options)),
        Command::Appset(options) => match appset::run(*options) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Client(command) => return swell_client::run(*command),
        Command::Completion { shell } => print_completion(shell),
        Command::Crds => print_crds(),
        Command::Reference { page } => print(&reference::write(page, Cli::command())),
        Command::Jsonnet => return swell_render::jsonnet::main(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("swell: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn print_completion(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "swell", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn print_crds() -> Result<()> {
    let documents: Vec<_> = swell_api::crds().iter().map(swell_manifest::yaml::write).collect();
    print(&documents.join("---\n"))
}

/// Unlike `print!`, it does not panic when a pipe closes.
fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// Swell mostly waits on the network, so more threads than this would only cost memory.
const MAX_WORKERS: usize = 8;

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, MAX_WORKERS);
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime()?;
    let result = runtime.block_on(future);
    // What had to finish has been waited for; a blocking call that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
