//! Workload generator and benchmarks.

fn main() {}
