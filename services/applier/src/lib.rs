//! Carries plans out: the only writer to target clusters.
