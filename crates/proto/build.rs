use std::{error::Error, fs};

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut files = fs::read_dir(format!("{ROOT}/swell/v1"))?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    files.sort();
    tonic_prost_build::configure()
        // Equal events must encode to equal bytes, so that repeats can be skipped.
        .btree_map(".")
        .bytes(".")
        .compile_fds(protox::compile(files, [ROOT])?)?;
    Ok(())
}
