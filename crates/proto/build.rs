use std::{env, error::Error, fs};

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut files = fs::read_dir(format!("{ROOT}/swell/v1"))?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let has_grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    tonic_prost_build::configure()
        .build_client(has_grpc)
        .build_server(has_grpc)
        // Equal events must encode to equal bytes, so that repeats can be skipped.
        .btree_map(".")
        .bytes(".")
        .compile_fds(protox::compile(files, [ROOT])?)?;
    Ok(())
}
