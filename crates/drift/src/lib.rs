//! Decides whether a live object differs from the desired one.
