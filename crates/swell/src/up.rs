//! `swell up`: every service in one process.

use anyhow::Result;
use clap::ValueEnum;

use crate::{
    nats::OwnNats,
    serve::{Addresses, Common, Service, Services},
    state::StateDir,
};

#[derive(clap::Args)]
#[group(id = "up")]
pub struct Options {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { mut common }: Options) -> Result<()> {
    let state = StateDir::claim(&common.state_dir("up"))?;
    if common.bus.secret.is_none() {
        common.bus.secret = Some(state.secret()?);
    }
    let mut nats = common.bus.nats.is_none().then(|| OwnNats::spawn(&state)).transpose()?;
    if let Some(nats) = &mut nats {
        common.bus.nats = Some(nats.url().await?);
    }

    let services = Services { chosen: Service::value_variants(), common, addresses: Addresses::any_free(), state };
    let Some(mut nats) = nats else { return services.run("swell", std::future::pending()).await };
    let result = services.run("swell", nats.failure()).await;
    nats.stop();
    result
}
