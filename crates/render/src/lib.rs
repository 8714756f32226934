//! Turns a source's files into manifests.
