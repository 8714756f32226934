//! Installs missing tools through a package manager that is already there.

use crate::catalog::{INSTALLED_MARK, Package};
use crate::{Tool, cache_dir, output};
use anyhow::{Context, Result, anyhow, bail};
use std::fs::{self, File};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

impl Tool {
    /// Finds the program, installing it first if need be.
    pub fn ensure(self) -> Result<PathBuf> {
        ensure(&[self])?;
        self.find().ok_or_else(|| anyhow!("{} disappeared after it was installed", self.program))
    }
}

/// Makes sure that the tools can be found, or fails with one message that says what to install.
pub fn ensure(tools: &[Tool]) -> Result<()> {
    if missing(tools).is_empty() {
        return Ok(());
    }
    // Test binaries and their threads may all get here at once.
    let cache = cache_dir();
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("install.lock")));
    let lock = lock.with_context(|| format!("cannot write to {}; set SWELL_CACHE_DIR", cache.display()))?;
    lock.lock()?;

    let mut failures = Vec::new();
    for package in packages_of(&missing(tools)) {
        let installed = match (package, package.prefix()) {
            (Package::Conda { name, version }, Some(prefix)) => install_conda(&format!("{name}={version}"), &prefix),
            (Package::System { apt, .. }, Some(prefix)) if on_path("apt-get").is_some() => {
                let wanted = tools.iter().filter(|tool| tool.package == package);
                wanted.take(1).try_for_each(|tool| unpack_deb(apt, tool.program, &prefix))
            }
            _ => Ok(()),
        };
        failures.extend(installed.err());
    }
    failures.extend(install_system(&packages_of(&missing(tools))).err());

    let missing = missing(tools);
    if missing.is_empty() {
        return Ok(());
    }
    let mut failures: Vec<_> = failures.iter().map(|failure| format!("\n({failure:#})")).collect();
    failures.dedup();
    bail!("{}{}", advice(&missing), failures.concat())
}

fn missing(tools: &[Tool]) -> Vec<Tool> {
    tools.iter().copied().filter(|tool| tool.find().is_none()).collect()
}

fn packages_of(tools: &[Tool]) -> Vec<Package> {
    let mut packages: Vec<_> = tools.iter().map(|tool| tool.package).collect();
    packages.dedup();
    packages
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

fn install_conda(spec: &str, prefix: &Path) -> Result<()> {
    let managers = ["micromamba", "mamba", "conda", "pixi"];
    let manager = managers.into_iter().find(|name| on_path(name).is_some());
    let manager = manager.ok_or_else(|| anyhow!("none of {} is on PATH", managers.join(", ")))?;
    eprintln!("Installing {spec} with {manager} into {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let mut command = Command::new(manager);
    if manager == "pixi" {
        command.env("PIXI_HOME", prefix).args(["global", "install", "--channel", "conda-forge", spec]);
    } else {
        command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
        command.arg("--prefix").arg(prefix).arg(spec);
    }
    output(command.stdin(Stdio::null()))?;
    Ok(fs::write(prefix.join(INSTALLED_MARK), spec)?)
}

fn unpack_deb(package: &str, name: &str, prefix: &Path) -> Result<()> {
    eprintln!("Unpacking {package} with apt-get into {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let download = prefix.join("download");
    fs::create_dir_all(&download)?;
    with_fresh_lists(|| output(Command::new("apt-get").args(["download", package]).current_dir(&download)))?;
    let archive = fs::read_dir(&download)?.next().context("apt-get downloaded nothing")??.path();
    output(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(&download))?;
    let mut programs = ["usr/bin", "usr/sbin"].into_iter().map(|folder| download.join(folder).join(name));
    let program =
        programs.find(|path| path.is_file()).with_context(|| format!("the package {package} has no {name}"))?;
    fs::create_dir(prefix.join("bin"))?;
    fs::copy(program, prefix.join("bin").join(name))?;
    fs::remove_dir_all(download)?;
    Ok(fs::write(prefix.join(INSTALLED_MARK), name)?)
}

fn system_names(packages: &[Package]) -> (Vec<&'static str>, Vec<&'static str>) {
    let (mut for_apt, mut for_brew) = (Vec::new(), Vec::new());
    for package in packages {
        if let Package::System { apt, brew, .. } = *package {
            for_apt.push(apt);
            for_brew.extend(brew);
        }
    }
    (for_apt, for_brew)
}

fn install_system(packages: &[Package]) -> Result<()> {
    let (for_apt, for_brew) = system_names(packages);
    if for_apt.is_empty() {
        Ok(())
    } else if on_path("apt-get").is_some() {
        eprintln!("Installing {} with apt-get", for_apt.join(", "));
        with_fresh_lists(|| output(apt_get_as_root()?.args(["install", "--no-install-recommends"]).args(&for_apt)))
    } else if on_path("brew").is_some() && !for_brew.is_empty() {
        eprintln!("Installing {} with brew", for_brew.join(", "));
        output(Command::new("brew").arg("install").args(for_brew)).map(drop)
    } else {
        bail!("neither apt-get nor brew can install {}", for_apt.join(", "))
    }
}

fn apt_get_as_root() -> Result<Command> {
    let is_root = output(Command::new("id").arg("-u"))? == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    if !is_root {
        // Without a terminal, nobody could answer sudo's question.
        command.args((!std::io::stdin().is_terminal()).then_some("--non-interactive")).arg("env");
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "-o", "DPkg::Lock::Timeout=300"]);
    Ok(command)
}

/// A fresh machine has no package lists, or stale ones, so a failure gets a second try after an update.
fn with_fresh_lists(attempt: impl Fn() -> Result<String>) -> Result<()> {
    attempt().or_else(|_| output(apt_get_as_root()?.arg("update")).and_then(|_| attempt())).map(drop)
}

fn advice(missing: &[Tool]) -> String {
    let programs: Vec<_> = missing.iter().map(|tool| tool.program).collect();
    let mut text = format!("missing programs: {}. To install them:", programs.join(", "));
    let packages = packages_of(missing);
    let specs = packages.iter().filter_map(|package| match package {
        Package::Conda { name, version } => Some(format!("{name}={version}")),
        Package::System { .. } => None,
    });
    let specs = specs.collect::<Vec<_>>().join(" ");
    if !specs.is_empty() {
        text += &format!("\n  micromamba create -p ~/swell-tools -c conda-forge {specs}");
        text += "\n  export PATH=~/swell-tools/bin:$PATH";
    }
    let (for_apt, for_brew) = system_names(&packages);
    if !for_apt.is_empty() {
        text += &format!("\n  sudo apt-get install {}", for_apt.join(" "));
    }
    if !for_brew.is_empty() {
        text += &format!("    # or: brew install {}", for_brew.join(" "));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_message_names_every_package_once() {
        let text = advice(&[Tool::API_SERVER, Tool::SCHEDULER, Tool::HELM, Tool::NATS, Tool::REGISTRY]);
        let expected = "\
missing programs: kube-apiserver, kube-scheduler, helm, nats-server, docker-registry. To install them:
  micromamba create -p ~/swell-tools -c conda-forge kubernetes-server=1.34.3 kubernetes-helm=4.2.0
  export PATH=~/swell-tools/bin:$PATH
  sudo apt-get install nats-server docker-registry    # or: brew install nats-server";
        assert_eq!(text, expected);
    }
}
