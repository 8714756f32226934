//! Helm releases, and objects that change hands.
