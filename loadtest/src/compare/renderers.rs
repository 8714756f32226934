//! How rendering scales out.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use swell_manifest::Object;
use swell_testbed::{InstallationOptions, Layout, wait_for};

use super::{
    contenders::{Contender, Swell},
    fleet::Fleet,
};
use crate::bench::{renders, start_cluster};

/// The throughput of two renderers with one worker each, against that of one.
pub fn gain(binary: &Path, releases: usize) -> Result<f64> {
    Ok(throughput(binary, releases, 2)? / throughput(binary, releases, 1)?)
}

/// Helm renders a second, from a full queue. Nothing is applied meanwhile, since that would need the same cores.
fn throughput(binary: &Path, releases: usize, renderers: usize) -> Result<f64> {
    let (fleet, cluster) = (Fleet::releases(releases, 1)?, [start_cluster()?]);
    let mut options =
        InstallationOptions { layout: Layout::Separate { renderers, shards: 1 }, ..Swell::options(binary) };
    options.env.push(("SWELL_RENDER_WORKERS".into(), "1".into()));
    let swell = Swell::start(options, &cluster)?;
    let installation = &swell.installation;
    installation.stop("renderer")?;
    installation.stop("planner")?;
    swell.deploy(&fleet)?;
    installation.launch("renderer")?;

    let all = wait_for("the renders", || Ok(Some(renders(installation)?).filter(|done| done.len() >= releases)))?;
    let times = all.iter().map(|line| line.str_at("/time").parse()).collect::<Result<Vec<Timestamp>, _>>()?;
    let (first, last) = times.iter().min().zip(times.iter().max()).context("nothing was rendered")?;
    let rate = (times.len() - 1) as f64 / first.duration_until(*last).as_secs_f64();
    println!("{renderers} of one worker each: {rate:.1} renders a second");
    Ok(rate)
}
