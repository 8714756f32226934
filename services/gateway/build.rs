use std::{env, error::Error, fs, path::Path};

use prost::Message;

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}/argocd");
    let mut files = fs::read_dir(format!("{ROOT}/argocd"))?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let descriptors = protox::compile(files, [ROOT])?.encode_to_vec();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"), descriptors)?)
}
