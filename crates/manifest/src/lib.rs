//! Kubernetes manifests: reading, writing, identity and digests.
