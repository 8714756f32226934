//! What a project allows, and when.
