//! Faults that must strike at one exact moment, which chance would hardly find.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{AuditEntry, Nats, Signal, wait_for};

use super::{
    Run, inject,
    stage::{Process, SWELL_USER},
    workload::{APPLICATIONS, FIRST, LARGE_WRITE, OWN, RELEASE, SECOND},
};
use crate::bench::HUB_NAMESPACE;

/// On a busy machine, the cluster may change hands just before the moment.
const MAX_ATTEMPTS: usize = 5;

impl Run<'_> {
    /// An applier is paused with a write on its way. The write arrives, and the applier wakes, after its successor
    /// has deployed a newer commit.
    pub fn depose_applier(&self) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            self.hold_operation()?;
            let applier = self.holder()?;
            let Some(applier) = self.stage.processes.iter().find(|process| is_holder(process, &applier)) else {
                continue;
            };
            applier.to_hub.delay_uploads(LARGE_WRITE);
            *self.workload.holds_own.lock() = false;
            let is_caught = wait_for("the second wave's write", || {
                let is_caught = applier.to_hub.delayed() > 0;
                Ok((is_caught || !is_holder(applier, &self.holder()?)).then_some(is_caught))
            })?;
            if !is_caught {
                applier.to_hub.deliver();
                continue;
            }
            applier.daemon.signal(Signal::Pause)?;
            let newer = self.workload.commit(false)?.to_string();
            wait_for("the successor to deploy", || {
                let second = self.stage.hub.api.get("Deployment", OWN, SECOND)?;
                Ok(second.filter(|second| second.annotation(RELEASE) == Some(&newer)))
            })?;

            let delivered = Timestamp::now();
            applier.to_hub.deliver();
            wait_for("the late write to be answered", || Ok((applier.to_hub.delayed() == 0).then_some(())))?;
            applier.daemon.signal(Signal::Resume)?;
            let is_late = |entry: &AuditEntry| {
                let is_its_object = entry.namespace == OWN && entry.name == SECOND;
                entry.is_write() && entry.user == SWELL_USER && entry.received > delivered && is_its_object
            };
            // The server hangs up on a connection that has been silent for too long, and then nothing arrives.
            if let Some(late) = self.stage.hub.audit.entries(is_late)?.first() {
                println!("  The deposed {}'s write: {late}", applier.daemon.name());
                return Ok(());
            }
        }
        bail!("in {MAX_ATTEMPTS} tries, no deposed applier's write arrived")
    }

    /// The first wave of Swell's own Application replaces every process, and the same operation goes on.
    pub fn upgrade(&self, binary: &Path) -> Result<()> {
        let before = self.hold_operation()?;
        self.stage.install(binary)?;
        for process in &self.stage.processes {
            let _turn = process.turn.lock();
            self.stage.drain(process)?;
            process.daemon.start()?;
            process.wait_until_ready()?;
        }
        *self.workload.holds_own.lock() = false;
        self.converge()?;
        let after = self.own_operation()?;
        let is_same = ["startedAt", "retryCount"].iter().all(|field| before[field] == after[field]);
        ensure!(is_same && after["phase"] == "Succeeded", "the upgrade's operation was {before}, and is {after}");
        Ok(())
    }

    /// Loses all that is not truth, and has every Application compared again.
    pub fn wipe_everything(&mut self) -> Result<()> {
        let (stage, started) = (self.stage, Timestamp::now());
        {
            let _turns: Vec<_> = stage.processes.iter().map(|process| process.turn.lock()).collect();
            for process in &stage.processes {
                stage.drain(process)?;
                inject::remove(&process.state)?;
            }
            stage.nats.iter().for_each(Nats::down);
            stage.nats.iter().try_for_each(|node| inject::remove(&node.folder().join("store")))?;
            for (_, name) in APPLICATIONS {
                let forgotten = json!({ "status": { "sync": { "status": "Unknown" } } });
                stage.hub.api.patch("Application", HUB_NAMESPACE, name, &forgotten)?;
            }
            // The services come first, as they may.
            stage.processes.iter().try_for_each(|process| process.daemon.start())?;
            stage.nats.iter().try_for_each(Nats::up)?;
        }
        self.converge()?;
        self.journal.wipes.push(started..Timestamp::now());
        Ok(())
    }

    /// Commits, and returns the operation of Swell's own Application once it waits for its first wave.
    fn hold_operation(&self) -> Result<Value> {
        *self.workload.holds_own.lock() = true;
        let release = self.workload.commit(false)?.to_string();
        let revision = self.workload.history.lock().revision.clone();
        wait_for("the operation to wait for its first wave", || {
            let first = self.stage.hub.api.get("Deployment", OWN, FIRST)?.unwrap_or_default();
            let operation = self.own_operation()?;
            let waits = operation.str_at("/message").contains(&format!("healthy state of apps/Deployment/{FIRST}"));
            let is_current =
                operation["syncResult"]["revision"] == revision && first.annotation(RELEASE) == Some(&release);
            Ok((waits && is_current).then_some(operation))
        })
    }

    fn own_operation(&self) -> Result<Value> {
        let application = self.stage.hub.api.get("Application", HUB_NAMESPACE, OWN)?;
        Ok(application.context("Swell's own Application is gone")?["status"]["operationState"].take())
    }

    fn holder(&self) -> Result<String> {
        let lease = self.stage.hub.api.get("Lease", HUB_NAMESPACE, "swell-in-cluster")?;
        Ok(lease.context("the hub has no Lease")?.str_at("/spec/holderIdentity").into())
    }
}

fn is_holder(process: &Process, holder: &str) -> bool {
    process.daemon.id().is_some_and(|id| holder.contains(&format!("_{id}_")))
}
