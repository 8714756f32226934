//! The little that is kept about a live object.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_api::{handover, names};
use swell_drift::{fingerprint, ownership};
use swell_health::Health;
use swell_manifest::{Digest, Object, ObjectKey, split_api_version};

use crate::{Directives, Guard, Method, Options, Role, Tracking, flux};

/// A mark has room for any name. Longer annotations, such as a whole manifest, are not worth a digest.
const MAX_MARK_LENGTH: usize = 512;

/// `Live` holds what decisions need to know of a live object, and none of its content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub uid: Box<str>,
    /// The API version, without the group, in which it was read.
    pub api_version: Box<str>,
    /// The resourceVersion.
    pub version: Box<str>,
    pub generation: i64,
    pub fingerprint: u64,
    /// The Application that tracks it; empty for none.
    pub owner: Box<str>,
    pub health: Option<Health>,
    /// Its status cannot be told from one that is about an older spec.
    pub health_may_be_stale: bool,
    /// Something else made it, and will remove it.
    pub dependent: bool,
    pub terminating: bool,
    pub wave: i64,
    /// A hook, or marked Skip: never pruned, and no part of the sync status.
    pub hook: bool,
    /// Which run of which operation created this hook.
    pub hook_run: Box<str>,
    pub options: Options,
    pub ignore_extraneous: bool,
    pub ignore_health: bool,
    /// Helm's `resource-policy: keep`, which stops a cascade but not a prune.
    pub keep: bool,
    /// Writing it may take more than one apply.
    pub needs_field_manager_migration: bool,
    /// Flux's switches say that it is never deleted.
    pub retained: bool,
    /// Digests of its labels and annotations, if it is nobody's and so may be inherited.
    pub marks: Box<[u64]>,
    /// What is in a Namespace that the asking Application may delete.
    pub occupants: Option<Box<Occupants>>,
}

impl Live {
    /// Everything but health, which is the health-assessor's to add.
    pub fn of(object: &Value, tracking: &Tracking) -> Self {
        let directives = Directives::of(object);
        let owner = tracking.owner(object);
        let is_only_labelled = tracking.method == Method::Label && owner.is_some() && !ownership::was_applied(object);
        // A StatefulSet's claims and a Service's Endpoints get its labels, and no owner reference.
        let inherits_label = is_only_labelled
            && object.group().is_empty()
            && matches!(object.kind(), "PersistentVolumeClaim" | "Endpoints");
        let dependent = !object.list_at("/metadata/ownerReferences").is_empty() || inherits_label;
        Self {
            uid: object.uid().into(),
            api_version: split_api_version(object.api_version()).1.into(),
            version: object.resource_version().into(),
            generation: object.int_at("/metadata/generation").unwrap_or(0),
            fingerprint: fingerprint(object),
            owner: owner.unwrap_or_default().into(),
            health: None,
            health_may_be_stale: false,
            dependent,
            terminating: object.is_deleting(),
            wave: directives.wave,
            hook: directives.role != Role::Ordinary,
            hook_run: object.annotation(names::HOOK_RUN).unwrap_or_default().into(),
            ignore_extraneous: directives.compare_options.has("IgnoreExtraneous"),
            // It counts as in Argo CD, but an operator may have copied the label to it, so it is not deleted.
            options: if is_only_labelled {
                directives.options.or("Prune=false,Delete=false")
            } else {
                directives.options
            },
            ignore_health: object.annotation(names::IGNORE_HEALTH) == Some("true"),
            keep: object.annotation(names::HELM_RESOURCE_POLICY) == Some("keep"),
            needs_field_manager_migration: ownership::needs_field_manager_migration(object)
                || flux::is_disabled(object)
                || handover::is_suspended_by_hand(object),
            retained: flux::never_prunes(object),
            marks: if owner.is_none() && !dependent { marks_of(object) } else { Box::default() },
            occupants: None,
        }
    }

    /// Whether it is this Application's to delete at all.
    pub fn belongs_to(&self, app: &str) -> bool {
        !self.owner.is_empty() && *self.owner == *app && !self.dependent && !self.retained
    }

