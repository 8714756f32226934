//! Limits how much one Application renders to, over all its sources and whichever tool makes it.

use serde_json::Value;
use swell_manifest::yaml::{self, Document, OverQuota, Quota};

use crate::{Error, Result};

/// A short key or value takes over 100 bytes once parsed, so text alone does not bound memory. CRDs have 26,000.
const VALUES_PER_MIB: usize = 30_000;

/// An output budget counts manifests as they are read, and refuses them before they fill the memory.
#[derive(Clone, Copy, Debug)]
pub struct OutputBudget {
    max_objects: usize,
    max_mebibytes: usize,
    objects: usize,
    values: usize,
    bytes: usize,
}

impl OutputBudget {
    pub(crate) const SIZE_ADVICE: &str = "split the Application, or raise --render-output-limit";

    pub(crate) fn new(max_objects: usize, max_mebibytes: usize) -> Self {
        Self { max_objects, max_mebibytes, objects: 0, values: 0, bytes: 0 }
    }

    /// Counts objects, and fails if all so far are past a limit.
    pub fn add(&mut self, objects: &[Value]) -> Result<()> {
        self.objects += objects.len();
        objects.iter().for_each(|object| self.weigh(object));
        if self.objects > self.max_objects {
            return Err(too_many_objects(self.max_objects));
        }
        if self.values > self.max_values() {
            return Err(self.too_many_values());
        }
        self.check_bytes(self.bytes)
    }

    /// Fails if so much text is past the limit.
    pub fn check_bytes(&self, bytes: usize) -> Result<()> {
        let limit = self.max_mebibytes;
        if bytes > limit << 20 {
            let advice = Self::SIZE_ADVICE;
            return Err(Error::input(format!("the manifests are larger than the limit of {limit} MiB: {advice}")));
        }
        Ok(())
    }

    /// Parses a text, but stops once it is past a limit. The inner error is the text's own. It counts nothing.
    pub(crate) fn read(&self, text: &[u8]) -> Result<std::result::Result<Vec<Document>, yaml::Error>> {
        let quota = Quota { objects: self.max_objects, values: self.max_values().saturating_sub(self.values) };
        yaml::read_within(text, quota).map_err(|over| match over {
            OverQuota::Objects => too_many_objects(self.max_objects),
            OverQuota::Values => self.too_many_values(),
        })
    }

    fn weigh(&mut self, value: &Value) {
        self.values += 1;
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.weigh(item)),
            Value::Object(fields) => {
                self.values += fields.len();
                self.bytes += fields.keys().map(String::len).sum::<usize>();
                fields.values().for_each(|field| self.weigh(field));
            }
            _ => {}
        }
    }

    fn max_values(&self) -> usize {
        self.max_mebibytes.saturating_mul(VALUES_PER_MIB)
    }

    fn too_many_values(&self) -> Error {
        let (limit, advice) = (self.max_values(), Self::SIZE_ADVICE);
        Error::input(format!("the manifests have more than the limit of {limit} keys and values: {advice}"))
    }
}

pub(crate) fn too_many_objects(limit: usize) -> Error {
    let advice = "split the Application, or raise --render-object-limit";
    Error::input(format!("the manifests have more than the limit of {limit} objects: {advice}"))
}
