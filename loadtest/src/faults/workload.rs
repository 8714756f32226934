//! What is deployed meanwhile. Every commit is a numbered release, which each object that it changes carries.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{Api, GitServer, Proxy, Repository, ServerOptions};

use super::stage::{SWELL_USER, Stage};
use crate::{
    bench::{HUB_NAMESPACE, application, describe, is_converged},
    workload::{deployment, object},
};

/// Each Application's cluster and name, which is its namespace too.
pub const APPLICATIONS: [(&str, &str); 3] = [("in-cluster", OWN), ("east", "shop"), ("west", "blog")];
/// Stands for Swell's own installation.
pub const OWN: &str = "swell";
/// A PreSync Job.
pub const HOOK: &str = "migrate";
/// The Deployments of the two waves.
pub const FIRST: &str = "first";
pub const SECOND: &str = "second";
/// A ConfigMap that no commit changes.
pub const STEADY: &str = "steady";
/// A ConfigMap that only the first commit holds, and that Argo CD would never prune.
pub const KEPT: &str = "kept";
/// An Application, and its namespace, that Argo CD would leave alone.
pub const PAUSED: &str = "broken-paused";
/// An Application, and its one ConfigMap, that is created and deleted over and over.
pub const PASSING: &str = "passing";
/// Starts the names of the Applications that can never converge.
pub const BROKEN: &str = "broken-";
/// An Application whose first wave never becomes healthy, so that its operations end only when they are terminated.
const STUCK: &str = "broken-object";
/// A namespace that a tenant's manifests name and its project does not.
pub const FORBIDDEN: &str = "forbidden";
pub const RELEASE: &str = "faults.swell.cd/release";
/// The write of [`SECOND`] is at least this large, and no other is, so that a proxy can pick it out.
pub const LARGE_WRITE: usize = 6000;

const TRACKING: &str = "argocd.argoproj.io/tracking-id";
const WAVE: &str = "argocd.argoproj.io/sync-wave";
const DECOYS: [&str; 3] = ["decoy-untracked", "decoy-anothers", "decoy-copy"];

/// A ConfigMap of the second wave, which the next release prunes.
pub fn release_object(release: u64) -> String {
    format!("release-{release}")
}

/// Commits releases while the faults go on.
pub struct Workload<'a> {
    stage: &'a Stage,
    pub repository: Repository,
    /// To the two pushed clusters.
    pub links: [Proxy; 2],
    pub history: Mutex<History>,
    /// While it is set, the first wave of [`OWN`] does not become healthy.
    pub holds_own: Mutex<bool>,
    hanging: Repository,
    unreachable: Proxy,
    _git: GitServer,
}

/// Records the releases that have been committed.
#[derive(Default)]
pub struct History {
    pub release: u64,
    pub revision: String,
    pub broken: BTreeSet<u64>,
    /// The release of each commit.
    pub releases: HashMap<String, u64>,
}

impl<'a> Workload<'a> {
    pub fn start(stage: &'a Stage) -> Result<Self> {
        let (git, link) = (GitServer::start(ServerOptions::default())?, || Proxy::start(stage.target.url()));
        let workload = Self {
            stage,
            repository: git.create("fleet")?,
            links: [link()?, link()?],
            history: Mutex::default(),
            holds_own: Mutex::default(),
            hanging: git.create("hanging")?,
            unreachable: link()?,
            _git: git,
        };
        workload.hanging.hang();
        workload.unreachable.cut();
        workload.commit(false)?;
        workload.prepare_clusters()?;
        for object in workload.hub_objects()? {
            stage.hub.api.apply("loadtest", HUB_NAMESPACE, &object)?;
        }
        Ok(workload)
    }

    fn api(&self, cluster: &str) -> &Api {
        if cluster == "in-cluster" { &self.stage.hub.api } else { &self.stage.target.api }
    }

    fn prepare_clusters(&self) -> Result<()> {
        let on_hub = [PASSING, FORBIDDEN, PAUSED, STUCK, "broken-tenant"].map(|name| ("in-cluster", name));
        for (cluster, name) in APPLICATIONS.into_iter().chain(on_hub) {
            let api = self.api(cluster);
            api.create("", &object("v1", "Namespace", name, json!({})))?;
            let [untracked, mut anothers, mut copy] = DECOYS.map(config_map);
            anothers.set_annotation(TRACKING, format!("another:/ConfigMap:{name}/{}", anothers.name()));
            copy.set_annotation(TRACKING, format!("{name}:/ConfigMap:{name}/release-0"));
            [untracked, anothers, copy].iter().try_for_each(|decoy| api.create(name, decoy).map(drop))?;
        }
        Ok(())
    }

