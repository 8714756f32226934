//! A real Kubernetes control plane as plain processes on loopback.

use crate::{Api, AuditLog, Authority, Daemon, Identity, Kubelet, Port, Scratch, Signal, audit};
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use swell_tools::Tool;

/// Chooses the parts that a [`Cluster`] runs.
#[derive(Clone, Copy, Debug)]
pub struct ClusterOptions {
    /// Without the controller manager, Deployments get no Pods and namespaces are never emptied.
    pub controllers: bool,
    /// Without the scheduler, the kubelet takes every Pod, whatever it asks of its node.
    pub scheduler: bool,
    /// How long a Pod takes to become ready or finish.
    pub pod_start: Duration,
    /// The audit log also holds each ConfigMap, Deployment, Job and Application as a write left it.
    pub audit_objects: bool,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { controllers: true, scheduler: false, pod_start: Duration::ZERO, audit_objects: false }
    }
}

/// Runs etcd, an API server and their controllers until it is dropped.
pub struct Cluster {
    /// A client for [`Cluster::TEST_USER`], who may do anything.
    pub api: Api,
    pub audit: AuditLog,
    pub kubelet: Kubelet,
    controllers: Vec<Daemon>,
    api_server: Daemon,
    etcd: Daemon,
    access: Access,
    _ports: [Port; 3],
}

/// What is needed to let someone in.
struct Access {
    url: String,
    authority: Authority,
    folder: Scratch,
}

/// Bypasses RBAC and the server's fair queues.
const MASTERS: &str = "system:masters";
/// Bound to `cluster-admin`, and queued like any real client.
const ADMINS: &str = "testbed:admins";
const CONTROLLER_USER: &str = "system:kube-controller-manager";
const SCHEDULER_USER: &str = "system:kube-scheduler";

impl Cluster {
    pub const TEST_USER: &str = "test";
    pub const KUBELET_USER: &str = "kubelet";

    pub fn start(options: ClusterOptions) -> Result<Self> {
        swell_tools::ensure(&[Tool::ETCD, Tool::API_SERVER, Tool::CONTROLLER_MANAGER, Tool::SCHEDULER])?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api_port, etcd_port, peer_port] = &ports;
        let url = format!("https://{}", api_port.address());
        let access = Access { url, authority: Authority::new()?, folder: Scratch::new("cluster")? };

        let etcd = etcd(&access.folder, etcd_port, peer_port)?;
        etcd.start()?;
        etcd.wait_until(|| crate::get(&format!("http://{}/version", etcd_port.address())).is_ok())?;
        let api_server = api_server(&access, api_port, etcd_port, options)?;
        let api = access.api(Self::TEST_USER, MASTERS)?;
        start_api_server(&api_server, &api)?;
        let admins = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": { "name": ADMINS },
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "kind": "Group", "name": ADMINS }],
        });
        api.create("", &admins)?;

        let mut controllers = Vec::new();
        if options.controllers {
            // The simulated node sends no heartbeats, so nothing may judge it by them.
            let flags = [
                "--controllers=*,-node-lifecycle-controller",
                "--root-ca-file=ca.crt",
                "--service-account-private-key-file=tokens.key",
            ];
            controllers.push(controller(&access, Tool::CONTROLLER_MANAGER, CONTROLLER_USER, &flags)?);
        }
        if options.scheduler {
            controllers.push(controller(&access, Tool::SCHEDULER, SCHEDULER_USER, &[])?);
        }
        // Nothing waits for them: they catch up with whatever is made meanwhile.
        controllers.iter().try_for_each(Daemon::start)?;

        let kubelet = Kubelet::start(access.api(Self::KUBELET_USER, MASTERS)?, options.scheduler, options.pod_start)?;
        let audit = AuditLog::open(&access.folder.join("audit.log"), api.clone())?;
        Ok(Self { api, audit, kubelet, controllers, api_server, etcd, access, _ports: ports })
    }

    pub fn url(&self) -> &str {
        &self.access.url
    }

    /// The API server, etcd and the controllers.
    pub fn servers(&self) -> Vec<&Daemon> {
        [&self.api_server, &self.etcd].into_iter().chain(&self.controllers).collect()
    }

    /// Holds the logs of the control plane.
    pub fn folder(&self) -> &Path {
        self.access.folder.path()
    }

    /// Signs the server's certificate. Any client certificate that it signs is accepted.
    pub fn authority(&self) -> &Authority {
        &self.access.authority
    }

    /// A client certificate for a cluster administrator, who appears in the audit log as `user`.
    pub fn admin_identity(&self, user: &str) -> Result<Identity> {
        self.access.authority.client(user, ADMINS)
    }

    /// The path of a kubeconfig for such an administrator.
    pub fn admin_kubeconfig(&self, user: &str) -> Result<PathBuf> {
        self.access.kubeconfig(user, ADMINS)
    }

    /// A client for such an administrator.
    pub fn admin_api(&self, user: &str) -> Result<Api> {
        self.access.api(user, ADMINS)
    }

    /// The path of a kubeconfig for a user who may do only what RBAC objects grant.
    pub fn plain_kubeconfig(&self, user: &str) -> Result<PathBuf> {
        self.access.kubeconfig(user, "testbed:users")
    }

    /// Kills the API server and the controllers. The objects stay in etcd.
    pub fn down(&self) {
        self.controllers.iter().for_each(Daemon::kill);
        self.api_server.kill();
    }

    /// Copies etcd's files, as they would be after a crash at this moment.
    pub fn snapshot(&self) -> Result<()> {
        self.etcd.signal(Signal::Pause)?;
        let copied = self.copy_folder("etcd", "snapshot");
        self.etcd.signal(Signal::Resume).and(copied)
    }

    /// Takes every object, and etcd's revision, back to the last [`Self::snapshot`].
    pub fn restore(&self) -> Result<()> {
        self.down();
        self.etcd.kill();
        self.copy_folder("snapshot", "etcd")?;
        self.etcd.start()?;
        self.up()
    }

    fn copy_folder(&self, from: &str, to: &str) -> Result<()> {
        let _ = std::fs::remove_dir_all(self.access.folder.join(to));
        swell_tools::output(Command::new("cp").current_dir(self.folder()).args(["-R", from, to])).map(drop)
    }

    /// Brings them back at the same address.
    pub fn up(&self) -> Result<()> {
        start_api_server(&self.api_server, &self.api)?;
        self.controllers.iter().try_for_each(Daemon::start)
    }
}

