//! OpenSSH's server, letting one key run Git's commands as the current user, and nothing else.

use crate::{Daemon, Port, Repository, Scratch};
use anyhow::{Context, Result};
use std::process::Command;
use swell_tools::{Tool, output};

/// Serves Git repositories over SSH.
pub struct SshServer {
    pub daemon: Daemon,
    /// The private key that is let in.
    pub client_key: String,
    /// The server's line for a `known_hosts` file.
    pub known_hosts: String,
    user: String,
    port: Port,
    _folder: Scratch,
}

impl SshServer {
    pub fn start() -> Result<Self> {
        let (sshd, port, folder) = (Tool::SSHD.ensure()?, Port::reserve()?, Scratch::new("sshd")?);
        let new_key = |name: &str| {
            output(
                Command::new("ssh-keygen")
                    .args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"])
                    .arg(folder.join(name)),
            )?;
            let read = |name: &str| std::fs::read_to_string(folder.join(name));
            anyhow::Ok((read(name)?, read(&format!("{name}.pub"))?))
        };
        let ((_, host_public), (client_key, _)) = (new_key("host")?, new_key("client")?);
        let user = output(Command::new("id").arg("-un"))?;
        if user == "root" && cfg!(target_os = "linux") {
            std::fs::create_dir_all("/run/sshd").context("sshd needs /run/sshd when root runs it")?;
        }

        let (address, path, git) = (port.address(), folder.path().display(), Tool::GIT.ensure()?);
        let config = [
            &format!("ListenAddress {address}"),
            &format!("HostKey {path}/host"),
            &format!("AuthorizedKeysFile {path}/client.pub"),
            &format!(r#"ForceCommand {} shell -c "$SSH_ORIGINAL_COMMAND""#, git.display()),
            "AuthenticationMethods publickey",
            "DisableForwarding yes",
            "AcceptEnv GIT_PROTOCOL",
            "PidFile none",
            // It would refuse keys below /tmp, which anyone may write to.
            "StrictModes no",
        ];
        let mut command = Command::new(sshd);
        command.args(["-D", "-e", "-f"]).arg(folder.write("sshd_config", config.join("\n"))?);
        let daemon = Daemon::new("sshd", folder.path(), command)?;
        daemon.start()?;
        daemon.wait_until(|| port.is_listening())?;
        let known_hosts = format!("[{}]:{} {}\n", address.ip(), address.port(), host_public.trim());
        Ok(Self { daemon, client_key, known_hosts, user, port, _folder: folder })
    }

    /// Any repository of any [`GitServer`](crate::GitServer) can be reached this way too.
    pub fn url(&self, repository: &Repository) -> String {
        format!("ssh://{}@{}{}", self.user, self.port.address(), repository.path().display())
    }
}
