//! Runs `git` with one repository's credentials, and with none of the machine's.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use swell_api::Reason;
use swell_render::{
    Error, MAX_INPUT_BYTES, Result,
    process::{self, Limits},
};
use tempfile::TempDir;

use crate::{Access, Remote, url};

const INHERITED: [&str; 11] = [
    "PATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "GIT_EXEC_PATH",
];

/// Secrets reach these two scripts through the environment: never as arguments, never as code.
const CREDENTIAL_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$REPOSITORY_USER" "$REPOSITORY_PASSWORD"; }; f"#;
const SSH: &str = r#"ssh -F /dev/null -o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=15 -o IdentitiesOnly=yes -o IdentityAgent=none -o LogLevel=ERROR -o "StrictHostKeyChecking=$SSH_STRICT" -o "UserKnownHostsFile=\"$SSH_KNOWN_HOSTS\"" -i "$SSH_KEY""#;

/// For work on a clone that needs no server.
pub fn local(git_dir: &Path) -> Command {
    let mut command = Command::new(process::locate("git"));
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command.env("GIT_DIR", git_dir).env("HOME", git_dir).env("GIT_TERMINAL_PROMPT", "0").current_dir("/");
    command
}

/// Returns what it printed, or fails with what it complained of.
pub async fn run(command: Command, input: &[u8], time: Duration) -> Result<Vec<u8>> {
    // A message that changes with each try would rewrite every status that shows it.
    static TIMING: LazyLock<Regex> = LazyLock::new(|| Regex::new(" after [0-9]+ ms").expect("the pattern is valid"));
    let limits = Limits { time, output_bytes: MAX_INPUT_BYTES, output_advice: "keep smaller files in the repository" };
    let output = process::run("git", &mut command.into(), input, limits).await?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let refused = |message: &str| Error::transient(message).because(Reason::RepositoryRefuses);
    if output.stderr.contains("terminal prompts disabled") {
        return Err(refused("it needs credentials, or does not exist: add a repository Secret for it"));
    }
    if output.stderr.contains("Host key verification failed") {
        return Err(refused("its host key is unknown or has changed: put it in argocd-ssh-known-hosts-cm"));
    }
    let lines = output.stderr.lines().take_while(|line| !line.starts_with("Please make sure"));
    let lines = lines.map(|line| line.trim().trim_start_matches("fatal: ")).filter(|line| !line.is_empty());
    let message = TIMING.replace_all(&lines.collect::<Vec<_>>().join("; "), "").into_owned();
    let refusals = ["Authentication failed", "Permission denied", "error: 401", "error: 403"];
    Err(if refusals.iter().any(|refusal| message.contains(refusal)) {
        refused(&message)
    } else {
        Error::transient(message)
    })
}

/// A command that can reach a remote, and the files that it needs meanwhile.
pub struct Connection {
    pub command: Command,
    config: Vec<(String, String)>,
    files: Option<TempDir>,
}

/// Lets the `git` of a plugin's sidecar reach one repository. Its files go when it is dropped.
pub struct Loan {
    pub environment: Vec<(String, String)>,
    secrets: Vec<String>,
    _files: Option<TempDir>,
}

impl Loan {
    /// Masks the credentials in what the plugin has complained of.
    pub fn redact(&self, message: &str) -> String {
        self.secrets.iter().fold(message.to_owned(), |message, secret| message.replace(secret, "***"))
    }
}

