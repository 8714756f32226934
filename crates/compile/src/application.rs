//! An Application as a unit wants it, and its project.

use std::{io::Write as _, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use swell_api::{
    inputs::{self, Inputs},
    names,
};
use swell_manifest::Object;

use crate::{
    Filter, Objects, Pass, Stop, Write,
    json::{Texts, difference, or, remove},
    owner::{LAST_GOOD, Owner, end_pause, removal_of},
    pass::Result,
    progress,
    world::{APPLICATION, HUB, PROJECT, SECRET},
};

/// On a release's Application: the last revision that somebody else made.
pub const ADOPTED: &str = "swell.cd/adopted";
/// On a release's Application: the last try that followed a failure.
pub const TRY: &str = "swell.cd/try";
/// The annotations that are the generator's to set and to remove.
const ANNOTATIONS: [&str; 9] = [
    TRY,
    names::TIER,
    names::INHERITS,
    names::CREATE_NAMESPACES,
    names::SERVICE_ACCOUNT,
    names::KEEP_UNSTABLE_FIELDS,
    names::SKIP_RECONCILE,
    LAST_GOOD,
    ADOPTED,
];

/// Describes an Application that a unit wants to exist.
#[derive(Clone, Default)]
pub struct Compiled {
    pub name: String,
    pub project: String,
    pub server: String,
    pub namespace: String,
    /// Null if the inputs have the files. Then `folder` is the one to read.
    pub source: Value,
    pub folder: String,
    pub inputs: Inputs,
    /// A change of it makes the engine compare again, and shows in the status when it has.
    pub token: String,
    pub annotations: Texts,
    /// `None` for an Application that only compares.
    pub automation: Option<Automation>,
    pub options: Vec<&'static str>,
    /// In the form of [`crate::fields::IGNORED_PATHS`].
    pub ignored: Vec<Value>,
}

/// Sets the automatic sync of a compiled Application.
#[derive(Clone, Copy)]
pub struct Automation {
    pub prune: bool,
    pub self_heal: bool,
    /// Failures are retried for ever, at least this often. `None` for no retries.
    pub retry_every: Option<std::time::Duration>,
}

impl Compiled {
    pub fn annotate(&mut self, key: &str, value: impl ToString) {
        self.annotations.insert(key.into(), value.to_string());
    }

    /// Its objects' health is judged as Flux judges it, and a chart's post hooks wait for it.
    pub fn await_objects(&mut self) {
        self.inputs.annotations.insert(names::HEALTH_RULES.into(), "kstatus".into());
    }

    /// Copies an annotation that holds what an earlier pass found out.
    pub fn carry_over(&mut self, live: Option<&Arc<Value>>, key: &str) {
        self.annotations.extend(live.and_then(|live| Some((key.to_owned(), live.annotation(key)?.to_owned()))));
    }

    /// What was inherited is forgotten once it is gone or ours.
    pub fn carry_inheritance(&mut self, live: Option<&Arc<Value>>) {
        let is_open = |live: &&Arc<Value>| progress::applied(live).is_err() || progress::has_leftovers(live);
        self.carry_over(live.filter(is_open), names::INHERITS);
    }

    fn inputs_json(&self) -> String {
        json!(self.inputs).to_string()
    }

    fn sources(&self, revision: &str) -> Value {
        let mut own = json!({"repoURL": inputs::URL, "targetRevision": revision});
        if !self.token.is_empty() {
            own["name"] = self.token.as_str().into();
        }
        if self.source.is_null() {
            own["path"] = or(&self.folder, ".").into();
            return json!([own]);
        }
        own["ref"] = "inputs".into();
        json!([self.source, own])
    }

    /// Whether other manifests would be deployed. Only that waits for dependencies.
    pub fn is_news(&self, owner: &Owner) -> bool {
        let Some(live) = owner.application(&self.name) else { return true };
        let revision = owner.stored_revision(&self.name, &self.inputs_json());
        revision.is_none_or(|revision| live["spec"]["sources"] != self.sources(&revision))
    }

    /// Returns the Application if it was as wanted already, so that its status is about this.
    pub fn deploy(&self, pass: &mut Pass, owner: &Owner) -> Result<Arc<Value>> {
        let text = self.inputs_json();
        if let Some(revision) = owner.stored_revision(&self.name, &text) {
            return self.deploy_sources(pass, owner, self.sources(&revision));
        }
        let salt = pass.salt(&self.name);
        let revision = inputs::revision(salt.as_bytes(), text.as_bytes()).to_string();
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        let packed = packed.write_all(text.as_bytes()).and_then(|()| packed.finish()).expect("memory takes it");
        let data = json!({inputs::KEY: STANDARD.encode(packed), inputs::SALT: STANDARD.encode(salt)});
        let metadata = owner.metadata(pass.namespace, &inputs::secret_name(&self.name, &revision));
        pass.put(SECRET, None, json!({"metadata": metadata, "immutable": true, "data": data}))?;
        self.deploy_sources(pass, owner, self.sources(&revision))
    }

    /// The same with sources whose inputs are stored.
    pub fn deploy_sources(&self, pass: &mut Pass, owner: &Owner, sources: Value) -> Result<Arc<Value>> {
        let waiting = || Stop::Waiting(format!("waiting for Application {} to be compared", self.name));
        let live = owner.application(&self.name);
        let mut next = live
            .map_or_else(|| json!({"metadata": owner.metadata(pass.namespace, &self.name)}), |live| Value::clone(live));
        next["spec"] = self.spec(sources);
        end_pause(&mut next);
        for key in ANNOTATIONS {
            match self.annotations.get(key) {
                Some(value) => next.set_annotation(key, value),
                None => next.remove_annotation(key),
            }
        }
        let Some(live) = live else { return pass.put(APPLICATION, None, next).and(Err(waiting())) };
        if live.is_deleting() {
            return Err(removal_of(live));
        }
        if live.annotation(names::SUSPENDED).is_some() {
            remove(&mut next["spec"]["syncPolicy"], "automated");
        }
        if let Some(patch) = difference(live, &next) {
            pass.write(Write::Patch(APPLICATION, live.clone(), patch))?;
        }
        let is_same = ["sources", "destination"].iter().all(|part| live["spec"][part] == next["spec"][part]);
        if is_same { Ok(live.clone()) } else { Err(waiting()) }
    }

    fn spec(&self, sources: Value) -> Value {
        let mut options = vec!["ServerSideApply=true", "PrunePropagationPolicy=background"];
        options.extend(&self.options);
        let mut spec = json!({
            "project": self.project,
            "destination": {"server": self.server},
            "sources": sources,
            "revisionHistoryLimit": 1,
        });
        if !self.namespace.is_empty() {
            spec["destination"]["namespace"] = self.namespace.as_str().into();
        }
        if !self.ignored.is_empty() {
            options.push("RespectIgnoreDifferences=true");
            spec["ignoreDifferences"] = self.ignored.iter().map(ignore_rule).collect();
        }
        spec["syncPolicy"] = json!({ "syncOptions": options });
        if let Some(Automation { prune, self_heal, retry_every }) = self.automation {
            spec["syncPolicy"]["automated"] = json!({"prune": prune, "selfHeal": self_heal, "allowEmpty": true});
            spec["syncPolicy"]["retry"] = retry_every.map_or(json!({"limit": 0}), |every| {
                json!({"limit": -1, "backoff": {"duration": "1s", "maxDuration": format!("{}s", every.as_secs().max(1))}})
            });
        }
        spec
    }
}

fn ignore_rule(rule: &Value) -> Value {
    let mut ignored = crate::json::pick(&rule["target"], &["name", "namespace"]);
    ignored["group"] = or(rule.str_at("/target/group"), "*").into();
    ignored["kind"] = or(rule.str_at("/target/kind"), "*").into();
    ignored["jsonPointers"] = rule["paths"].clone();
    ignored
}

/// Where a project's Applications may write.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Anywhere,
    Hub,
    HubNamespace(&'a str),
}

/// A project that exists is left as it is: an administrator may have narrowed it.
pub fn ensure_project(pass: &mut Pass, owner: &Owner, name: &str, reach: Reach) -> Result {
    let projects = Objects::of(PROJECT).within(pass.namespace);
    let is_queued = |write: &Write| matches!(write, Write::Create(PROJECT, project) if project.name() == name);
    if pass.writes.iter().any(is_queued) {
        return Ok(());
    }
    if let Some(project) = pass.list(projects, Filter::Key(format!("{}/{name}", pass.namespace)))?.pop() {
        // Without the label, the controller would not impersonate.
        let (label, family) = (names::COMPILED, owner.unit.family());
        return match project.label(label) {
            Some(_) => Ok(()),
            None => Err(Stop::failed(
                "ProjectInUse",
                format!("project {name} exists already: label it {label}={family} to let Swell use it"),
            )),
        };
    }
    let everything = json!([{"group": "*", "kind": "*"}]);
    let (server, namespace, cluster_kinds) = match reach {
        Reach::Anywhere => ("*", "*", everything),
        Reach::Hub => (HUB, "*", everything),
        Reach::HubNamespace(namespace) => (HUB, namespace, json!([])),
    };
    let project = json!({
        "metadata": {"namespace": pass.namespace, "name": name, "labels": {names::COMPILED: owner.unit.family()}},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": server, "namespace": namespace}],
            "clusterResourceWhitelist": cluster_kinds,
        },
    });
    pass.put(PROJECT, None, project)
}
