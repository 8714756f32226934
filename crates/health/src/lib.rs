//! Judges the health of Kubernetes objects.
