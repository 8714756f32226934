//! `swell up`: every service in one process.

use std::{net::SocketAddr, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use swell_credentials::Operator;

use crate::{
    nats::OwnNats,
    serve::{Addresses, Common, Service, Services},
    standby::Deposed,
    state::StateDir,
};

/// Holds the arguments of `swell up`.
#[derive(clap::Args)]
#[group(id = "up")]
pub struct UpOptions {
    #[command(flatten)]
    common: Common,

    /// Have Swell's own NATS take spokes at this address, over TLS
    #[arg(long, env = "SWELL_SPOKE_LISTEN", value_name = "IP:PORT", conflicts_with = "nats")]
    spoke_listen: Option<SocketAddr>,
}

pub async fn run(options: UpOptions) -> Result<()> {
    // Asked first, since the file may be replaced while this runs.
    let program = std::env::current_exe();
    match run_services(options).await {
        // Starting afresh leaves nothing in memory that is older than what the other Swell deploys.
        Err(error) if error.is::<Deposed>() => {
            let restarted =
                program.and_then(|program| Err(Command::new(program).args(std::env::args_os().skip(1)).exec()));
            restarted.with_context(|| format!("{error}, and this one cannot start again to stand by"))
        }
        result => result,
    }
}

async fn run_services(UpOptions { mut common, spoke_listen }: UpOptions) -> Result<()> {
    ensure!(common.bus.spoke.is_none(), "start a spoke with `swell serve health-assessor applier planner`");
    ensure!(
        !common.bus.spokes || common.bus.nats.is_some() || spoke_listen.is_some(),
        "--spokes describes a NATS of your own: name it with --nats, or use --spoke-listen"
    );
    common.bus.spokes |= spoke_listen.is_some();
    let state = StateDir::claim(&common.state_dir("up"))?;
    if common.bus.secret.is_none() {
        common.bus.secret = Some(state.secret()?);
    }
    let spawn = || match spoke_listen {
        Some(address) => OwnNats::spawn_for_spokes(&state, &Operator::new(common.bus.secret.as_deref())?, address),
        None => OwnNats::spawn(&state),
    };
    let mut nats = common.bus.nats.is_none().then(spawn).transpose()?;
    if let Some(nats) = &mut nats {
        common.bus.nats = Some(nats.url().await?);
    }

    let bus = common.bus.clone();
    let services = Services {
        chosen: Service::value_variants(),
        common,
        addresses: Addresses::any_free(),
        state,
        has_replicas: false,
    };
    let Some(mut nats) = nats else { return services.run("swell", std::future::pending()).await };
    let result = services.run("swell", nats.supervise(&bus)).await;
    nats.stop();
    result
}
