//! Decides when to sync, in which order, and how an operation proceeds.