    /// The same for an object that another tool deployed, and left these marks on.
    pub fn is_inherited_by(&self, marks: &[u64]) -> bool {
        !marks.is_empty() && marks.iter().all(|mark| self.marks.contains(mark)) && !self.retained && !self.keep
    }

    /// What stands in the way of a prune, or of a cascade.
    pub(crate) fn guard(&self, cascade: bool, application: &Options) -> Guard {
        match cascade {
            true if self.keep => Guard::Never,
            true => self.options.guard("Delete", application),
            false if self.hook => Guard::Never,
            false => self.options.guard("Prune", application),
        }
    }

    /// Whether anything but the version differs.
    pub fn differs_from(&self, other: &Self) -> bool {
        *self != Self { version: self.version.clone(), ..other.clone() }
    }
}

pub(crate) fn mark(name: &str, value: &str) -> u64 {
    Digest::of_parts([name, value]).short()
}

/// Returns no marks for an object that an Application may track, even one of another installation.
fn marks_of(object: &Value) -> Box<[u64]> {
    if [names::TRACKING_ID, names::INSTALLATION_ID].iter().any(|name| object.annotation(name).is_some()) {
        return Box::default();
    }
    let entries = ["labels", "annotations"].into_iter().filter_map(|part| object["metadata"][part].as_object());
    let digest = |(name, value): (&String, &Value)| {
        value.as_str().filter(|value| value.len() <= MAX_MARK_LENGTH).map(|value| mark(name, value))
    };
    entries.flatten().filter_map(digest).collect()
}

/// `Occupants` holds what the health-assessor has found in a Namespace, apart from the asking Application's own objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Occupants {
    /// One object of each other Application that tracks any, with that Application's name.
    pub tracked: Vec<(String, ObjectKey)>,
    /// One of the PersistentVolumeClaims.
    pub claim: Option<ObjectKey>,
    pub are_claims_unreadable: bool,
}

/// An `Observation` holds the objects that an Application asked about, and all that it tracks.
pub type Observation = BTreeMap<ObjectKey, Observed>;

/// `Observed` is what the health-assessor knows about one key.
#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Present(Box<Live>),
    Absent,
    /// The cluster serves no such kind.
    KindUnknown,
    /// Unknown is not absent.
    Unreadable(String),
}

impl Observed {
    pub fn live(&self) -> Option<&Live> {
        match self {
            Self::Present(live) => Some(live),
            _ => None,
        }
    }
}

/// Orders two resourceVersions of one kind. An aggregated API's need not be numbers.
pub fn is_at_least(version: &str, other: &str) -> bool {
    match (version.parse::<u128>(), other.parse::<u128>()) {
        (Ok(version), Ok(other)) => version >= other,
        _ => version == other,
    }
}

#[test]
fn an_object_that_only_has_the_tracking_label_counts_and_is_not_deleted() {
    let tracking = Tracking { method: Method::Label, ..Tracking::default() };
    let judge = |kind: &str, annotations: Value| {
        let mut object =
            serde_json::json!({"apiVersion": "v1", "kind": kind, "metadata": {"annotations": annotations}});
        tracking.stamp(&mut object, "web", "ns");
        let (live, allowed) = (Live::of(&object, &tracking), Options::from_annotation("Prune=true,Delete=true"));
        (live.belongs_to("web"), [false, true].map(|cascade| live.guard(cascade, &allowed)))
    };
    let annotated = |name: &str, value: &str| serde_json::json!({ name: value });
    assert_eq!(judge("Secret", Value::Null), (true, [Guard::Never; 2]));
    assert_eq!(judge("Secret", annotated(names::LAST_APPLIED, "{}")), (true, [Guard::Allowed; 2]));
    assert_eq!(judge("Secret", annotated(names::SYNC_OPTIONS, "Prune=true")), (true, [Guard::Allowed, Guard::Never]));
    assert!(!judge("PersistentVolumeClaim", Value::Null).0);
}
