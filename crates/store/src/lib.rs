//! A disposable on-disk cache, private to one process.
