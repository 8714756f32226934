//! Fetches charts and artifacts from Helm repositories and OCI registries.
