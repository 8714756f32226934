//! The programs, their pinned packages, and where they are looked for.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

/// Names a program that Swell or its tests run, and the package that provides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tool {
    pub program: &'static str,
    pub(crate) package: Package,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Package {
    /// From conda-forge, into a folder of its own in the user's cache.
    Conda { name: &'static str, version: &'static str },
    /// From the operating system's package manager. Installing a server with apt takes root and starts it as a
    /// service, so a Debian package that is one self-contained program is only unpacked, into the user's cache.
    System { apt: &'static str, brew: Option<&'static str>, is_self_contained: bool },
}

const KUBERNETES: &str = "1.34.3";

impl Tool {
    pub const ETCD: Self = Self::conda("etcd", "etcd", "3.4.16");
    pub const API_SERVER: Self = Self::conda("kube-apiserver", "kubernetes-server", KUBERNETES);
    pub const CONTROLLER_MANAGER: Self = Self::conda("kube-controller-manager", "kubernetes-server", KUBERNETES);
    pub const SCHEDULER: Self = Self::conda("kube-scheduler", "kubernetes-server", KUBERNETES);
    pub const KUBECTL: Self = Self::conda("kubectl", "kubernetes-client", KUBERNETES);
    pub const HELM: Self = Self::conda("helm", "kubernetes-helm", "4.2.0");
    pub const KUSTOMIZE: Self = Self::conda("kustomize", "kustomize", "5.8.1");
    pub const FLUX: Self = Self::conda("flux", "flux", "2.8.8");
    pub const SOPS: Self = Self::conda("sops", "go-sops", "3.13.1");
    pub const RCLONE: Self = Self::conda("rclone", "rclone", "1.73.3");
    pub const NPM: Self = Self::conda("npm", "nodejs", "22");
    pub const CHROMIUM: Self = Self::system("chromium", "chromium", None, false);
    pub const NATS: Self = Self::system("nats-server", "nats-server", Some("nats-server"), true);
    pub const GIT: Self = Self::system("git", "git", Some("git"), false);
    pub const GIT_LFS: Self = Self::system("git-lfs", "git-lfs", Some("git-lfs"), true);
    pub const GPG: Self = Self::system("gpg", "gnupg", Some("gnupg"), false);
    pub const GPG_AGENT: Self = Self::system("gpg-agent", "gnupg", Some("gnupg"), false);
    pub const SSHD: Self = Self::system("sshd", "openssh-server", Some("openssh"), false);
    pub const REGISTRY: Self = Self::system("docker-registry", "docker-registry", None, true);
    pub const PROMTOOL: Self = Self::system("promtool", "prometheus", Some("prometheus"), true);

    /// What `swell demo` and the benchmarks run.
    pub const FOR_DEMO: &[Self] = &[
        Self::ETCD,
        Self::API_SERVER,
        Self::CONTROLLER_MANAGER,
        Self::SCHEDULER,
        Self::KUBECTL,
        Self::HELM,
        Self::KUSTOMIZE,
        Self::NATS,
        Self::GIT,
    ];
    /// What the tests run besides. A build that is to hold the web UI needs npm too.
    pub const FOR_TESTS_ONLY: &[Self] = &[
        Self::NPM,
        Self::GIT_LFS,
        Self::GPG,
        Self::GPG_AGENT,
        Self::SSHD,
        Self::REGISTRY,
        Self::CHROMIUM,
        Self::FLUX,
        Self::SOPS,
        Self::RCLONE,
        Self::PROMTOOL,
    ];

    const fn conda(program: &'static str, name: &'static str, version: &'static str) -> Self {
        Self { program, package: Package::Conda { name, version } }
    }

    const fn system(
        program: &'static str,
        apt: &'static str,
        brew: Option<&'static str>,
        is_self_contained: bool,
    ) -> Self {
        Self { program, package: Package::System { apt, brew, is_self_contained } }
    }

    /// Looks on PATH, then among the tools installed earlier. Installs nothing.
    pub fn find(self) -> Option<PathBuf> {
        let is_program = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        search_folders().into_iter().map(|folder| folder.join(self.program)).find(is_program)
    }
}

impl Package {
    /// Where the package goes in the cache. A pinned version is in the name, so a new pin never finds an old program.
    pub(crate) fn prefix(self) -> Option<PathBuf> {
        match self {
            Self::Conda { name, version } => Some(cache_dir().join("tools").join(format!("{name}-{version}"))),
            Self::System { apt, is_self_contained, .. } => {
                is_self_contained.then(|| cache_dir().join("tools").join(apt))
            }
        }
    }
}

/// The user's cache for Swell: `$SWELL_CACHE_DIR`, `$XDG_CACHE_HOME/swell` or `~/.cache/swell`.
pub fn cache_dir() -> PathBuf {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("SWELL_CACHE_DIR").unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
        folder("XDG_CACHE_HOME").unwrap_or_else(home).join("swell")
    })
}

/// PATH for a child process that must find the tools by name.
pub fn search_path() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    env::join_paths(search_folders()).unwrap_or(path)
}

/// Written when an installation is complete, so that an interrupted one is not used.
pub(crate) const INSTALLED_MARK: &str = "installed";

fn search_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let prefixes = Tool::FOR_DEMO.iter().chain(Tool::FOR_TESTS_ONLY).filter_map(|tool| tool.package.prefix());
    let installed = prefixes.filter(|prefix| prefix.join(INSTALLED_MARK).exists());
    // Debian puts servers in /usr/sbin, which is not on an ordinary user's PATH.
    for folder in installed.map(|prefix| prefix.join("bin")).chain(["/usr/sbin".into()]) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}
