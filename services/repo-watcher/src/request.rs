//! Plans one slot: from what the controller asks for to what a renderer would be given.

use std::time::SystemTime;

use swell_api::names::{KEEP_UNSTABLE_FIELDS, MANIFEST_GENERATE_PATHS};
use swell_policy::signatures::CHECKED_SLOT;
use swell_proto::{Commit, Desired, RenderJob, RenderStep, Slot, Sources};
use swell_render::{Application, Cause, Checkout, Error, Origin, Plan, Step, without_userinfo};

use crate::{
    Shared,
    access::Remote,
    config::Config,
    expiry::Period,
    hints::Footprint,
    jobs::Job,
    remote::{ClusterFacts, Lookup, ProbeContext},
    signatures::{CommitIds, Policies},
};

/// Holds the inputs for planning one slot.
pub struct Request<'a> {
    pub uid: &'a str,
    pub sources: &'a Sources,
    pub slot: &'a Slot,
    pub salt: &'a str,
    /// The moment for which plugins' renders are wanted.
    pub as_of: SystemTime,
}

/// Holds the result of planning one slot.
pub struct SlotPlan {
    /// With its inputs or an error, or with both if a signature is refused, and without what only a render can tell.
    pub desired: Desired,
    /// The error may pass with no remote changing.
    pub is_transient: bool,
    /// Empty after an error, which a change anywhere may mend.
    pub footprint: Footprint,
    /// When it must be planned again, because it runs a plugin.
    pub expires: Option<SystemTime>,
    steps: Vec<Option<(String, Step)>>,
    keeps_unstable_fields: bool,
    known_sidecars: Option<Vec<String>>,
    repositories: Vec<Option<Remote>>,
}

