//! A set's status. What has not changed keeps its time, so that an unchanged set gives an equal status.

use std::collections::HashMap;

use serde::Deserialize;
use swell_api::{
    HealthStatus, ResourceStatus, Time,
    set::{RolloutStatus, SetCondition, SetStatus},
};

use crate::{Generation, LiveApplication, Set, Situation};

pub const HELD: &str = "DeletionHeld";
/// Its message holds the approvals, since Argo CD's CRD keeps no other field for them.
pub const APPROVALS: &str = "DeletionApprovals";
/// Argo CD's clients match on these two messages.
const UP_TO_DATE: &str = "All applications have been generated successfully";
const GENERATED: &str = "Successfully generated parameters for all Applications";
/// Both lists together then stay below the 1.5 MB of an object.
const MAX_LISTED: usize = 2500;
const MAX_MESSAGES: usize = 10;
const MAX_MESSAGE_LENGTH: usize = 1000;

/// A report collects what planning finds, and becomes the set's status.
pub struct Report<'a> {
    set: &'a Set,
    generation: &'a Generation,
    before: SetStatus,
    now: Time,
    hold: Option<SetCondition>,
    approvals: Option<SetCondition>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub rollout: Vec<RolloutStatus>,
    /// For a RollingSync: the first step that is not healthy, if any.
    pub rolling_step: Option<Option<usize>>,
}

impl<'a> Report<'a> {
    pub fn new(set: &'a Set, generation: &'a Generation, situation: &Situation) -> Self {
        Self {
            set,
            generation,
            before: SetStatus::deserialize(&situation.object["status"]).unwrap_or_default(),
            now: situation.now.into(),
            hold: None,
            approvals: None,
            errors: situation.refusals.iter().map(|(name, refusal)| format!("Application {name}: {refusal}")).collect(),
            warnings: generation.warnings.clone(),
            rollout: Vec::new(),
            rolling_step: None,
        }
    }

    pub fn earlier(&self, kind: &str) -> Option<&SetCondition> {
        self.before.conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub fn hold(&mut self, is_held: bool, message: String, since: Time, approvals: String) {
        self.approvals = Some(self.condition(APPROVALS, true, "Recorded", approvals));
        let reason = if is_held { "AwaitingApproval" } else { "Approved" };
        self.hold =
            Some(SetCondition { last_transition_time: since, ..self.condition(HELD, is_held, reason, message) });
    }

    fn condition(&self, kind: &str, holds: bool, reason: &str, message: String) -> SetCondition {
        let status = if holds { "True" } else { "False" };
        let earlier = self.earlier(kind).filter(|earlier| earlier.status == status);
        let last_transition_time = earlier.map_or(self.now, |earlier| earlier.last_transition_time);
        SetCondition {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: swell_mask::text(&message).into_owned(),
            last_transition_time,
        }
    }

    fn conditions(&self) -> Vec<SetCondition> {
        let generation = self.generation;
        let errors: Vec<_> = generation.errors().chain(&self.errors).cloned().collect();
        let (reason, mut message) = match (generation.generator_errors.is_empty(), generation.element_errors.is_empty())
        {
            _ if errors.is_empty() => ("ApplicationSetUpToDate", UP_TO_DATE.to_owned()),
            (false, _) => ("ApplicationGenerationFromParamsError", summary(&errors)),
            (_, false) => ("ApplicationValidationError", summary(&errors)),
            _ => ("UpdateApplicationError", summary(&errors)),
        };
        if !generation.is_complete && !errors.is_empty() {
            message += "\nNo Application is deleted meanwhile.";
        }
        let mut conditions = vec![
            self.condition("ErrorOccurred", !errors.is_empty(), reason, message.clone()),
            match &generation.generator_errors[..] {
                [] => self.condition("ParametersGenerated", true, "ParametersGenerated", GENERATED.into()),
                failures => self.condition("ParametersGenerated", false, "ErrorOccurred", summary(failures)),
            },
            match self.hold.as_ref().filter(|hold| hold.status == "True") {
                Some(hold) => self.condition("ResourcesUpToDate", false, HELD, hold.message.clone()),
                None if errors.is_empty() => self.condition("ResourcesUpToDate", true, reason, message),
                None => self.condition("ResourcesUpToDate", false, "ErrorOccurred", message),
            },
        ];
        conditions.extend(self.rolling_step.map(|step| match step {
            Some(step) => {
                self.condition("RolloutProgressing", true, "ApplicationSetModified", format!("Rolling out step {step}"))
            }
            None => self.condition(
                "RolloutProgressing",
                false,
                "ApplicationSetRolloutComplete",
                "Every step is healthy".into(),
            ),
        }));
        // A generator that fails for a while does not end a hold.
        for (kind, present) in [(HELD, &self.hold), (APPROVALS, &self.approvals)] {
            let earlier = if generation.is_complete { None } else { self.earlier(kind) };
            conditions.extend(present.as_ref().or(earlier).cloned());
        }
        if !self.warnings.is_empty() {
            conditions.push(self.condition("ConfigurationWarning", true, "NotHonoured", summary(&self.warnings)));
        }
        conditions
    }

    pub fn finish(self, owned: &[&LiveApplication]) -> SetStatus {
        let conditions = self.conditions();
        let before: HashMap<_, _> =
            self.before.application_status.iter().map(|entry| (&entry.application, entry)).collect();
        let dated = |entry: RolloutStatus| {
            let earlier = before.get(&entry.application).filter(|earlier| earlier.status == entry.status);
            RolloutStatus {
                last_transition_time: earlier.map_or(self.now, |earlier| earlier.last_transition_time),
                ..entry
            }
        };
        let resource = |live: &&LiveApplication| ResourceStatus {
            group: "argoproj.io".into(),
            version: "v1alpha1".into(),
            kind: "Application".into(),
            namespace: self.set.namespace.clone(),
            name: live.name().to_owned(),
            status: Some(live.sync),
            health: (!live.health.is_empty())
                .then(|| HealthStatus { status: live.health.clone(), ..Default::default() }),
            ..Default::default()
        };
        SetStatus {
            health: health(&conditions),
            conditions,
            application_status: self.rollout.into_iter().take(MAX_LISTED).map(dated).collect(),
            resources: owned.iter().take(MAX_LISTED).map(resource).collect(),
            resources_count: owned.len(),
        }
    }
}

/// The first of these conditions that holds decides. A hold waits for a person, so it counts as suspended.
fn health(conditions: &[SetCondition]) -> HealthStatus {
    const VERDICTS: [(&str, &str); 4] = [
        ("ErrorOccurred", "Degraded"),
        (HELD, "Suspended"),
        ("RolloutProgressing", "Progressing"),
        ("ResourcesUpToDate", "Healthy"),
    ];
    let holding = |kind| conditions.iter().find(|condition| condition.r#type == kind && condition.status == "True");
    let verdict = VERDICTS.into_iter().find_map(|(kind, status)| Some((status, holding(kind)?.message.clone())));
    let (status, message) = verdict.unwrap_or(("Unknown", String::new()));
    HealthStatus { status: status.into(), message, last_transition_time: None }
}

fn summary(messages: &[String]) -> String {
    let lines =
        messages.iter().take(MAX_MESSAGES).map(|message| &message[..message.floor_char_boundary(MAX_MESSAGE_LENGTH)]);
    let text = lines.collect::<Vec<_>>().join("\n");
    match messages.len().saturating_sub(MAX_MESSAGES) {
        0 => text,
        more => format!("{text}\n... and {more} more"),
    }
}