impl Connection {
    /// Returns the variables and files that a connection would use, for a program in another container of this Pod.
    pub fn lend(remote: &Remote, app_token: Option<&str>) -> Result<Loan> {
        // The containers of a Pod share this folder, and it is in memory.
        let files = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
        let folder = files.path().display().to_string();
        let mut connection = Self { command: Command::new("git"), config: Vec::new(), files: Some(files) };
        if url::is_ssh(&remote.url) {
            connection.over_ssh(&remote.access)?;
            // Plugins read the key's path from this variable, so it is written out.
            let ssh = format!(
                "ssh -i {folder}/key -o IdentitiesOnly=yes -o UserKnownHostsFile={folder}/known_hosts \
                 -o StrictHostKeyChecking=$SSH_STRICT"
            );
            connection.command.env("GIT_SSH_COMMAND", ssh);
        } else {
            connection.over_http(remote, app_token)?;
        }
        connection.export_config();
        let text = |text: &OsStr| text.to_string_lossy().into_owned();
        let environment = connection.command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?))));
        let stored = ["password", "bearerToken", "sshPrivateKey", "tlsClientCertKey"].map(|key| remote.access.get(key));
        let headers = connection.config.iter().filter_map(|(_, value)| value.strip_prefix("Authorization: "));
        let secrets = headers.chain(stored).chain(app_token).flat_map(str::lines).filter(|line| !line.is_empty());
        let (environment, secrets) = (environment.collect(), secrets.map(String::from).collect());
        Ok(Loan { environment, secrets, _files: connection.files })
    }

    /// `app_token` is a GitHub App's, and stands for the password.
    pub fn new(git_dir: &Path, remote: &Remote, app_token: Option<&str>) -> Result<Self> {
        let mut connection = Self { command: local(git_dir), config: Vec::new(), files: None };
        // Only the administrator's mirror setting can name a local folder.
        let protocols = if remote.url == remote.named { "http:https:ssh:git" } else { "http:https:ssh:git:file" };
        connection.command.env("GIT_ALLOW_PROTOCOL", protocols);
        connection.set("remote.origin.url", &url::for_git(&remote.url));
        if url::is_ssh(&remote.url) {
            connection.over_ssh(&remote.access)?;
        } else {
            connection.over_http(remote, app_token)?;
        }
        Ok(connection)
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.config.push((key.to_owned(), value.to_owned()));
    }

    pub async fn run(mut self, time: Duration, input: &[u8]) -> Result<Vec<u8>> {
        self.export_config();
        run(self.command, input, time).await
    }

    fn export_config(&mut self) {
        self.command.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (index, (key, value)) in self.config.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
    }

    fn over_ssh(&mut self, access: &Access) -> Result<()> {
        if !access.get("proxy").is_empty() {
            return Err(Error::input("a proxy is supported only for HTTP and HTTPS"));
        }
        if access.get("sshPrivateKey").is_empty() {
            return Err(
                Error::input("it needs a repository Secret with an sshPrivateKey").because(Reason::RepositoryRefuses)
            );
        }
        let is_insecure = access.is_set("insecure") || access.is_set("insecureIgnoreHostKey");
        let key = self.file("key", access.get("sshPrivateKey"))?;
        let known_hosts = self.file("known_hosts", if is_insecure { "" } else { &access.known_hosts })?;
        self.command.env("GIT_SSH_COMMAND", SSH).env("GIT_SSH_VARIANT", "ssh").env("SSH_KEY", key);
        self.command.env("SSH_KNOWN_HOSTS", known_hosts).env("SSH_STRICT", if is_insecure { "no" } else { "yes" });
        Ok(())
    }

    fn over_http(&mut self, remote: &Remote, app_token: Option<&str>) -> Result<()> {
        let access = &remote.access;
        let origin = url::origin(&remote.url);
        self.set("http.lowSpeedLimit", "1");
        self.set("http.lowSpeedTime", "60");

        let password = app_token.unwrap_or(access.get("password"));
        let user = Some(access.get("username"))
            .filter(|user| !user.is_empty() && app_token.is_none())
            .unwrap_or("x-access-token");
        let header = match access.get("bearerToken") {
            "" if access.is_set("forceHttpBasicAuth") => {
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
            }
            "" => None,
            token => Some(format!("Bearer {token}")),
        };
        self.set("credential.helper", "");
        if let Some(header) = header {
            self.set(&format!("http.{origin}.extraHeader"), &format!("Authorization: {header}"));
            // Git would send the header on to the server that it is redirected to.
            self.set("http.followRedirects", "false");
        } else if !password.is_empty() || !access.get("username").is_empty() {
            self.set(&format!("credential.{origin}.helper"), CREDENTIAL_HELPER);
            self.command.env("REPOSITORY_USER", user).env("REPOSITORY_PASSWORD", password);
        }

        let files = [
            ("GIT_SSL_CAINFO", access.authority.as_str()),
            ("GIT_SSL_CERT", access.get("tlsClientCertData")),
            ("GIT_SSL_KEY", access.get("tlsClientCertKey")),
        ];
        for (variable, content) in files.into_iter().filter(|(_, content)| !content.is_empty()) {
            let path = self.file(variable, content)?;
            self.command.env(variable, path);
        }
        if access.is_set("insecure") {
            self.command.env("GIT_SSL_NO_VERIFY", "true");
        }
        if !access.get("proxy").is_empty() {
            self.command.envs(
                ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, access.get("proxy"))),
            );
            self.command.envs(["no_proxy", "NO_PROXY"].map(|name| (name, access.get("noProxy"))));
        }
        Ok(())
    }

    /// OpenSSH refuses a key that has Windows line ends, or none at its end.
    fn file(&mut self, name: &str, content: &str) -> io::Result<PathBuf> {
        let folder = self.files.take().map_or_else(tempfile::tempdir, Ok)?;
        let path = self.files.insert(folder).path().join(name);
        let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        writeln!(file, "{}", content.replace("\r\n", "\n"))?;
        Ok(path)
    }
}
