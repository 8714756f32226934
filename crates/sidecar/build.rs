use std::error::Error;

const FOLDER: &str = "../../proto/plugin";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let descriptors = protox::compile([format!("{FOLDER}/plugin.proto")], [FOLDER])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?)
}
