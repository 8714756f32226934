//! What follows a failed install or upgrade. The state is the HelmRelease's status, in Flux's own fields.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use swell_manifest::Object;

use super::request;
use crate::{
    Pass, Stop,
    application::{Compiled, TRY},
    conditions::Status,
    json::{remove, time_at},
    owner::{LAST_GOOD, Owner, Withdrawal, removal_of, withdraw},
    pass::Result,
    progress,
};

/// The tries at one chart, with one set of values, for one generation.
pub struct Attempt<'a> {
    pub object: &'a Value,
    revision: &'a str,
    config_digest: &'a str,
    /// `install` or `upgrade`.
    action: &'static str,
    failures: i64,
    follows_failure: bool,
    forced_at: String,
    reset_at: String,
}

impl<'a> Attempt<'a> {
    pub fn of(
        object: &'a Value,
        status: &mut Status,
        revision: &'a str,
        config_digest: &'a str,
        is_installed: bool,
    ) -> Self {
        let last = &status.fields;
        // Either counts only together with the request to reconcile that carries it.
        let asked = |annotation: &str, handled: &str| {
            let token = object.annotation(annotation).filter(|token| *token == request(object));
            token.unwrap_or(last.str_at(handled)).to_owned()
        };
        let forced_at = asked("reconcile.fluxcd.io/forceAt", "/lastHandledForceAt");
        let reset_at = asked("reconcile.fluxcd.io/resetAt", "/lastHandledResetAt");
        let goes_on = last["lastAttemptedGeneration"] == object["metadata"]["generation"]
            && (last.str_at("/lastAttemptedRevision"), last.str_at("/lastAttemptedConfigDigest"))
                == (revision, config_digest)
            && (last.str_at("/lastHandledForceAt"), last.str_at("/lastHandledResetAt")) == (&forced_at, &reset_at);
        // Once an install has succeeded, no later failure may be answered with an uninstall.
        let has_succeeded = status.condition("Released")["status"] == "True";
        let is_install =
            if goes_on && !has_succeeded { last["lastAttemptedReleaseAction"] == "install" } else { !is_installed };
        let action = if is_install { "install" } else { "upgrade" };
        let failures = if goes_on { last.int_at("/failures").unwrap_or(0) } else { 0 };
        let follows_failure = failures > 0 || (!goes_on && status.condition("Released")["status"] == "False");
        if !goes_on && !has_succeeded {
            status.unset("Released");
            status.unset("Remediated");
        }
        Self { object, revision, config_digest, action, failures, follows_failure, forced_at, reset_at }
    }

    /// Differs for each try, so that the engine makes it, and for nothing else.
    pub fn salt(&self, compiled: &mut Compiled, live: Option<&Arc<Value>>) -> String {
        compiled.carry_over(live, TRY);
        if self.follows_failure {
            compiled.annotate(
                TRY,
                format!("{}.{}.{}", self.object["metadata"]["generation"], self.failures, self.reset_at),
            );
        }
        format!("{}/{}", self.forced_at, compiled.annotations.get(TRY).map_or("", String::as_str))
    }

    /// `spec.install` or `spec.upgrade`.
    pub fn options(&self) -> &'a Value {
        &self.object["spec"][self.action]
    }

    pub fn failure_reason(&self) -> &'static str {
        if self.action == "install" { "InstallFailed" } else { "UpgradeFailed" }
    }

    pub fn record(&self, status: &mut Status) {
        let fields = &mut status.fields;
        fields["lastAttemptedGeneration"] = self.object["metadata"]["generation"].clone();
        for (field, value) in [
            ("lastAttemptedRevision", self.revision),
            ("lastAttemptedConfigDigest", self.config_digest),
            ("lastAttemptedReleaseAction", self.action),
            ("lastHandledForceAt", &self.forced_at),
            ("lastHandledResetAt", &self.reset_at),
        ] {
            fields[field] = if value.is_empty() { Value::Null } else { value.into() };
        }
        if self.failures == 0 {
            ["failures", "installFailures", "upgradeFailures"].iter().for_each(|count| remove(fields, count));
        }
    }

    pub fn fail(&self, status: &mut Status, why: &str) -> Stop {
        let message = format!("Helm {} failed: {why}", self.action);
        status.fields[format!("{}Failures", self.action)] = (self.failures + 1).into();
        status.set("Released", Some(false), self.failure_reason(), &message);
        Stop::failed(self.failure_reason(), message)
    }

    /// Returns when a try may go on: there was no failure, or it has been remediated and retries are left.
    pub fn settle(
        &self,
        pass: &mut Pass,
        owner: &Owner,
        compiled: &Compiled,
        status: &mut Status,
        has_recovered: impl Fn(&mut Pass, &Value) -> bool,
    ) -> Result {
        if status.condition("Released")["status"] != "False" {
            return Ok(());
        }
        let message = status.condition("Released").str_at("/message").to_owned();
        let policy = &self.options()["remediation"];
        let retries = policy.int_at("/retries").unwrap_or(0);
        let is_last = retries >= 0 && self.failures >= retries;
        let remediates =
            !is_last || policy.bool_at("/remediateLastFailure").unwrap_or(self.action == "upgrade" && retries > 0);
        if !remediates {
            // Flux would stay failed. But a slow start that has finished since is what the user wanted.
            if owner
                .application(&compiled.name)
                .is_some_and(|live| !compiled.is_news(owner) && has_recovered(pass, live))
            {
                status.unset("Released");
                return Ok(());
            }
        } else if status.condition("Remediated").is_null() {
            let (is_done, reason, outcome) = self.remediate(pass, owner, compiled).map_err(|stop| match stop {
                Stop::Pending => stop,
                _ => Stop::failed(self.failure_reason(), format!("{message}; remediating: {}", stop.message())),
            })?;
            status.set("Remediated", Some(is_done), reason, &outcome);
        }
        if is_last {
            let message = format!(
                "{message} (after {} attempts; change the release, or run `flux reconcile helmrelease --reset`)",
                self.failures + 1
            );
            return Err(Stop::Refused { reason: self.failure_reason(), message });
        }
        let since = time_at(status.condition("Remediated"), "/lastTransitionTime").unwrap_or(pass.now);
        if !pass.has_passed(since, Duration::from_secs(1 << self.failures.clamp(0, 8))) {
            return Err(Stop::failed(self.failure_reason(), message));
        }
        status.fields["failures"] = (self.failures + 1).into();
        status.unset("Released");
        status.unset("Remediated");
        Err(Stop::Waiting(format!("trying the {} again", self.action)))
    }

    fn remediate(&self, pass: &mut Pass, owner: &Owner, compiled: &Compiled) -> Result<(bool, &'static str, String)> {
        let Some(live) = owner.application(&compiled.name) else {
            return Ok((true, "UninstallSucceeded", "the failed release was uninstalled".into()));
        };
        if self.action == "install" || self.options()["remediation"]["strategy"] == "uninstall" {
            withdraw(pass, live, Withdrawal::default())?;
            return Err(removal_of(live));
        }
        let Some(sources) = live.annotation(LAST_GOOD).and_then(|sources| serde_json::from_str(sources).ok()) else {
            return Ok((
                false,
                "RollbackFailed",
                "Swell has made no good revision to return to: use `helm rollback`".into(),
            ));
        };
        match progress::applied(&*compiled.deploy_sources(pass, owner, sources)?) {
            Ok(()) => Ok((true, "RollbackSucceeded", "the last good chart and values were restored".into())),
            Err(Stop::Failed { message, .. }) => Ok((false, "RollbackFailed", message)),
            Err(stop) => Err(stop),
        }
    }
}