    fn hub_objects(&self) -> Result<Vec<Value>> {
        let settings = json!({ "data": { "timeout.reconciliation": "5s" } });
        let mut objects = vec![object("v1", "ConfigMap", "argocd-cm", settings)];
        objects[0].set_label("app.kubernetes.io/part-of", "argocd");
        for (name, proxy) in [("east", &self.links[0]), ("west", &self.links[1]), ("unreachable", &self.unreachable)] {
            objects.push(self.cluster_secret(name, proxy)?);
        }

        let mut template = self.application("{{.path.basename}}", "{{.path.path}}", "{{index .path.segments 1}}");
        template["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io/background"]);
        let git =
            json!({ "repoURL": self.repository.url(), "revision": "HEAD", "directories": [{ "path": "fleet/*/*" }] });
        let template = json!({ "metadata": template["metadata"], "spec": template["spec"] });
        let spec = json!({ "goTemplate": true, "generators": [{ "git": git }], "template": template });
        objects.push(object("argoproj.io/v1alpha1", "ApplicationSet", "fleet", json!({ "spec": spec })));

        let spec = json!({ "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "broken-tenant" }] });
        objects.push(object("argoproj.io/v1alpha1", "AppProject", "tenant", json!({ "spec": spec })));
        let mut tenant = self.application("broken-tenant", "tenant", "in-cluster");
        tenant["spec"]["project"] = "tenant".into();
        let mut repository = self.application("broken-repository", ".", "east");
        repository["spec"]["source"]["repoURL"] = self.hanging.url().into();
        let mut paused = self.application(PAUSED, PASSING, "in-cluster");
        paused.set_annotation("argocd.argoproj.io/skip-reconcile", "true");
        objects.extend([
            paused,
            tenant,
            repository,
            self.application("broken-cluster", PASSING, "unreachable"),
            self.application("broken-chart", "chart", "west"),
            self.application(STUCK, "stuck", "in-cluster"),
        ]);
        Ok(objects)
    }

    fn application(&self, name: &str, path: &str, cluster: &str) -> Value {
        let mut application = application(name, &self.repository, path);
        application["spec"]["destination"] = json!({ "name": cluster, "namespace": name });
        // These clusters have no garbage collector, which a deletion in the foreground needs.
        application["spec"]["syncPolicy"]["syncOptions"] =
            json!(["PruneLast=true", "PrunePropagationPolicy=background"]);
        application
    }

    fn cluster_secret(&self, name: &str, proxy: &Proxy) -> Result<Value> {
        let identity = self.stage.target.admin_identity(SWELL_USER)?;
        let [authority, certificate, key] = [self.stage.target.authority().pem(), identity.certificate, identity.key]
            .map(|pem| BASE64_STANDARD.encode(pem));
        let config = json!({ "tlsClientConfig": { "caData": authority, "certData": certificate, "keyData": key } });
        let data =
            json!({ "name": name, "server": format!("https://{}", proxy.address()), "config": config.to_string() });
        let mut secret = object("v1", "Secret", name, json!({ "stringData": data }));
        secret.set_label("argocd.argoproj.io/secret-type", "cluster");
        Ok(secret)
    }

    /// Commits the next release. In a broken one, the file that holds the second wave does not parse.
    pub fn commit(&self, is_broken: bool) -> Result<u64> {
        let mut history = self.history.lock();
        let release = history.release + 1;
        let [early, late] = manifests(release).map(|objects| documents(&objects));
        let late = if is_broken { "apiVersion: v1\nkind: ConfigMap\nmetadata: {".into() } else { late };
        let mut files = neighbours();
        for (cluster, name) in APPLICATIONS {
            files.push((format!("fleet/{cluster}/{name}/early.yaml"), early.clone()));
            files.push((format!("fleet/{cluster}/{name}/late.yaml"), late.clone()));
        }
        history.broken.extend(is_broken.then_some(release));
        history.revision = self.repository.commit(files)?;
        history.release = release;
        let revision = history.revision.clone();
        history.releases.insert(revision, release);

        // As a Git host does, this neither waits for the gateway nor tries again.
        let push = json!({ "ref": "refs/heads/main", "repository": { "clone_url": self.repository.url() } });
        let url = format!("http://{}/api/webhook", self.stage.process("gateway")?.http.address());
        std::thread::spawn(move || swell_testbed::post(&url, &[("X-GitHub-Event", "push")], push.to_string()));
        Ok(release)
    }

    /// Creates [`PASSING`] if it is gone, and deletes it once it has deployed.
    pub fn turn_passing(&self) -> Result<()> {
        let api = &self.stage.hub.api;
        let path = format!("/apis/argoproj.io/v1alpha1/namespaces/{HUB_NAMESPACE}/applications");
        // Not by `get`, to which a kind that a starting server does not serve yet looks like a missing object.
        let all = api.request("GET", &path, None)?;
        match all.list_at("/items").iter().find(|application| application.name() == PASSING) {
            None => {
                let mut application = self.application(PASSING, PASSING, "in-cluster");
                application["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io/background"]);
                api.create(HUB_NAMESPACE, &application)?;
            }
            Some(application) if application["status"]["sync"]["status"] == "Synced" && !application.is_deleting() => {
                api.delete("Application", HUB_NAMESPACE, PASSING)?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Asks for a sync of [`STUCK`] as Kargo does.
    pub fn promote_stuck(&self) -> Result<()> {
        let initiator = json!({ "username": "kargo-controller", "automated": true });
        let operation = json!({ "initiatedBy": initiator, "sync": {}, "retry": { "limit": -1 } });
        let mut patch = json!({ "operation": operation, "status": { "operationState": null } });
        patch.set_annotation("argocd.argoproj.io/refresh", "hard");
        self.stage.hub.api.patch("Application", HUB_NAMESPACE, STUCK, &patch).map(drop)
    }

    /// Terminates the operation of [`STUCK`], and waits for its end. The next commit starts another.
    pub fn terminate_stuck(&self) -> Result<()> {
        let (api, patch) = (&self.stage.hub.api, json!({ "status": { "operationState": { "phase": "Terminating" } } }));
        api.patch("Application", HUB_NAMESPACE, STUCK, &patch)?;
        swell_testbed::wait_for("a terminated operation to end", || {
            let application = api.get("Application", HUB_NAMESPACE, STUCK)?.unwrap_or_default();
            Ok((application["status"]["operationState"]["phase"] != "Terminating").then_some(()))
        })
    }

    /// Is the Deployment and Job controller: whatever has been new for one turn becomes healthy.
    pub fn operate(&self, api: &Api, mut goes_on: impl FnMut() -> bool) {
        let mut seen = HashSet::new();
        while goes_on() {
            std::thread::sleep(Duration::from_millis(400));
            let before = std::mem::take(&mut seen);
            for (group, resource) in [("apps", "deployments"), ("batch", "jobs")] {
                // The server may be down. The next turn makes up for whatever fails.
                let list = api
                    .request("GET", &format!("/apis/{group}/v1/{resource}?resourceVersion=0"), None)
                    .unwrap_or_default();
                for object in list.list_at("/items") {
                    let (namespace, name) = (object.namespace(), object.name());
                    let is_held = (namespace, name) == (OWN, FIRST) && *self.holds_own.lock();
                    let (Some(release), Some(status)) = (object.annotation(RELEASE), healthy(object)) else { continue };
                    seen.insert(object.resource_version().to_owned());
                    if before.contains(object.resource_version()) && !is_held {
                        // The release is in the URL, which is logged even if the server dies before it answers.
                        let path = format!("/apis/{group}/v1/namespaces/{namespace}/{resource}/{name}/status");
                        let path = format!("{path}?fieldManager=healthy-{release}");
                        let patch =
                            json!({ "metadata": { "resourceVersion": object.resource_version() }, "status": status });
                        let _ = api.request("PATCH", &path, Some(("application/merge-patch+json", &patch)));
                    }
                }
            }
        }
    }

    /// Fails, saying why, unless the last commit is deployed and Swell says so too.
    pub fn check_converged(&self) -> Result<()> {
        let History { release, revision, .. } = &*self.history.lock();
        let applications = self.stage.hub.api.list("Application", HUB_NAMESPACE)?;
        let named = |name: &str| applications.iter().find(|application| application.name() == name);
        for (cluster, name) in APPLICATIONS {
            let application = named(name).unwrap_or(&Value::Null);
            let at = application.str_at("/status/sync/revision");
            ensure!(
                is_converged(application, revision),
                "{name} is at {at:.7}, not {revision:.7}. {}",
                describe(application)
            );
            for deployment in [FIRST, SECOND] {
                let live = self.api(cluster).get("Deployment", name, deployment)?.unwrap_or_default();
                let is_current = live.annotation(RELEASE) == Some(&release.to_string()) && healthy(&live).is_none();
                ensure!(is_current, "{name}/{deployment} is not healthy at release {release}");
            }
            let live = self.api(cluster).list("ConfigMap", name)?;
            let (live, newest) = (live.iter().map(Object::name).collect::<BTreeSet<_>>(), release_object(*release));
            ensure!(live == DECOYS.into_iter().chain([STEADY, KEPT, &newest]).collect(), "{name} holds {live:?}");
        }
        let is_deployed = self.stage.hub.api.get("ConfigMap", PASSING, PASSING)?.is_some();
        match named(PASSING) {
            Some(passing) => {
                let is_settled = is_deployed && is_converged(passing, revision) && !passing.is_deleting();
                ensure!(is_settled, "{}", describe(passing));
            }
            None => ensure!(!is_deployed, "the cascade of {PASSING} left its object"),
        }
        // Or the neighbours would prove nothing.
        for (name, words) in [("broken-tenant", "not permitted"), (STUCK, "waiting for healthy")] {
            let state = describe(named(name).unwrap_or(&Value::Null));
            ensure!(state.contains(words), "{name} does not say {words:?}. {state}");
        }
        Ok(())
    }
}

impl Drop for Workload<'_> {
    fn drop(&mut self) {
        self.hanging.resume();
    }
}

fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({ "data": { "name": name } }))
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// The two files of a release.
fn manifests(release: u64) -> [Vec<Value>; 2] {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": "migrate" }] });
    let mut hook = object("batch/v1", "Job", HOOK, json!({ "spec": { "template": { "spec": pod } } }));
    hook.set_annotation("argocd.argoproj.io/hook", "PreSync");
    let (mut first, mut second, mut added) =
        (deployment(FIRST), deployment(SECOND), config_map(&release_object(release)));
    second.set_annotation("padding", "x".repeat(LARGE_WRITE));
    for object in [&mut second, &mut added] {
        object.set_annotation(WAVE, "1");
    }
    for object in [&mut hook, &mut first, &mut second, &mut added] {
        object.set_annotation(RELEASE, release.to_string());
    }
    let mut kept = config_map(KEPT);
    kept.set_annotation("argocd.argoproj.io/sync-options", "Prune=false");
    kept.set_annotation("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
    let late = [config_map(STEADY), second, added].into_iter().chain((release == 1).then_some(kept));
    [vec![hook, first], late.collect()]
}

/// The files of the other Applications, which never change.
fn neighbours() -> Vec<(String, String)> {
    let (mut trespass, mut never) = (config_map("trespass"), config_map("never"));
    trespass["metadata"]["namespace"] = FORBIDDEN.into();
    never.set_annotation(WAVE, "1");
    let files = [
        ("passing/all.yaml", documents(&[config_map(PASSING)])),
        ("tenant/all.yaml", documents(&[trespass])),
        // With no release, the operator passes it over.
        ("stuck/all.yaml", documents(&[deployment("stuck"), never])),
        ("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n".into()),
        ("chart/templates/all.yaml", r#"{{ fail "broken on purpose" }}"#.into()),
    ];
    files.map(|(path, content)| (path.to_owned(), content)).into()
}

/// The status that makes a Job or a Deployment healthy, unless it is.
fn healthy(object: &Value) -> Option<Value> {
    let (generation, now) = (&object["metadata"]["generation"], format!("{:.0}", jiff::Timestamp::now()));
    if object.name() == HOOK {
        let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({ "type": name, "status": "True" }));
        let status = json!({ "startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions });
        return object["status"]["succeeded"].is_null().then_some(status);
    }
    let status = json!({
        "observedGeneration": generation,
        "replicas": 1,
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
    });
    (object["status"]["observedGeneration"] != *generation).then_some(status)
}
