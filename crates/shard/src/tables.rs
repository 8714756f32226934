//! Says which message each type travels as.

use swell_api::{Ending, OperationPhase, ResourceResult, ResultCode, Wait, WaveTime, WriteFailure};
use swell_drift::ignore::{KnownTypeField, Rule};
use swell_health::{Health, Status};
use swell_manifest::ObjectKey;
use swell_proto as proto;
use swell_sync::{
    Action, Control, DeletePolicy, GroupKind, KindInfo, Live, Method, Observed, Phase, Plan, Revision, Switch, Task,
    Tracking, Writing,
    gate::{Approval, Claim, DamagedFile, Neighbours, Occupant, Occupants, Propagation, WaitReason},
    machine::{Progress, Results},
};

use crate::Field;

// live.proto

message!(ObjectKey as proto::ObjectKey { group, kind, namespace, name });
message!(GroupKind as proto::GroupKind { group, kind });
message!(KindInfo as proto::KindInfo { plural, namespaced, versions, watchable });
message!((GroupKind, KindInfo) as proto::Kind [kind, info]);
message!((ObjectKey, Observed) as proto::Observed [key, state]);
oneof!(Observed as proto::observed::State { Absent, KindUnknown; Present, Unreadable });
message! {
    Live as proto::LiveObject {
        uid, api_version, version: resource_version, generation, fingerprint, owner, health, health_may_be_stale,
        dependent, terminating, wave, hook, hook_run, options: sync_options, ignore_extraneous, ignore_health, keep,
        needs_field_manager_migration, retained, marks, occupants,
    }
}
message!(Health as proto::Health { status, message });
enumeration!(Status as proto::HealthStatus { Healthy, Suspended, Progressing, Missing, Degraded, Unknown });
message!(Occupants as proto::Occupants { tracked, claim, are_claims_unreadable });
message!((String, ObjectKey) as proto::occupants::Tracked [app, key]);

// applier.proto: the plan

