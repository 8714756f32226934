//! `sync`, `wait` and `rollback`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use swell_manifest::Object;

use super::{APPS, Name, Names, Revisions, freshness, progress, show};
use crate::{
    Exit,
    connection::Connection,
    output::{Format, Output},
    usage,
};

#[derive(clap::Args)]
struct Waiting {
    /// Give up after this many seconds; 0 is never
    #[arg(long, default_value_t = 0)]
    timeout: u64,
    #[command(flatten)]
    output: Output,
}

impl Waiting {
    async fn within<T>(&self, name: &str, wait: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = if self.timeout == 0 { Duration::MAX } else { Duration::from_secs(self.timeout) };
        let done = tokio::time::timeout(limit, wait).await.ok();
        done.with_context(|| format!("timed out ({}s) waiting for app {name:?} match desired state", self.timeout))?
    }

    async fn until(&self, api: &Connection, name: &str, is_done: impl FnMut(&Value) -> Result<bool>) -> Result<Value> {
        self.within(name, progress::show_until(api, name, self.output.output == Format::Wide, is_done)).await
    }

    fn show(&self, app: &Value) {
        if self.output.output == Format::Wide {
            say!("");
        }
        show::print(app, &self.output);
    }

    /// Waits for the operation, and fails if it does.
    async fn finish(&self, api: &Connection, name: &str) -> Result<Value> {
        let app = self.until(api, name, |app| Ok(is_idle(app))).await?;
        let state = app["status"]["operationState"].clone();
        if state["phase"] != "Succeeded" {
            self.show(&app);
            let phase = state["phase"].as_str().unwrap_or("Terminated");
            return Err(
                Exit(1, format!("Operation has completed with phase: {phase}: {}", state.str_at("/message"))).into()
            );
        }
        // The comparison may still be the one from before the last write.
        let mut app = api.get(&[APPS, name]).with("refresh", "normal").send().await?;
        app["status"]["operationState"] = state;
        self.show(&app);
        Ok(app)
    }
}

fn is_idle(app: &Value) -> bool {
    app["operation"].is_null() && !["Running", "Terminating"].contains(&app.str_at("/status/operationState/phase"))
}

/// For clap: `GROUP:KIND:NAME` or `GROUP:KIND:NAMESPACE/NAME`.
fn resource(text: &str) -> Result<Value, &'static str> {
    let [group, kind, name] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err("expected GROUP:KIND:NAME");
    };
    if group.starts_with('!') || text.contains('*') {
        return Err("! and * are not supported: name each object");
    }
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    Ok(json!({"group": group, "kind": kind, "namespace": namespace, "name": name}))
}

fn selected<'a>(app: &'a Value, wanted: &Value) -> Result<&'a Value> {
    let is_wanted = |found: &&Value| {
        ["/group", "/kind", "/name"].iter().all(|part| found.str_at(part) == wanted.str_at(part))
            && ["", found.str_at("/namespace")].contains(&wanted.str_at("/namespace"))
    };
    app.list_at("/status/resources")
        .iter()
        .find(is_wanted)
        .ok_or_else(|| usage(format!("{} has no {}", app.name(), crate::output::title(wanted))))
}

/// These are the arguments of `swell app sync`.
#[derive(clap::Args)]
pub struct Sync {
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    revisions: Revisions,
    /// Delete objects that left Git
    #[arg(long)]
    prune: bool,
    /// Change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete and create again what cannot be changed in place
    #[arg(long)]
    force: bool,
    /// Replace objects instead of applying them
    #[arg(long)]
    replace: bool,
    #[arg(long)]
    server_side: bool,
    #[arg(long)]
    apply_out_of_sync_only: bool,
    /// Only this object, as GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME
    #[arg(long, value_parser = resource)]
    resource: Vec<Value>,
    /// Give new values to a chart's generated passwords and certificates: all, or KIND/NAME[/POINTER] with commas
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "all", conflicts_with = "resource", value_name = "FIELDS")]
    regenerate: Option<String>,
    /// With apply, run no hooks
    #[arg(long, value_parser = ["apply", "hook"])]
    strategy: Option<String>,
    #[arg(long)]
    retry_limit: Option<i64>,
    #[arg(long, default_value = "5s")]
    retry_backoff_duration: String,
    #[arg(long, default_value = "3m")]
    retry_backoff_max_duration: String,
    #[arg(long, default_value_t = 2)]
    retry_backoff_factor: i64,
    /// Do not wait
    #[arg(long = "async")]
    asynchronous: bool,
    /// Accepted for scripts written for argocd: this command asks nothing
    #[arg(long = "assumeYes")]
    assume_yes: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Sync {
    fn request(&self, app: &Value) -> Result<Value> {
        self.resource.iter().try_for_each(|wanted| selected(app, wanted).map(drop))?;
        let Revisions { revision, revisions, source_positions } = &self.revisions;
        let mut request = json!({
            "prune": self.prune,
            "dryRun": self.dry_run,
            "resources": self.resource,
            "revision": revision,
            "revisions": revisions,
            "sourcePositions": source_positions,
        });
        if self.force || self.strategy.is_some() {
            request["strategy"] = json!({self.strategy.as_deref().unwrap_or("hook"): {"force": self.force}});
        }
        let flags = [
            ("Replace=", self.replace),
            ("ServerSideApply=", self.server_side),
            ("ApplyOutOfSyncOnly=", self.apply_out_of_sync_only),
        ];
        for (option, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
            // A request's options replace the spec's, so those are sent along.
            let present = request
                .pointer("/syncOptions/items")
                .or(app.pointer("/spec/syncPolicy/syncOptions"))
                .and_then(Value::as_array);
            let others = present
                .into_iter()
                .flatten()
                .filter(|other| other.as_str().is_some_and(|other| !other.starts_with(option)));
            request["syncOptions"] =
                json!({"items": others.cloned().chain([json!(format!("{option}true"))]).collect::<Value>()});
        }
        if let Some(fields) = &self.regenerate {
            request["infos"] = json!([{"name": swell_api::names::REGENERATE, "value": fields}]);
        }
        if let Some(limit) = self.retry_limit {
            let backoff = json!({"duration": self.retry_backoff_duration, "maxDuration": self.retry_backoff_max_duration, "factor": self.retry_backoff_factor});
            request["retryStrategy"] = json!({"limit": limit, "backoff": backoff});
        }
        Ok(request)
    }

    pub async fn run(self, api: &Connection) -> Result<()> {
        for name in self.names.resolve(api).await? {
            let app =
                api.get(&[APPS, &name]).with_all("refresh", self.resource.first().map(|_| "normal")).send().await?;
            self.waiting.within(&name, api.post(&[APPS, &name, "sync"], &self.request(&app)?).send()).await?;
            if self.asynchronous {
                continue;
            }
            let app = self.waiting.finish(api, &name).await?;
            let unpruned = app
                .list_at("/status/operationState/syncResult/resources")
                .iter()
                .filter(|result| result["status"] == "PruneSkipped")
                .count();
            if unpruned > 0 && !self.dry_run && self.resource.is_empty() && app["status"]["sync"]["status"] != "Synced"
            {
                return Err(Exit(1, format!("{unpruned} resources require pruning")).into());
            }
        }
        Ok(())
    }
}

