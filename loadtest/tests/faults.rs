//! A short fault run. It uses the `swell` that the workspace's other tests have built.

use std::process::Command;

#[test]
fn one_fault_of_each_kind_breaks_no_guarantee() {
    // Cargo's variable for it has a hyphen, which the shell in `.cargo/rustc` does not pass on.
    let mut run = Command::new(std::env::current_exe().unwrap().with_file_name("../swell-loadtest"));
    run.args(["faults", "--seed=1", "--faults=16", "--pace=600", "--silence=2"]);
    // A slow machine must not look like a delay.
    run.arg("--most-delay=120").envs(std::env::var_os("SWELL_TEST_BINARY").map(|binary| ("SWELL_BINARY", binary)));
    let output = run.output().unwrap();
    let [report, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && report.contains("\n16 faults in"), "{report}{error}");
}
