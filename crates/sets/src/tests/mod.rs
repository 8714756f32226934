//! A hub in memory, on which plans are carried out.

mod generators;
mod handover;
mod limits;
mod planning;
mod rollouts;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::Destination;
use swell_manifest::{Object, yaml};

use crate::*;

fn yaml(text: &str) -> Value {
    yaml::read_one(text.as_bytes()).unwrap()
}

type Answerer = Box<dyn Fn(&Question) -> Result<Answer, Unknown>>;

struct Hub {
    set: Value,
    settings: Settings,
    clusters: Vec<Cluster>,
    answer: Answerer,
    applications: BTreeMap<String, Value>,
    now: Timestamp,
}

impl Inputs for Hub {
    fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    fn answer(&self, question: &Question) -> Result<Arc<Answer>, Unknown> {
        (self.answer)(question).map(Arc::new)
    }

    fn objection(&self, project: &str, _: &Destination) -> Option<String> {
        (project == "absent").then(|| "project absent does not exist".into())
    }
}

impl Hub {
    /// A Go-templated set whose Applications are named `{{.name}}`; `spec` is laid over that.
    fn new(spec: &str) -> Self {
        let mut set = yaml(
            "metadata: {name: fleet, namespace: argocd, uid: u1}
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators: []
  template:
    metadata: {name: '{{.name}}'}
    spec: {project: default, source: {repoURL: 'https://git.test/r', path: p}, destination: {name: in-cluster}}",
        );
        params::overlay(set["spec"].as_object_mut().unwrap(), &params::of(yaml(spec)));
        let answer = Box::new(|_: &Question| Err("the server is down".into()));
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        Self { set, settings: Settings::default(), clusters: Vec::new(), answer, applications: BTreeMap::new(), now }
    }

    fn list(&mut self, names: impl IntoIterator<Item = impl ToString>) {
        let elements: Vec<_> = names.into_iter().map(|name| json!({"name": name.to_string()})).collect();
        self.set["spec"]["generators"] = json!([{"list": {"elements": elements}}]);
    }

    fn generate(&self) -> Generation {
        generate(&Set::read(&self.set, &self.settings), self).unwrap()
    }

    fn plan(&self) -> Plan {
        let live = self
            .applications
            .iter()
            .map(|(name, object)| (name.clone(), Arc::new(LiveApplication::of(object))))
            .collect();
        let is_registered = &|destination: &Destination| destination.name != "removed";
        let situation =
            Situation { object: &self.set, live: &live, is_registered, refusals: &BTreeMap::new(), now: self.now };
        plan(&Set::read(&self.set, &self.settings), &self.generate(), &situation)
    }

    /// Carries plans out until one changes nothing, not even the status a minute later. Returns what they did.
    fn settle(&mut self) -> Vec<String> {
        let mut done = Vec::new();
        for _ in 0..10 {
            let Plan { changes, finalizers, status } = self.plan();
            self.now += jiff::SignedDuration::from_mins(1);
            if changes.is_empty() && finalizers.is_none() && self.set["status"] == json!(status) {
                return done;
            }
            self.set["status"] = json!(status);
            finalizers.into_iter().for_each(|finalizers| self.set["metadata"]["finalizers"] = json!(finalizers));
            for (name, change) in changes {
                let verb = self.apply(&name, change);
                done.push(format!("{verb} {name}"));
            }
        }
        panic!("it never settles: {done:?}");
    }

    fn apply(&mut self, name: &str, change: Change) -> &'static str {
        let application = self.applications.entry(name.to_owned()).or_default();
        match change {
            Change::Create(object) => {
                *application = object;
                application["metadata"]["uid"] = format!("{name} {}", self.now).into();
                "create"
            }
            Change::Update(fields) => {
                for (pointer, value) in fields {
                    *pointer.split('/').skip(1).fold(&mut *application, |object, key| &mut object[key]) = value;
                }
                "update"
            }
            Change::Sync(operation) => {
                application["operation"] = json!(operation);
                "sync"
            }
            Change::Claim(owner) => {
                let references = json!({format!(r#"k:{{"uid":{}}}"#, owner["uid"]): {}});
                let fields = json!({"f:metadata": {"f:ownerReferences": references}});
                application["metadata"]["managedFields"] =
                    json!([{"manager": swell_api::handover::SET_MANAGER, "fieldsV1": fields}]);
                "claim"
            }
            Change::Delete => {
                self.applications.remove(name);
                "delete"
            }
        }
    }

    fn app(&mut self, name: &str) -> &mut Value {
        self.applications.get_mut(name).unwrap()
    }

    /// The message of a condition that holds.
    fn condition(&self, kind: &str) -> &str {
        let conditions = self.set.list_at("/status/conditions").iter();
        conditions
            .filter(|found| found["type"] == kind && found["status"] == "True")
            .map(|found| found.str_at("/message"))
            .next()
            .unwrap_or("")
    }
}

fn settings(key: &str, value: &str) -> Settings {
    let data = BTreeMap::from([(key.to_owned(), value.to_owned())]);
    Settings::new(&data, &data)
}

const NOTHING: [&str; 0] = [];
