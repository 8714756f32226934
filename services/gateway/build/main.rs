//! Compiles the API's protos, generates its requests' types, and builds the web UI if Node is there.

mod requests;

use std::{
    env,
    error::Error,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use protox::prost_reflect::DescriptorPool;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PROTOS: &str = "../../proto";
const UI_FOLDERS: [&str; 2] = ["src", "public"];
const UI_FILES: [&str; 6] =
    ["index.html", "package.json", "package-lock.json", ".npmrc", "tsconfig.json", "vite.config.ts"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed={PROTOS}/argocd");
    let descriptors = protox::compile(files_below(&Path::new(PROTOS).join("argocd"))?, [PROTOS])?;
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    fs::write(out.join("requests.rs"), requests::write(&DescriptorPool::from_file_descriptor_set(descriptors)?))?;

    println!("cargo::rerun-if-env-changed=SWELL_UI");
    UI_FOLDERS
        .iter()
        .chain(&UI_FILES)
        .chain(&["absent"])
        .for_each(|name| println!("cargo::rerun-if-changed=ui/{name}"));
    let wish = env::var("SWELL_UI").unwrap_or_default();
    let built = if wish == "off" { Ok(PathBuf::from("ui/absent")) } else { build_ui(&out.join("ui")) };
    let site = match built {
        Ok(site) => site,
        Err(error) if wish == "required" => return Err(error),
        Err(error) => {
            println!("cargo::warning=building without the web UI: {}", error.to_string().replace('\n', " "));
            PathBuf::from("ui/absent")
        }
    };
    embed(&site, &out)
}

/// In a copy, so that a build leaves the checkout as it is.
fn build_ui(copy: &Path) -> Result<PathBuf> {
    let mut sources: Vec<_> = UI_FILES.iter().map(|name| Path::new("ui").join(name)).collect();
    for folder in UI_FOLDERS {
        let _ = fs::remove_dir_all(copy.join(folder));
        sources.extend(files_below(&Path::new("ui").join(folder))?);
    }
    for source in sources {
        let target = copy.join(source.strip_prefix("ui")?);
        fs::create_dir_all(target.parent().unwrap_or(copy))?;
        fs::copy(source, target)?;
    }
    let (lock, installed) = (fs::read(copy.join("package-lock.json"))?, copy.join("node_modules/installed-lock.json"));
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        npm(copy, &["ci", "--omit=dev", "--ignore-scripts", "--prefer-offline"])?;
        fs::write(installed, lock)?;
    }
    npm(copy, &["run", "build"])?;
    Ok(copy.join("dist"))
}

fn npm(folder: &Path, arguments: &[&str]) -> Result<()> {
    let output = Command::new("npm").args(arguments).current_dir(folder).output();
    let output = output.map_err(|error| format!("cannot run npm ({error}): install Node 20.19 or later"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("npm {} failed: {}", arguments.join(" "), String::from_utf8_lossy(&output.stderr)).into())
}

fn embed(site: &Path, out: &Path) -> Result<()> {
    let mut table = String::from("&[\n");
    for (index, file) in files_below(site)?.into_iter().enumerate() {
        let packed = out.join(format!("ui-{index}.gz"));
        let mut encoder = GzEncoder::new(fs::File::create(&packed)?, Compression::best());
        encoder.write_all(&fs::read(&file)?)?;
        encoder.finish()?;
        table += &format!("({:?}, include_bytes!({packed:?})),\n", Path::new("/").join(file.strip_prefix(site)?));
    }
    Ok(fs::write(out.join("ui.rs"), table + "]")?)
}

fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        files.extend(Some(entry?).filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path));
    }
    Ok(files)
}
