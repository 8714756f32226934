//! Chores: tools, tests and generated files.

fn main() {}
