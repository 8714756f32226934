//! Connections to the hub and to target clusters.
