//! Watches clusters, judges health and serves live state.
