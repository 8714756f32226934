use swell_manifest::ObjectKey;
use swell_proto::{self as proto, control, task};
use swell_sync::{
    Action, Control, DeletePolicy, Method, Options, Phase, Plan, Stop, Task, Tracking, Writing, machine::Progress,
};
use tonic::Status;

use crate::{Wire, from_json, to_json};

impl Wire for Plan {
    type Message = proto::Plan;

    fn encode(&self) -> Self::Message {
        proto::Plan {
            run: self.run.clone(),
            tasks: Task::encode_all(&self.tasks),
            writing: Some(self.writing.encode()),
            options: self.options.as_str().to_owned(),
            dry_run: self.dry_run,
            cascade: self.cascade,
            propagation: self.propagation.clone(),
            yields: self.yields,
            settle_millis: self.settle_millis,
            wave_delay_millis: self.wave_delay_millis,
            resumed_json: to_json(&self.resumed),
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        let tasks = Task::decode_all(message.tasks)?;
        if !tasks.is_sorted_by_key(Task::step) {
            return Err(Status::invalid_argument("the tasks are not in order of phase and wave"));
        }
        Ok(Self {
            run: message.run,
            tasks,
            writing: Writing::require(message.writing)?,
            options: Options::from_annotation(&message.options),
            dry_run: message.dry_run,
            cascade: message.cascade,
            mass: None,
            propagation: message.propagation,
            yields: message.yields,
            settle_millis: message.settle_millis,
            wave_delay_millis: message.wave_delay_millis,
            resumed: from_json(&message.resumed_json)?,
        })
    }
}

impl Wire for Writing {
    type Message = proto::Writing;

    fn encode(&self) -> Self::Message {
        proto::Writing {
            app: self.app.clone(),
            project: self.project.clone(),
            user: self.user.clone(),
            tracks_by_annotation: self.tracking.method != Method::Label,
            stamps_label: self.tracking.method != Method::Annotation,
            tracking_label: self.tracking.label.clone(),
            installation: self.tracking.installation.clone(),
            ignored_json: to_json(&self.ignored),
            respected_json: to_json(&self.respected),
            client_side_manager: self.client_side_manager.clone(),
            revert_manual_edits: self.revert_manual_edits,
            takes_over: self.takes_over,
            compare_webhook_changes: self.compare_webhook_changes,
            compare_custom_status: self.compare_custom_status,
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        let method = match (message.tracks_by_annotation, message.stamps_label) {
            (true, true) => Method::AnnotationAndLabel,
            (false, true) => Method::Label,
            (_, false) => Method::Annotation,
        };
        Ok(Self {
            app: message.app,
            project: message.project,
            user: message.user,
            tracking: Tracking { method, label: message.tracking_label, installation: message.installation },
            ignored: from_json(&message.ignored_json)?,
            respected: from_json(&message.respected_json)?,
            client_side_manager: message.client_side_manager,
            revert_manual_edits: message.revert_manual_edits,
            takes_over: message.takes_over,
            compare_webhook_changes: message.compare_webhook_changes,
            compare_custom_status: message.compare_custom_status,
        })
    }
}

impl Wire for Task {
    type Message = proto::Task;

    fn encode(&self) -> Self::Message {
        let action = match self.action.clone() {
            Action::Apply => task::Action::Apply(true),
            Action::Hook(DeletePolicy { before_creation, on_success, on_failure }) => {
                task::Action::Hook(proto::HookPolicy { before_creation, on_success, on_failure })
            }
            Action::EnsureNamespace => task::Action::EnsureNamespace(true),
            Action::Prune => task::Action::Prune(true),
            Action::Keep(why) => task::Action::Keep(why),
        };
        proto::Task {
            key: Some(self.key.encode()),
            version: self.version.clone(),
            phase: self.phase.name().into(),
            wave: self.wave,
            action: Some(action),
            manifest_json: to_json(&self.manifest),
            in_sync_at: self.in_sync_at,
            ungated: self.ungated,
            accepted: self.accepted,
            replace: self.replace,
            force: self.force,
            validate: self.validate,
            crd_included: self.crd_included,
            may_depend_on_others: self.may_depend_on_others,
            planned_owner: self.planned_owner.clone(),
            marks: self.marks.clone(),
            autoscaled: self.autoscaled,
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        let action = match message.action.ok_or_else(|| Status::invalid_argument("a task has no known action"))? {
            task::Action::Apply(_) => Action::Apply,
            task::Action::Hook(proto::HookPolicy { before_creation, on_success, on_failure }) => {
                Action::Hook(DeletePolicy { before_creation, on_success, on_failure })
            }
            task::Action::EnsureNamespace(_) => Action::EnsureNamespace,
            task::Action::Prune(_) => Action::Prune,
            task::Action::Keep(why) => Action::Keep(why),
        };
        Ok(Self {
            key: ObjectKey::require(message.key)?,
            version: message.version,
            phase: Phase::from_name(&message.phase)
                .ok_or_else(|| Status::invalid_argument("a task has no known phase"))?,
            wave: message.wave,
            action,
            manifest: from_json(&message.manifest_json)?,
            in_sync_at: message.in_sync_at,
            ungated: message.ungated,
            accepted: message.accepted,
            replace: message.replace,
            force: message.force,
            validate: message.validate,
            crd_included: message.crd_included,
            may_depend_on_others: message.may_depend_on_others,
            planned_owner: message.planned_owner,
            marks: message.marks,
            autoscaled: message.autoscaled,
        })
    }
}

impl Wire for Control {
    type Message = proto::Control;

    fn encode(&self) -> Self::Message {
        proto::Control {
            stop: self.stop.clone().map(|stop| match stop {
                Stop::Terminate(message) => control::Stop::Terminate(message),
                Stop::Supersede(message) => control::Stop::Supersede(message),
            }),
            paused: self.paused.clone(),
            neighbours_json: to_json(&Vec::from_iter(&self.neighbours)),
            recorded: self.recorded,
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        Ok(Self {
            stop: message.stop.map(|stop| match stop {
                control::Stop::Terminate(message) => Stop::Terminate(message),
                control::Stop::Supersede(message) => Stop::Supersede(message),
            }),
            paused: message.paused,
            neighbours: from_json::<Vec<_>>(&message.neighbours_json)?.into_iter().collect(),
            recorded: message.recorded,
        })
    }
}

impl Wire for Progress {
    type Message = proto::Progress;

    fn encode(&self) -> Self::Message {
        proto::Progress {
            phase: format!("{:?}", self.phase),
            message: self.message.clone(),
            results_json: to_json(&self.results),
            waiting: self.waiting,
            checkpoint: self.checkpoint,
            stopped: self.stopped,
            written: Vec::new(),
            waves_json: to_json(&self.waves),
            unconfirmed: ObjectKey::encode_all(&self.unconfirmed),
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        Ok(Self {
            phase: from_json(&to_json(&message.phase))?,
            message: message.message,
            results: from_json(&message.results_json)?,
            waiting: message.waiting,
            checkpoint: message.checkpoint,
            stopped: message.stopped,
            waves: from_json(&message.waves_json).unwrap_or_default(),
            unconfirmed: ObjectKey::decode_all(message.unconfirmed)?,
        })
    }
}
