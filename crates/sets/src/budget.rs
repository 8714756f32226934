//! Limits what one generation holds in memory, and how long it takes.
//!
//! Limits on each generator and each template are not enough, because a matrix multiplies them.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};
use swell_manifest::yaml::{self, Quota};

/// Five times the largest fleets known.
pub const MAX_APPLICATIONS: usize = 50_000;
/// Of parameters and Applications together: 25 KB for each of 10,000 Applications, where an ordinary one takes 6.
const MAX_BYTES: usize = 256 << 20;
/// Of one YAML text with parameters. So many can fill [`MAX_BYTES`] before they are counted.
const MAX_VALUES_PER_TEXT: usize = 1_200_000;
const TIMEOUT: Duration = Duration::from_secs(60);
/// Even a map of one entry allocates a whole node of its tree.
const BYTES_PER_MAP: usize = 640;

/// This error names the limit that a set has passed. Such a set creates, changes and deletes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error("the set gives more than the limit of {MAX_APPLICATIONS} Applications: split it into several sets")]
    Applications,
    #[error(
        "the set's parameters and Applications together are larger than the limit of {} MiB: \
         make its templates write less, or split it into several sets",
        MAX_BYTES >> 20
    )]
    Bytes,
    #[error(
        "generating the set takes longer than the limit of {} s: simplify its templates, or split it into several sets",
        TIMEOUT.as_secs()
    )]
    Time,
}

/// A budget counts the bytes that a generation holds. Once it is exceeded, it stays so.
pub struct Budget {
    bytes: Cell<usize>,
    deadline: Instant,
    exceeded: Cell<Option<Exceeded>>,
}

impl Budget {
    pub fn start() -> Self {
        Self { bytes: Cell::new(0), deadline: Instant::now() + TIMEOUT, exceeded: Cell::new(None) }
    }

    pub fn spend(&self, bytes: usize) -> Result<(), Exceeded> {
        self.check()?;
        self.bytes.update(|spent| spent.saturating_add(bytes));
        if self.bytes.get() > MAX_BYTES {
            self.exceeded.set(Some(Exceeded::Bytes));
        } else if Instant::now() > self.deadline {
            self.exceeded.set(Some(Exceeded::Time));
        }
        self.check()
    }

    pub fn spent(&self) -> usize {
        self.bytes.get()
    }

    /// Gives back the bytes of what has been dropped.
    pub fn refund(&self, bytes: usize) {
        self.bytes.update(|spent| spent.saturating_sub(bytes));
    }

    pub fn check(&self) -> Result<(), Exceeded> {
        self.exceeded.get().map_or(Ok(()), Err)
    }
}

/// Roughly the memory that a value takes.
pub fn size(value: &Value) -> usize {
    let within = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => size_of_map(fields),
        _ => 0,
    };
    size_of::<Value>() + within
}

pub fn size_of_map(fields: &Map<String, Value>) -> usize {
    BYTES_PER_MAP + fields.iter().map(|(key, value)| key.len() + size(value)).sum::<usize>()
}

/// Reads YAML that holds parameters, and pays for them.
pub(crate) fn read_parameters(text: &[u8], budget: &Budget) -> Result<Value, String> {
    budget.check().map_err(|exceeded| exceeded.to_string())?;
    let quota = Quota { objects: usize::MAX, values: MAX_VALUES_PER_TEXT };
    // A value takes at least a byte, so a short text need not be read twice.
    if text.len() > MAX_VALUES_PER_TEXT && yaml::read_within(text, quota).is_err() {
        return Err(format!("it has more than the limit of {MAX_VALUES_PER_TEXT} keys and values: split it"));
    }
    let parameters = yaml::read_one(text).map_err(|error| error.to_string())?;
    budget.spend(size(&parameters)).map_err(|exceeded| exceeded.to_string())?;
    Ok(parameters)
}
