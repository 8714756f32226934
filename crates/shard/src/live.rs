use swell_health::{Health, Status as HealthStatus};
use swell_manifest::ObjectKey;
use swell_proto::{self as proto, observed::State};
use swell_sync::{GroupKind, KindInfo, Live, Observed, Options};
use tonic::Status;

use crate::{Wire, from_json, to_json};

impl Wire for ObjectKey {
    type Message = proto::ObjectKey;

    fn encode(&self) -> Self::Message {
        let Self { group, kind, namespace, name } = self.clone();
        proto::ObjectKey { group, kind, namespace, name }
    }

    fn decode(proto::ObjectKey { group, kind, namespace, name }: Self::Message) -> Result<Self, Status> {
        Ok(Self { group, kind, namespace, name })
    }
}

impl Wire for (GroupKind, KindInfo) {
    type Message = proto::Kind;

    fn encode(&self) -> Self::Message {
        let (GroupKind { group, kind }, KindInfo { plural, namespaced, versions, watchable }) = self.clone();
        proto::Kind { group, kind, plural, namespaced, versions, watchable }
    }

    fn decode(
        proto::Kind { group, kind, plural, namespaced, versions, watchable }: Self::Message,
    ) -> Result<Self, Status> {
        Ok((GroupKind { group, kind }, KindInfo { plural, namespaced, versions, watchable }))
    }
}

impl Wire for (ObjectKey, Observed) {
    type Message = proto::Observed;

    fn encode(&self) -> Self::Message {
        let state = match &self.1 {
            Observed::Present(live) => State::Present(live.encode()),
            Observed::Absent => State::Absent(true),
            Observed::KindUnknown => State::KindUnknown(true),
            Observed::Unreadable(why) => State::Unreadable(why.clone()),
        };
        proto::Observed { key: Some(self.0.encode()), state: Some(state) }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        let sighting = match message.state {
            Some(State::Present(live)) => Observed::Present(Box::new(Live::decode(live)?)),
            Some(State::Absent(_)) => Observed::Absent,
            Some(State::KindUnknown(_)) => Observed::KindUnknown,
            Some(State::Unreadable(why)) => Observed::Unreadable(why),
            None => Observed::Unreadable("the health-assessor is of a newer release".into()),
        };
        Ok((ObjectKey::require(message.key)?, sighting))
    }
}

impl Wire for Live {
    type Message = proto::LiveObject;

    fn encode(&self) -> Self::Message {
        proto::LiveObject {
            uid: self.uid.to_string(),
            api_version: self.api_version.to_string(),
            resource_version: self.version.to_string(),
            generation: self.generation,
            fingerprint: self.fingerprint,
            owner: self.owner.to_string(),
            health: self.health.as_ref().map(|health| health.status.to_string()).unwrap_or_default(),
            health_message: self.health.as_ref().map(|health| health.message.clone()).unwrap_or_default(),
            health_may_be_stale: self.health_may_be_stale,
            dependent: self.dependent,
            terminating: self.terminating,
            wave: self.wave,
            hook: self.hook,
            hook_run: self.hook_run.to_string(),
            sync_options: self.options.as_str().to_owned(),
            ignore_extraneous: self.ignore_extraneous,
            ignore_health: self.ignore_health,
            keep: self.keep,
            needs_field_manager_migration: self.needs_field_manager_migration,
            retained: self.retained,
            marks: self.marks.to_vec(),
            occupants_json: self.occupants.as_ref().map(to_json).unwrap_or_default(),
        }
    }

    fn decode(message: Self::Message) -> Result<Self, Status> {
        let status = (!message.health.is_empty()).then(|| message.health.parse().unwrap_or(HealthStatus::Unknown));
        Ok(Self {
            uid: message.uid.into(),
            api_version: message.api_version.into(),
            version: message.resource_version.into(),
            generation: message.generation,
            fingerprint: message.fingerprint,
            owner: message.owner.into(),
            health: status.map(|status| Health { status, message: message.health_message }),
            health_may_be_stale: message.health_may_be_stale,
            dependent: message.dependent,
            terminating: message.terminating,
            wave: message.wave,
            hook: message.hook,
            hook_run: message.hook_run.into(),
            options: Options::from_annotation(&message.sync_options),
            ignore_extraneous: message.ignore_extraneous,
            ignore_health: message.ignore_health,
            keep: message.keep,
            needs_field_manager_migration: message.needs_field_manager_migration,
            retained: message.retained,
            marks: message.marks.into(),
            occupants: (!message.occupants_json.is_empty()).then(|| from_json(&message.occupants_json)).transpose()?,
        })
    }
}