/// These are the arguments of `swell app wait`.
#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    names: Names,
    /// Until it is Synced
    #[arg(long)]
    sync: bool,
    /// Until it is Healthy
    #[arg(long)]
    health: bool,
    /// Until it is Suspended
    #[arg(long)]
    suspended: bool,
    /// Until it is Degraded
    #[arg(long)]
    degraded: bool,
    /// Until no operation runs
    #[arg(long)]
    operation: bool,
    /// Until it is gone
    #[arg(long)]
    delete: bool,
    /// Only for this object, as GROUP:KIND:NAME
    #[arg(long, value_parser = resource)]
    resource: Vec<Value>,
    #[command(flatten)]
    waiting: Waiting,
}

impl Wait {
    fn is_met(&self, app: &Value) -> Result<bool> {
        let wanted = [("Healthy", self.health), ("Suspended", self.suspended), ("Degraded", self.degraded)];
        let is_good = |sync: &str, health: &str| {
            (!self.sync || sync == "Synced")
                && (wanted.iter().all(|(_, is_set)| !is_set) || wanted.contains(&(health, true)))
        };
        let sync = app.str_at("/status/sync/status");
        // An Application that has never rendered has no unhealthy object, and so is called Healthy.
        let is_blank = sync == "Unknown" && app.list_at("/status/resources").is_empty();
        let health = if is_blank { "Unknown" } else { app.str_at("/status/health/status") };
        let mut is_met = !self.resource.is_empty() || is_good(sync, health);
        for wanted in &self.resource {
            let found = selected(app, wanted)?;
            is_met &= is_good(found.str_at("/status"), found["health"]["status"].as_str().unwrap_or("Healthy"));
        }
        Ok(is_met && (!self.operation || is_idle(app)))
    }

    pub async fn run(mut self, api: &Connection) -> Result<()> {
        if !(self.sync || self.health || self.suspended || self.degraded || self.operation) {
            self.sync = true;
            self.health = true;
            self.operation = true;
        }
        for name in self.names.resolve(api).await? {
            if self.delete {
                self.waiting.within(&name, progress::until_gone(api, &name)).await?;
                say!("Application '{name}' deleted");
                continue;
            }
            let mut before = String::new();
            let mut is_done = |app: &Value| {
                let health = app.str_at("/status/health/status");
                let before = std::mem::replace(&mut before, health.to_owned());
                if self.health
                    && !self.degraded
                    && self.resource.is_empty()
                    && health == "Degraded"
                    && !["", "Unknown", "Degraded"].contains(&before.as_str())
                {
                    bail!("application '{name}' health state has transitioned from {before} to Degraded");
                }
                Ok(!freshness::awaits_refresh(app) && self.is_met(app)?)
            };
            let is_visible = self.waiting.output.output == Format::Wide;
            let read = async || progress::show_until(api, &name, is_visible, &mut is_done).await;
            self.waiting.show(&self.waiting.within(&name, freshness::newest(api, &name, read)).await?);
        }
        Ok(())
    }
}

/// These are the arguments of `swell app rollback`.
#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    name: Name,
    /// From `swell app history` [default: the one before the last]
    id: Option<i64>,
    /// Delete objects that the entry does not have
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Rollback {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let name = self.name.full();
        let app = api.get(&[APPS, &name]).send().await?;
        let previous =
            app.list_at("/status/history").iter().nth_back(1).map(|entry| entry.int_at("/id").unwrap_or_default());
        let id = self
            .id
            .or(previous)
            .with_context(|| format!("application '{name}' should have at least two successful deployments"))?;
        api.post(&[APPS, &name, "rollback"], &json!({"id": id, "prune": self.prune})).send().await?;
        self.waiting.finish(api, &name).await.map(drop)
    }
}