message! {
    Plan as proto::Plan {
        run, tasks, writing, options, dry_run, cascade, mass, propagation, yields, settle_millis, wave_delay_millis,
        resumed,
    }
}
enumeration!(Propagation as proto::Propagation { Foreground, Background, Orphan });
message! {
    Writing as proto::Writing {
        app, project, user, tracking, ignored, respected, client_side_manager, revert_manual_edits, takes_over,
        compare_webhook_changes, compare_custom_status,
    }
}
message!(Tracking as proto::Tracking { method, label, installation });
enumeration!(Method as proto::tracking::Method { Annotation, Label, AnnotationAndLabel });
message! {
    Rule as proto::IgnoreRule {
        group, kind, name, namespace, json_pointers, jq_path_expressions, managed_fields_managers, known_type_fields,
    }
}
message!(KnownTypeField as proto::ignore_rule::KnownTypeField { field, r#type });
message! {
    Task as proto::Task {
        key, version, phase, wave, action, manifest: manifest_json, in_sync_at, ungated, accepted, replace, force,
        validate, crd_included, may_depend_on_others, planned_owner, marks, autoscaled, create_only, skip_if, records,
        only_for, unserved,
    }
}
enumeration!(Phase as proto::task::Phase { PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete });
oneof!(Action as proto::task::Action { Apply, EnsureNamespace, Prune; Hook, Keep });
message!(DeletePolicy as proto::HookPolicy { before_creation, on_success, on_failure });
message!(Switch as proto::task::Switch { key, value });
enumeration!(Revision as proto::task::Revision { First, Later });
field! {
    Vec<Revision> as proto::task::Revisions:
    |list| proto::task::Revisions { list: list.write() },
    |message| Field::read(message.list)?
}

// applier.proto: steering a plan

message!(Control as proto::Control { stop, paused, neighbours, recorded });
field!(Ending as proto::Ending: |ending| ending.clone().into(), |message| message.into());
field!(Wait as proto::Wait: |wait| wait.clone().into(), |message| message.into());
message!((ObjectKey, Neighbours) as proto::control::Prune [key, neighbours]);
message!(Neighbours as proto::Neighbours { claim, contents, mass, approval });
oneof!(Claim as proto::neighbours::Claim { Unwanted; WantedBy, Unknown });
field! {
    Vec<(Occupant, ObjectKey)> as proto::neighbours::Contents:
    |list| proto::neighbours::Contents { list: list.write() },
    |message| Field::read(message.list)?
}
message!((Occupant, ObjectKey) as proto::neighbours::Content [occupant, key]);
enumeration! {
    Occupant as proto::neighbours::Occupant { Wanted, Anothers, Kept, Undecided, Unconfirmed, Claim, UnreadableClaims }
}
message!((usize, usize) as proto::MassPrune [deleted, existing]);
enumeration!(Approval as proto::neighbours::Approval { NotShown, Shown, Given });
field! {
    WaitReason as proto::PruneWait:
    |reason| proto::PruneWait { reason: reason.write() },
    |message| Field::read(message.reason)?
}
oneof! {
    WaitReason as proto::prune_wait::Reason {
        HubUnreachable, HubUnanswered, ContentsUnlisted, Uncompiled;
        CreatorBehind, Unrendered, Broken, Damaged, DamagedElsewhere, UnknownKind, HoldsUndecided;
        Uncreated { creator, is_imminent } in proto::prune_wait::Uncreated
    }
}
message!(DamagedFile as proto::prune_wait::DamagedFile { path, problem });

// applier.proto: its progress

message!(Progress as proto::Progress { ending, wait, results, checkpoint, waves, unconfirmed });
field!(Results as Vec<proto::progress::Change>: |results| results.0.write(), |changes| Self(Field::read(changes)?));
message!((usize, Option<ResourceResult>) as proto::progress::Change [number, result]);
message! {
    ResourceResult as proto::ResourceResult {
        group, version, kind, namespace, name, failure, status, message, hook_type, hook_phase, sync_phase, images,
    }
}
enumeration!(WriteFailure as proto::WriteFailure { Permanent, Transient });
enumeration!(ResultCode as proto::resource_result::Code { Synced, SyncFailed, Pruned, PruneSkipped });
enumeration!(OperationPhase as proto::resource_result::State { Running, Terminating, Succeeded, Failed, Error });
message!(WaveTime as proto::WaveTime { phase, wave, start, end });

#[cfg(test)]
mod tests {
    use serde_json::json;
    use swell_api::{EndReason, Reason};

    use super::*;
    use crate::Wire;

    fn assert_survives<T: Wire + PartialEq + std::fmt::Debug>(value: T) {
        assert_eq!(T::decode(value.encode()).unwrap(), value);
    }

    #[test]
    fn values_survive_the_trip_and_unknown_stays_apart_from_empty() {
        let key = GroupKind::namespace().key("", "shop");
        let failure = Some(WriteFailure::Transient);
        let result = ResourceResult { failure, status: Some(ResultCode::SyncFailed), ..ResourceResult::default() };
        for only_for in [None, Some(vec![]), Some(vec![Revision::Later])] {
            let task =
                Task { only_for, action: Action::Keep("why".into()), manifest: json!({"a": 1}), ..Task::default() };
            assert_survives(Plan { tasks: vec![task], resumed: vec![result.clone()], ..Plan::default() });
        }
        for contents in [None, Some(vec![]), Some(vec![(Occupant::Claim, key.clone())])] {
            let claim = Claim::Unknown(WaitReason::Uncreated { creator: "set".into(), is_imminent: true });
            let neighbours = [(key.clone(), Neighbours { claim, contents, ..Neighbours::default() })].into();
            let stop = Some(Ending::new(EndReason::Superseded, "newer"));
            assert_survives(Control { neighbours, stop, ..Control::default() });
        }
        let results = Results([(0, None), (7, Some(result))].into());
        assert_survives(Progress {
            results,
            wait: Some(Wait::new(Reason::Hook.about(&key), "hook")),
            ..Progress::default()
        });
        for observed in [Observed::Absent, Observed::Unreadable("down".into()), Observed::Present(Box::default())] {
            assert_survives((key.clone(), observed));
        }
    }

    #[test]
    fn a_message_that_does_not_say_what_it_is_is_refused() {
        assert!(Task::decode(proto::Task { action: None, ..Task::default().encode() }).is_err());
        assert!(Task::decode(proto::Task { phase: 99, ..Task::default().encode() }).is_err());
        assert!(Neighbours::decode(proto::Neighbours::default()).is_err());
    }
}
