//! How reasons are stored in an Application.
//!
//! Argo CD's CRDs drop unknown fields. So an operation's reasons are an entry of its `info`, and those of the conditions
//! are an annotation. In memory, both are plain fields.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Cause, Condition, EndReason, Info, Operation, OperationPhase, OperationState, ResultCode, SyncResult, Time,
    WriteFailure, macros::is_default, migration, names,
};

/// Is an [`OperationState`] with only the fields that Argo CD's CRD has.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Stored<'a> {
    operation: Cow<'a, Operation>,
    phase: OperationPhase,
    started_at: Time,
    #[serde(skip_serializing_if = "is_default")]
    message: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sync_result: Option<Cow<'a, SyncResult>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    retry_count: i64,
}

/// Is the value of the entry [`names::REASONS_INFO`].
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<EndReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waits: Option<Cause>,
    /// The positions of the results whose writes failed for a transient cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    transient: Vec<usize>,
}

impl Entry {
    /// `None` for a record whose fields say everything: one that has succeeded, or has only just been accepted.
    fn of(state: &OperationState) -> Option<Self> {
        let results = state.results().iter().enumerate();
        let transient = results.filter(|(_, result)| result.failure == Some(WriteFailure::Transient));
        let entry = Self {
            ended: state.end_reason,
            waits: state.wait.clone(),
            transient: transient.map(|(position, _)| position).collect(),
        };
        let is_blank = entry == Self::default() && state.message.is_empty() && state.results().is_empty();
        (state.phase != OperationPhase::Succeeded && !is_blank).then_some(entry)
    }

    fn restore(self, state: &mut OperationState) {
        state.end_reason = self.ended;
        state.wait = self.waits;
        let results = state.sync_result.iter_mut().flat_map(|result| &mut result.resources);
        for (position, result) in results.enumerate() {
            if result.status == Some(ResultCode::SyncFailed) {
                let is_transient = self.transient.binary_search(&position).is_ok();
                result.failure = Some(if is_transient { WriteFailure::Transient } else { WriteFailure::Permanent });
            }
        }
    }
}

impl Stored<'_> {
    /// `trusts_entry` is false if the last writer knew nothing of the entry, and may have left an outdated one.
    fn into_state(self, trusts_entry: bool) -> OperationState {
        let mut state = OperationState {
            operation: self.operation.into_owned(),
            phase: self.phase,
            started_at: self.started_at,
            message: self.message.into_owned(),
            sync_result: self.sync_result.map(Cow::into_owned),
            finished_at: self.finished_at,
            retry_count: self.retry_count,
            end_reason: None,
            wait: None,
        };
        let stored = state.operation.info.extract_if(.., |info| info.name == names::REASONS_INFO).last();
        let entry = stored.and_then(|info| serde_json::from_str::<Entry>(&info.value).ok());
        match entry {
            _ if state.phase == OperationPhase::Succeeded => state.end_reason = Some(EndReason::Succeeded),
            // An entry that knows of no end is older than the end, which Argo CD then wrote.
            Some(entry) if trusts_entry && (entry.ended.is_some() || !state.is_finished()) => entry.restore(&mut state),
            _ => migration::read_operation(&mut state),
        }
        state
    }
}

impl Serialize for OperationState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut operation = Cow::Borrowed(&self.operation);
        if let Some(entry) = Entry::of(self) {
            let value = serde_json::to_string(&entry).map_err(serde::ser::Error::custom)?;
            operation.to_mut().info.push(Info { name: names::REASONS_INFO.into(), value });
        }
        let stored = Stored {
            operation,
            phase: self.phase,
            started_at: self.started_at,
            message: Cow::Borrowed(&self.message),
            sync_result: self.sync_result.as_ref().map(Cow::Borrowed),
            finished_at: self.finished_at,
            retry_count: self.retry_count,
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OperationState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Stored::deserialize(deserializer)?.into_state(true))
    }
}

impl schemars::JsonSchema for OperationState {
    fn schema_name() -> Cow<'static, str> {
        "OperationState".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Stored::json_schema(generator)
    }
}

impl EndReason {
    /// The phase in which it is recorded.
    pub fn phase(self) -> OperationPhase {
        match self {
            Self::Succeeded => OperationPhase::Succeeded,
            Self::ComparisonFailed | Self::InvalidSpec | Self::OtherHub => OperationPhase::Error,
            _ => OperationPhase::Failed,
        }
    }
}

impl OperationState {
    /// Reads an operation of a planner's report. A planner that knows no reasons passes their entry on unchanged, however
    /// the operation goes on, so its entry is not believed.
    pub fn from_report(json: &str, has_reasons: bool) -> Option<Self> {
        Some(serde_json::from_str::<Stored>(json).ok()?.into_state(has_reasons))
    }

    /// Reads the last operation of an Application.
    pub fn of(application: &Value) -> Option<Self> {
        Option::deserialize(&application["status"]["operationState"]).ok()?
    }
}

/// Is one entry of the annotation [`names::CONDITION_REASONS`].
#[derive(Serialize, Deserialize)]
struct ConditionEntry {
    /// The position in `status.conditions`.
    index: usize,
    r#type: String,
    #[serde(flatten)]
    cause: Cause,
}

impl Condition {
    /// Returns the value of [`names::CONDITION_REASONS`] that goes with these conditions, or `None` if they need none.
    pub fn annotation(conditions: &[Self]) -> Option<String> {
        let needs_it = |condition: &Self| match condition.r#type.as_str() {
            // Tools compare a new Application's annotations with their own, and its source may well be out of reach.
            Self::COMPARISON_ERROR | Self::INVALID_SPEC => migration::cause_of(condition) != condition.cause,
            other => !is_default(&condition.cause) || migration::reads(other),
        };
        if !conditions.iter().any(needs_it) {
            return None;
        }
        let with_cause = conditions.iter().enumerate().filter(|(_, condition)| !is_default(&condition.cause));
        let entry = |(index, condition): (usize, &Self)| ConditionEntry {
            index,
            r#type: condition.r#type.clone(),
            cause: condition.cause.clone(),
        };
        serde_json::to_string(&with_cause.map(entry).collect::<Vec<_>>()).ok()
    }

    /// Gives conditions that were read from a status their causes, from the value of [`names::CONDITION_REASONS`].
    pub fn restore_causes(conditions: &mut [Self], annotation: Option<&str>) {
        let Some(entries) = annotation.and_then(|json| serde_json::from_str::<Vec<ConditionEntry>>(json).ok()) else {
            return conditions.iter_mut().for_each(migration::read_condition);
        };
        for entry in entries {
            if let Some(condition) = conditions.get_mut(entry.index).filter(|found| found.r#type == entry.r#type) {
                condition.cause = entry.cause;
            }
        }
    }

    /// Reads the conditions of an Application, with their causes.
    pub fn all_of(application: &Value) -> Vec<Self> {
        let read = |condition: &Value| Self::deserialize(condition).unwrap_or_default();
        let mut conditions: Vec<_> = application.list_at("/status/conditions").iter().map(read).collect();
        Self::restore_causes(&mut conditions, application.annotation(names::CONDITION_REASONS));
        conditions
    }

    /// Makes a condition of a planner's report. A planner that knows no reasons sends no cause.
    pub fn from_report(r#type: &str, message: &str, cause: Option<Cause>) -> Self {
        let mut condition = Self::new(r#type, message);
        match cause {
            Some(cause) => condition.cause = cause,
            None => migration::read_condition(&mut condition),
        }
        condition
    }
}

#[cfg(test)]
mod tests;
