//! Tells a file that has lost its objects through damage from one that never held any.
//!
//! A folder of manifests may hold other YAML, which is passed over. A damaged manifest is passed over in the same way,
//! and its objects would seem to have left Git.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use swell_manifest::Digest;

/// A `DamagedFile` is a file of a source that did not give the objects that it may hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedFile {
    pub path: String,
    /// Completes "The file …". It is empty if the file looks like any other YAML.
    pub problem: String,
}

/// `FileMemory` holds what earlier renders of one Application have shown about its files. Without it, only a file's looks count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMemory {
    /// The files that gave objects that may still be deployed, by this Application or by another.
    gave_objects: BTreeSet<u64>,
    /// The files that were passed over while no deployed object was missing from the manifests.
    harmless: BTreeSet<u64>,
}

impl FileMemory {
    pub fn digest(path: &str) -> u64 {
        Digest::of_bytes(path).short()
    }

    /// Takes in a render. `is_complete` says that it holds every object that the Application has deployed.
    pub fn learn(&mut self, gave_objects: &[u64], passed_over: &[DamagedFile], is_complete: bool) {
        if is_complete {
            self.harmless = passed_over.iter().map(|file| Self::digest(&file.path)).collect();
            self.gave_objects.retain(|file| self.harmless.contains(file));
        }
        self.gave_objects.extend(gave_objects);
    }

    /// Whether a render passed over a file that once gave objects. The Application may miss none of them and still want
    /// them: after a cluster is restored, an object that had moved here bears its former Application's name again.
    pub fn has_lost_objects(&self, passed_over: &[DamagedFile]) -> bool {
        passed_over.iter().any(|file| self.gave_objects.contains(&Self::digest(&file.path)))
    }

    /// The first of a render's passed-over files that may hold an object that is missing from it.
    pub fn suspect(&self, passed_over: &[DamagedFile]) -> Option<DamagedFile> {
        passed_over.iter().find_map(|file| match Self::digest(&file.path) {
            digest if self.harmless.contains(&digest) => None,
            _ if !file.problem.is_empty() => Some(file.clone()),
            digest if self.gave_objects.contains(&digest) => {
                Some(DamagedFile { path: file.path.clone(), problem: "no longer holds a Kubernetes object".into() })
            }
            _ => None,
        })
    }
}