impl Access {
    fn api(&self, user: &str, group: &str) -> Result<Api> {
        Api::new(&self.url, &self.authority.pem(), &self.authority.client(user, group)?)
    }

    fn kubeconfig(&self, user: &str, group: &str) -> Result<PathBuf> {
        let identity = self.authority.client(user, group)?;
        let encode = |pem: &str| BASE64_STANDARD.encode(pem);
        let cluster = json!({ "server": self.url, "certificate-authority-data": encode(&self.authority.pem()) });
        let login = json!({
            "client-certificate-data": encode(&identity.certificate),
            "client-key-data": encode(&identity.key),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{ "name": "testbed", "context": { "cluster": "testbed", "user": user } }],
            "clusters": [{ "name": "testbed", "cluster": cluster }],
            "users": [{ "name": user, "user": login }],
        });
        // Another thread's program may be reading this user's file, and must not find it empty.
        let draft = self.folder.write(format!("{:?}.draft", std::thread::current().id()), format!("{config:#}"))?;
        let path = draft.with_file_name(format!("{}.kubeconfig", user.replace(':', "-")));
        std::fs::rename(draft, &path)?;
        Ok(path)
    }
}

fn command_in(folder: &Scratch, tool: Tool) -> Result<Command> {
    let mut command = Command::new(tool.ensure()?);
    command.current_dir(folder.path());
    Ok(command)
}

fn etcd(folder: &Scratch, clients: &Port, peers: &Port) -> Result<Daemon> {
    let (clients, peers) = (format!("http://{}", clients.address()), format!("http://{}", peers.address()));
    let mut command = command_in(folder, Tool::ETCD)?;
    command
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"])
        .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
        .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
        .arg(format!("--initial-cluster=default={peers}"));
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    Daemon::new("etcd", folder.path(), command)
}

fn api_server(access: &Access, port: &Port, etcd: &Port, options: ClusterOptions) -> Result<Daemon> {
    let (folder, identity) = (&access.folder, access.authority.server()?);
    let token_key = crate::pki::new_key()?;
    folder.write("ca.crt", access.authority.pem())?;
    folder.write("server.crt", identity.certificate)?;
    folder.write("server.key", identity.key)?;
    folder.write("tokens.key", token_key.serialize_pem())?;
    folder.write("tokens.pub", token_key.public_key_pem())?;
    let quiet_users = [Cluster::TEST_USER, Cluster::KUBELET_USER, CONTROLLER_USER, SCHEDULER_USER];
    folder.write("audit-policy.json", audit::policy(&quiet_users, options.audit_objects).to_string())?;

    let mut command = command_in(folder, Tool::API_SERVER)?;
    command.arg(format!("--secure-port={}", port.number()));
    command.arg(format!("--etcd-servers=http://{}", etcd.address()));
    command.args([
        // Even Services' addresses are on loopback, so nothing can reach beyond this machine.
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--service-cluster-ip-range=127.96.0.0/16",
        "--endpoint-reconciler-type=none",
        "--client-ca-file=ca.crt",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-signing-key-file=tokens.key",
        "--service-account-key-file=tokens.pub",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        // The first makes a Pod race its namespace's account; the second waits for node heartbeats.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        "--audit-policy-file=audit-policy.json",
        "--audit-log-path=audit.log",
        "--audit-log-mode=blocking",
        // In megabytes: the log is never rotated under its reader.
        "--audit-log-maxsize=100000",
    ]);
    Daemon::new("kube-apiserver", folder.path(), command)
}

fn start_api_server(server: &Daemon, api: &Api) -> Result<()> {
    let is_ready =
        || ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| api.request("GET", path, None).is_ok());
    server.start()?;
    server.wait_until(is_ready)
}

fn controller(access: &Access, tool: Tool, user: &str, flags: &[&str]) -> Result<Daemon> {
    let mut command = command_in(&access.folder, tool)?;
    command.arg("--kubeconfig").arg(access.kubeconfig(user, MASTERS)?).args(flags);
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"]);
    Daemon::new(tool.program, access.folder.path(), command)
}
