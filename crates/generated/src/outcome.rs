//! What was decided about an Application's generated fields. Nothing here prints a value.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;
use swell_manifest::{Object, ObjectKey};

/// One field of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub object: ObjectKey,
    pub pointer: String,
}

impl Place {
    /// How [`Regenerate`] names exactly this field.
    pub fn selector(&self) -> String {
        let ObjectKey { kind, namespace, name, .. } = &self.object;
        let separator = if namespace.is_empty() { "" } else { ":" };
        format!("{namespace}{separator}{kind}/{name}{}", self.pointer)
    }

    /// Whether `selector` names it, or something that it is a part of.
    pub(crate) fn matches(&self, selector: &str) -> bool {
        let unqualified = format!("{}/{}{}", self.object.kind, self.object.name, self.pointer);
        selector.contains('/')
            && [self.selector(), unqualified]
                .iter()
                .any(|own| own.strip_prefix(selector).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.object, self.pointer)
    }
}

/// The fields for which a person has asked for new values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Regenerate {
    #[default]
    Nothing,
    All,
    /// Each is `[NAMESPACE:]KIND/NAME[/POINTER]`. The fields that belong with them change too.
    Only(Vec<String>),
}

impl Regenerate {
    /// Reads `all`, or selectors with commas.
    pub fn parse(text: &str) -> Self {
        match text {
            "all" => Self::All,
            _ => Self::Only(text.split(',').map(|selector| selector.trim().to_owned()).collect()),
        }
    }

    pub(crate) fn selects(&self, place: &Place) -> bool {
        match self {
            Self::Nothing => false,
            Self::All => true,
            Self::Only(selectors) => selectors.iter().any(|selector| place.matches(selector)),
        }
    }
}

/// A field needs a new value, and kept fields would disagree with that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub changed: Place,
    /// Everything else that changes if it does.
    pub tied: Vec<Place>,
}

/// When the first of the certificates that belong together expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub place: Place,
    pub not_after: Timestamp,
}

/// The changes to the manifests, and what people must be told.
#[derive(Default)]
pub struct Outcome {
    /// The index of a manifest, a pointer into it, and the value to put there.
    pub(crate) values: Vec<(usize, String, Value)>,
    /// The index of a manifest, and an annotation to give it.
    pub(crate) annotations: Vec<(usize, &'static str, String)>,
    /// The kept fields that a pointer finds in any version of their object, so that a write can take the newest value.
    pub kept: Vec<Place>,
    pub conflicts: Vec<Conflict>,
    /// Pairs of kept fields that belong together, and whose live values do not.
    pub disagreements: Vec<[Place; 2]>,
    pub expiries: Vec<Expiry>,
}

impl Outcome {
    /// `manifests` are those of the subjects, in order.
    pub fn apply(&self, manifests: &mut [Value]) {
        for (index, pointer, value) in &self.values {
            if let Some(field) = manifests[*index].pointer_mut(pointer) {
                field.clone_from(value);
            }
        }
        for (index, name, value) in &self.annotations {
            manifests[*index].set_annotation(name, value);
        }
    }
}
