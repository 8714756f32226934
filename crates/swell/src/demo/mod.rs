//! `swell demo`: the test bed, a sample repository and `swell up`, with a running commentary.

macro_rules! sample {
    ($path:literal) => {
        ($path, include_str!(concat!("../../../../examples/demo/", $path)))
    };
}

mod commentary;
mod fleet;
mod flux;
mod profiles;

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;
use swell_testbed::{
    Cluster, ClusterOptions, GitRequest, GitServer, Installation, InstallationOptions, Layout, Repository, Scratch,
    ServerOptions, Tool,
};

use crate::signals::StopSignals;
use commentary::Commentary;

const APPLICATION: (&str, &str) = sample!("application.yaml");
const FILES: [(&str, &str); 5] = [
    sample!("shop/kustomization.yaml"),
    sample!("shop/settings.yaml"),
    sample!("shop/database.yaml"),
    sample!("shop/api.yaml"),
    sample!("shop/web.yaml"),
];

/// Long enough to watch a wave wait for the one before.
const POD_START: Duration = Duration::from_secs(2);

/// In stopping order.
struct Demo {
    swell: Installation,
    cluster: Cluster,
    repository: Repository,
    git: GitServer,
    home: Scratch,
    password: String,
}

/// The test bed's calls block, which is harmless here: this future has the main thread to itself.
pub async fn run() -> Result<()> {
    // Until the signals are taken over, Ctrl-C ends this process at once, and its children end with it.
    let demo = Demo::start()?;
    let mut signals = StopSignals::listen()?;
    tokio::select! {
        result = demo.follow() => result?,
        () = signals.next() => {}
    }
    // A pipe's reader has had the same Ctrl-C.
    let _ = say("\nStopping, and removing the cluster and the repository.");
    demo.swell.stop(Installation::ALL)
}

fn say(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

impl Demo {
    fn start() -> Result<Self> {
        swell_tools::ensure(Tool::FOR_DEMO)?;
        say("Starting a real Kubernetes control plane on loopback.")?;
        say("Pods are simulated: no container runs, and each Pod reports ready after two seconds.")?;
        let cluster = Cluster::start(ClusterOptions { scheduler: true, pod_start: POD_START, ..Default::default() })?;

        say("Starting a Git server with a sample repository, and Swell.")?;
        let git = GitServer::start(ServerOptions::default())?;
        let repository = git.create("shop")?;
        repository.commit(FILES)?;
        let swell = Installation::start(&cluster, InstallationOptions::new(std::env::current_exe()?, Layout::Up))?;

        let home = Scratch::new("demo")?;
        // The committer is set so that the printed commands work before Git has been told who its user is.
        let mut clone = swell_testbed::git();
        clone.args(["clone", "--config=user.name=Swell demo", "--config=user.email=demo@localhost", repository.url()]);
        swell_tools::output(clone.current_dir(home.path()))?;
        let kubectl = Tool::KUBECTL.ensure()?;
        let (kubeconfig, tools) =
            (quoted(&cluster.admin_kubeconfig("you")?), quoted(kubectl.parent().unwrap_or(&kubectl)));
        let (url, password) = (swell.url()?, swell.admin_password(&cluster)?);
        let (token, own) = (swell.admin_token(&cluster)?, std::env::current_exe()?);
        let own = quoted(own.parent().unwrap_or(&own));
        home.write(
            "env",
            format!("export KUBECONFIG={kubeconfig} PATH={own}:{tools}:\"$PATH\" ARGOCD_SERVER={url} ARGOCD_AUTH_TOKEN={token}\n"),
        )?;

        let mut application = swell_manifest::yaml::read_one(APPLICATION.1.as_bytes())?;
        application["spec"]["source"]["repoURL"] = repository.url().into();
        cluster.api.create("", &application).with_context(|| format!("cannot create {}", APPLICATION.0))?;
        Ok(Self { swell, cluster, repository, git, home, password })
    }

    /// Returns only on failure.
    async fn follow(&self) -> Result<()> {
        let (mut commentary, mut pushes, mut staged) = (Commentary::default(), 0, None);
        let started = Instant::now();
        loop {
            self.swell.check_alive()?;
            if self.repository.count(GitRequest::Push) > pushes {
                pushes = self.repository.count(GitRequest::Push);
                self.call_webhook()?;
            }
            let application = self.cluster.api.get("Application", "argocd", "shop")?.unwrap_or_default();
            for line in commentary.news(&application, started.elapsed()) {
                say(&line)?;
            }
            if commentary.is_settled() && staged.is_none() {
                say("\nAdding a fleet of Applications, many of them broken on purpose.")?;
                say("Swell also runs some of Flux's objects. The profiles and their five clusters are only staged.")?;
                staged = Some(fleet::start(self.cluster.api.clone(), self.git.create("fleet")?));
            }
            if let Some(Ok(outcome)) = staged.as_ref().map(std::sync::mpsc::Receiver::try_recv) {
                outcome.context("cannot set up the fleet")?;
                say(&self.invitation()?)?;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Does what a Git host does after a push.
    fn call_webhook(&self) -> Result<()> {
        let push = json!({ "ref": "refs/heads/main", "repository": { "clone_url": self.repository.url() } });
        let url = format!("{}/api/webhook", self.swell.url()?);
        let reply = swell_testbed::post(&url, &[("X-GitHub-Event", "push")], push.to_string())?;
        if reply.status != 200 {
            say(&format!("The webhook answered {}: {}", reply.status, reply.body.trim()))?;
        }
        Ok(())
    }

    fn invitation(&self) -> Result<String> {
        let (env, clone) = (quoted(&self.home.join("env")), quoted(&self.home.join("shop")));
        let log = self.swell.daemons("up")?[0].log_path().display();
        let (url, password) = (self.swell.url()?, &self.password);
        Ok(format!(
            "
The web UI is at {url} (user admin, password {password}).

Your turn. In another terminal, look around:

    . {env}
    kubectl get applications -n argocd
    kubectl get pods -n shop
    swell why
    swell why analytics
    swell flux get ks routes
    swell profiles

Then push a commit, and watch it arrive here:

    cd {clone}
    sed -i.old s/web:1.0/web:2.0/ shop/web.yaml
    git commit -am 'Release web 2.0' && git push

Or delete a Deployment with kubectl, and see it come back.
Swell's log is {log}. Ctrl-C stops everything."
        ))
    }
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
