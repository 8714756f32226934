//! Faces users and their Git hosts.
