//! Resolves sources to revisions and serves their files.
