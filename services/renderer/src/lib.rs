//! Renders manifests from a shared work queue.
