//! Translates reasons to and from their messages. A value of a later release is read as the most general one.

use swell_api as api;
use swell_manifest::ObjectKey;

/// Converts both ways between two enums whose variants have the same names.
macro_rules! same_variants {
    ($name:ident: $($variant:ident)*) => {
        impl From<api::$name> for crate::$name {
            fn from(value: api::$name) -> Self {
                match value { $(api::$name::$variant => Self::$variant,)* }
            }
        }

        impl From<crate::$name> for api::$name {
            fn from(value: crate::$name) -> Self {
                match value { $(crate::$name::$variant => Self::$variant,)* }
            }
        }
    };
}

same_variants! { WriteFailure: Permanent Transient }
same_variants! {
    EndReason: TaskFailed Succeeded InvalidPlan SharedObject AwaitsOwner Unapproved Terminated Interrupted Superseded
    ComparisonFailed InvalidSpec OtherHub
}
same_variants! {
    Reason: Other Turn Render NewestCommit Window Dependency InvalidDependency Health Hook Deletion PruneApproval
    RegenerationApproval PruneHeld PruneUndecided SelfHealBackoff ClusterPaused Waiting SharedObject LastSyncFailed
    WouldEmpty ClusterUnreachable ClusterUnusable ClusterUnattended Unreadable BusStalled TooLarge ResourcesShortened
    HistoryShortened ResourcesAndHistoryShortened ClusterUnknown ProjectMissing RepositoryForbidden
    DestinationForbidden NamespaceForbidden PathMissing RevisionMissing RepositoryRefuses RepositoryUnreachable
    SignatureRefused
}

impl From<api::Ending> for crate::Ending {
    fn from(ending: api::Ending) -> Self {
        Self { reason: crate::EndReason::from(ending.reason).into(), message: ending.message }
    }
}

impl From<crate::Ending> for api::Ending {
    fn from(ending: crate::Ending) -> Self {
        Self { reason: ending.reason().into(), message: ending.message }
    }
}

impl From<api::Cause> for crate::Cause {
    fn from(cause: api::Cause) -> Self {
        let object = cause.object.map(|key| {
            let ObjectKey { group, kind, namespace, name } = *key;
            crate::ObjectKey { group, kind, namespace, name }
        });
        Self {
            reason: crate::Reason::from(cause.reason).into(),
            object,
            application: cause.application,
            subject: cause.subject,
        }
    }
}

impl From<crate::Cause> for api::Cause {
    fn from(cause: crate::Cause) -> Self {
        let key = |crate::ObjectKey { group, kind, namespace, name }| ObjectKey { group, kind, namespace, name };
        Self {
            reason: cause.reason().into(),
            object: cause.object.map(key).map(Box::new),
            application: cause.application,
            subject: cause.subject,
        }
    }
}

impl From<api::Wait> for crate::Wait {
    fn from(wait: api::Wait) -> Self {
        Self { cause: Some(wait.cause.into()), message: wait.message }
    }
}

impl From<crate::Wait> for api::Wait {
    fn from(wait: crate::Wait) -> Self {
        Self { cause: wait.cause.unwrap_or_default().into(), message: wait.message }
    }
}

impl crate::Report {
    /// The operations that can be read, oldest first.
    pub fn operations(&self) -> Vec<api::OperationState> {
        let read = |json: &String| api::OperationState::from_report(json, self.has_reasons);
        self.operations_json.iter().filter_map(read).collect()
    }
}

impl crate::DeletionProgress {
    /// The condition that says what the deletion waits for.
    pub fn wait_condition(&self) -> Option<api::Condition> {
        let cause = self.cause.clone().map(Into::into);
        (!self.waiting.is_empty()).then(|| api::Condition::from_report(api::Condition::WAITING, &self.waiting, cause))
    }
}

impl crate::Dependencies {
    /// Why a sync, or a deletion, may not start.
    pub fn wait(&self) -> Option<api::Wait> {
        let cause = self.cause.clone().map_or(api::Reason::Dependency.into(), api::Cause::from);
        (!self.waiting.is_empty()).then(|| api::Wait::new(cause, &self.waiting))
    }
}

impl From<api::Wait> for crate::Dependencies {
    fn from(wait: api::Wait) -> Self {
        Self { waiting: wait.message, cause: Some(wait.cause.into()), ..Self::default() }
    }
}

impl crate::Desired {
    /// The cause of `error`.
    pub fn cause(&self) -> api::Cause {
        self.error_cause.clone().unwrap_or_default().into()
    }

    /// Whether `error` says that the revisions lack signatures that the project accepts.
    pub fn is_signature_refused(&self) -> bool {
        self.error_cause.as_ref().is_some_and(|cause| cause.reason() == crate::Reason::SignatureRefused)
    }
}

impl crate::DependencyCommit {
    /// The cause of a wait for it.
    pub fn cause(&self) -> api::Cause {
        api::Cause::from(api::Reason::Dependency).with_application((!self.is_wave).then_some(self.application.as_str()))
    }
}

impl From<api::Condition> for crate::Condition {
    fn from(condition: api::Condition) -> Self {
        Self { r#type: condition.r#type, message: condition.message, cause: Some(condition.cause.into()) }
    }
}

impl From<&crate::Condition> for api::Condition {
    fn from(condition: &crate::Condition) -> Self {
        Self::from_report(&condition.r#type, &condition.message, condition.cause.clone().map(Into::into))
    }
}