impl Request<'_> {
    /// `None` while an input is on its way. Blocks.
    pub fn plan(
        &self,
        shared: &Shared,
        config: &Config,
        facts: &ClusterFacts,
        probe_context: &ProbeContext,
    ) -> Option<SlotPlan> {
        self.plan_from(None, shared, config, facts, probe_context)
    }

    /// The same. With an upload, only the first source is planned, from those files.
    pub fn plan_from(
        &self,
        upload: Option<&Checkout>,
        shared: &Shared,
        config: &Config,
        facts: &ClusterFacts,
        probe_context: &ProbeContext,
    ) -> Option<SlotPlan> {
        let (mut default_branches, mut repositories, mut refusal) = (Vec::new(), Vec::new(), None);
        let application = self.application(config);
        let Plan { revisions, outcome } = match (&application, upload) {
            (Ok(application), Some(files)) => {
                // No plugin is lent the repository's credentials for files that did not come from there.
                repositories.push(None);
                let lookup = self.lookup(application, shared, config, facts, probe_context);
                let plan = || shared.planner.plan_upload(application, files, &config.render, &lookup);
                let step = swell_pool::panics::catch(plan).unwrap_or_else(|panicked| Err(panicked.into()));
                let outcome = step.and_then(|step| self.check_upload(step)).map(|step| vec![step]);
                Plan { revisions: vec![files.revision.clone()], outcome }
            }
            (Ok(application), None) => {
                let lookup = self.lookup(application, shared, config, facts, probe_context);
                let mut plan = swell_pool::panics::catch(|| shared.planner.plan(application, &config.render, &lookup))
                    .unwrap_or_else(|panicked| Plan { revisions: Vec::new(), outcome: Err(panicked.into()) });
                let resolved = application.sources.iter().take(plan.revisions.len());
                default_branches.extend(resolved.map(|source| lookup.default_branch(source)));
                match self.refusal(application, &lookup, &plan) {
                    Ok(found) => refusal = found,
                    Err(error) => plan.outcome = Err(error),
                }
                let steps = application.sources.iter().zip(plan.outcome.iter().flatten());
                repositories.extend(steps.map(|(source, step)| {
                    let runs_plugins = step.as_ref().is_some_and(|step| step.recipe.runs_plugins());
                    let may_lend = runs_plugins && Origin::of(source) == Origin::Git;
                    may_lend.then(|| lookup.git_remote(source.repo_url.trim()).ok()).flatten()
                }));
                plan
            }
            (Err(error), _) => Plan { revisions: Vec::new(), outcome: Err(error.clone()) },
        };

        let mark = if self.sources.source_integrity_json.is_empty() { "" } else { CHECKED_SLOT };
        let mut desired = Desired {
            slot_id: format!("{}{mark}", self.slot.id),
            revisions,
            default_branches,
            salt: self.salt.to_owned(),
            ..Desired::default()
        };
        desired.warnings.clone_from(&config.render.problems);
        let keep = self.sources.annotations.get(KEEP_UNSTABLE_FIELDS).map_or("true", String::as_str);
        if !matches!(keep, "true" | "false") {
            desired.warnings.push(format!("the annotation {KEEP_UNSTABLE_FIELDS} must be true or false"));
        }
        let keeps_unstable_fields = keep != "false";

        let steps = match outcome {
            Ok(steps) => steps,
            Err(error) if error.cause == Cause::Waiting => return None,
            Err(error) => {
                desired.error = without_userinfo(&error.message);
                desired.error_cause = error.explanation.map(|cause| (*cause).into());
                return Some(SlotPlan {
                    desired,
                    is_transient: error.cause == Cause::Transient,
                    footprint: Footprint::default(),
                    expires: None,
                    steps: Vec::new(),
                    known_sidecars: None,
                    repositories: Vec::new(),
                    keeps_unstable_fields,
                });
            }
        };
        if let Some(refusal) = refusal {
            desired.error = without_userinfo(&refusal.message);
            desired.error_cause = refusal.explanation.map(|cause| (*cause).into());
        }
        let is_discovered = steps.iter().flatten().any(|step| step.is_discovered);
        let known_sidecars = is_discovered.then(|| config.render.discovering_sidecars());
        desired.warnings.extend(steps.iter().flatten().flat_map(|step| step.warnings.clone()));
        let sources = || application.iter().flat_map(|application| &application.sources);
        let own_folders = sources().zip(&steps).filter(|(_, step)| step.is_some()).map(|(source, _)| &*source.path);
        let folders = own_folders.chain(steps.iter().flatten().flat_map(|step| step.recipe.folders_read()));
        let footprint = Footprint::new(sources().map(|source| source.repo_url.trim()), folders);
        let period = Period::at(self.as_of, config.render_lifetime, self.uid);
        let expires = steps.iter().flatten().any(|step| step.recipe.runs_plugins()).then_some(period.ends);
        let steps: Vec<_> = steps.into_iter().map(|step| step.map(|step| (self.key(&step, period), step))).collect();
        let keys: Vec<_> = steps.iter().map(|step| step.as_ref().map(|(key, _)| key)).collect();
        let inputs = serde_json::json!([keys, keeps_unstable_fields, desired.warnings]).to_string();
        // Keyed, because a plain hash would let a weak password among the parameters be guessed.
        desired.inputs = shared.bus.key("inputs").digest(inputs.as_bytes());
        Some(SlotPlan {
            desired,
            is_transient: false,
            footprint,
            expires,
            steps,
            keeps_unstable_fields,
            known_sidecars,
            repositories,
        })
    }

    /// Uploaded files have no signature, so where one is required they are not run as a program.
    fn check_upload(&self, step: Option<Step>) -> Result<Option<Step>, Error> {
        if !self.sources.source_integrity_json.is_empty() && step.iter().any(|step| step.recipe.runs_plugins()) {
            return Err(Error::input("the project requires signed commits, so no plugin is run on uploaded files"));
        }
        Ok(step)
    }

    /// Returns why the planned revisions must not be deployed, if they may still be rendered to be compared. It fails if
    /// they may not be rendered either, or if their signatures are not known.
    fn refusal(&self, application: &Application, lookup: &Lookup, plan: &Plan) -> Result<Option<Error>, Error> {
        let is_target = self.sources.target.as_ref() == Some(self.slot);
        let ids = if is_target { CommitIds::AsWritten } else { CommitIds::Recorded };
        let policies = Policies::read(&self.sources.source_integrity_json)?;
        // Nothing of a commit that nobody has vouched for is run as a program.
        let is_harmless = |steps: &Vec<Option<Step>>| !steps.iter().flatten().any(|step| step.recipe.runs_plugins());
        match policies.refusal(lookup, &application.sources, &plan.revisions, ids)? {
            // Waiting for an input would leave the last verdict standing.
            Some(refusal) if !is_target || !plan.outcome.as_ref().is_ok_and(is_harmless) => Err(refusal),
            refusal => Ok(refusal),
        }
    }

    /// Describes the commit of the slot's first source. Blocks.
    pub fn describe(
        &self,
        shared: &Shared,
        config: &Config,
        facts: &ClusterFacts,
        probe_context: &ProbeContext,
    ) -> Result<Commit, Error> {
        let application = self.application(config)?;
        let source = application.sources.first().ok_or_else(|| Error::input("there is no source"))?;
        let lookup = self.lookup(&application, shared, config, facts, probe_context);
        let mut commit = swell_pool::panics::catch(|| lookup.describe(source))??;
        if !self.sources.source_integrity_json.is_empty() && Origin::of(source) == Origin::Git {
            let (policies, (id, _)) = (Policies::read(&self.sources.source_integrity_json)?, lookup.pin(source)?);
            let findings = policies.check(&lookup, source, &id, CommitIds::Recorded)?;
            commit.signature = findings.map(|findings| findings.summary.clone()).unwrap_or_default();
        }
        Ok(commit)
    }

    fn lookup<'a>(
        &'a self,
        application: &'a Application,
        shared: &'a Shared,
        config: &'a Config,
        facts: &'a ClusterFacts,
        probe_context: &'a ProbeContext,
    ) -> Lookup<'a> {
        Lookup {
            remotes: &shared.remotes,
            inputs: shared.inputs.for_namespace(&self.sources.namespace),
            config,
            application,
            allowed_repositories: &self.sources.allowed_repositories,
            facts,
            probe_context,
        }
    }

    fn application(&self, config: &Config) -> Result<Application, Error> {
        if let Some(stop) = &config.stop {
            return Err(Error::input(stop.to_string()));
        }
        let sources = serde_json::from_str(&self.slot.sources_json);
        Ok(Application {
            name: self.sources.name.clone(),
            instance_name: self.sources.instance_name.clone(),
            project: self.sources.project.clone(),
            destination_namespace: self.sources.destination_namespace.clone(),
            sources: sources.map_err(|_| Error::input("the sources are not in the form of spec.sources"))?,
            generate_paths: self.sources.annotations.get(MANIFEST_GENERATE_PATHS).cloned().unwrap_or_default(),
        })
    }

    fn key(&self, step: &Step, period: Period) -> String {
        let is_own = step.is_private || !self.salt.is_empty();
        let key = format!("{} {} {}", step.key, if is_own { self.uid } else { "" }, self.salt);
        if step.recipe.runs_plugins() { format!("{key} {}", period.number) } else { key }
    }
}

impl SlotPlan {
    pub fn into_job(self, sources: &Sources, uid: &str, pinned: bool) -> Job {
        let is_quick = self.steps.iter().flatten().all(|(_, step)| step.recipe.is_quick());
        let split = |(key, mut step): (String, Step)| {
            let files = step.recipe.content_ids().iter().filter_map(|id| step.contents.remove(id)).collect();
            (RenderStep { key, recipe_json: step.recipe.to_json().into() }, files)
        };
        let (steps, files) = self.steps.into_iter().map(|step| step.map(split).unwrap_or_default()).unzip();
        let message = RenderJob {
            application: sources.name.clone(),
            project: sources.project.clone(),
            uid: uid.to_owned(),
            pinned,
            desired: Some(self.desired),
            steps,
            keep_unstable_fields: self.keeps_unstable_fields,
            is_preview: false,
        };
        Job { message, files, is_quick, known_sidecars: self.known_sidecars, repositories: self.repositories }
    }
}
