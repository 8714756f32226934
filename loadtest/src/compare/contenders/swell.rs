//! Swell as separate processes, with its default settings.

use std::path::Path;

use anyhow::Result;
use swell_testbed::{Cluster, Daemon, Installation, InstallationOptions};

use super::{Contender, USER, applications::Applications};
use crate::{
    bench::{Bench, renders, with_own_settings},
    compare::fleet::{Fleet, Push},
};

/// Runs Swell as a contender.
pub struct Swell {
    pub installation: Installation,
    applications: Applications,
}

impl Swell {
    pub fn options(binary: &Path) -> InstallationOptions {
        with_own_settings(InstallationOptions {
            user: USER.into(),
            ..InstallationOptions::new(binary, Bench::SEPARATE)
        })
    }

    pub fn start(options: InstallationOptions, clusters: &[Cluster]) -> Result<Self> {
        let installation = Installation::start(&clusters[0], options)?;
        Ok(Self { installation, applications: Applications::new(clusters, false)? })
    }
}

impl Contender for Swell {
    fn deploy(&self, fleet: &Fleet) -> Result<()> {
        self.applications.deploy(fleet)
    }

    fn announce(&self, fleet: &Fleet, push: &Push) -> Result<()> {
        self.applications.announce(&self.installation.url()?, fleet, push)
    }

    fn converged(&self, fleet: &Fleet) -> Result<()> {
        self.applications.converged(fleet, &self.services())
    }

    fn ask_for_refresh(&self, fleet: &Fleet) -> Result<()> {
        self.applications.ask_for_refresh(fleet)
    }

    fn services(&self) -> Vec<&Daemon> {
        self.installation.daemons(Installation::ALL).unwrap_or_default()
    }

    fn store(&self) -> Option<&Daemon> {
        self.installation.nats().ok().map(|nats| &nats.daemon)
    }

    fn renders(&self) -> Option<usize> {
        renders(&self.installation).ok().map(|renders| renders.len())
    }
}
