//! The hub: its Application objects, the service around the real controller, and a set with a member for each folder.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde_json::{Value, json};
use swell_api::names;
use swell_control::{AppAddress, BusHealth, Controller, Effect, Event, HubOnly, Mode, Now, World, WriteError};
use swell_manifest::Object;
use swell_proto::{BranchCommit, Heartbeat, PendingChild, SetProgress};

use crate::{
    Simulation,
    bus::{Message, Stage},
    clock::{Channel, Timer},
    cluster::NAMESPACE,
    git::{REPOSITORY, revision},
};

pub const CLUSTER: &str = "in-cluster";
const HUB_NAMESPACE: &str = "argocd";
/// The label by which the first Application inherits objects.
pub const MARK: &str = "deployed-for";
pub const INHERITED: [&str; 2] = ["inherited-0", "inherited-1"];

/// An Application's name is its uid too.
pub fn name(app: usize) -> String {
    format!("app-{app}")
}

pub fn index(name: &str) -> usize {
    name["app-".len()..].parse().unwrap()
}

/// Says what the project forbids.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Restriction {
    #[default]
    None,
    Deployments,
    /// A window denies all syncs in each even minute.
    Window,
}

#[derive(Default)]
pub struct Hub {
    pub apps: BTreeMap<usize, Value>,
    version: u64,
    pub restriction: Restriction,
    pub controller: Option<Controller>,
    /// Counts the controller's processes.
    process: u64,
    /// Counts its connections to the bus.
    pub connection: u64,
    timer: Timer,
    /// The commit that the set was last generated from.
    generated_at: usize,
}

impl Hub {
    pub fn world(&self) -> Arc<World> {
        let mut project = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
        match self.restriction {
            Restriction::None => {}
            Restriction::Deployments => {
                project["namespaceResourceBlacklist"] = json!([{"group": "", "kind": "Deployment"}])
            }
            Restriction::Window => {
                project["syncWindows"] =
                    json!([{"kind": "deny", "schedule": "*/2 * * * *", "duration": "1m", "applications": ["*"]}]);
            }
        }
        let projects = [("default".into(), Ok((serde_json::from_value(project).unwrap(), Vec::new())))].into();
        Arc::new(World::new(HUB_NAMESPACE, projects, Box::new(HubOnly), BTreeMap::new()))
    }
}

impl Simulation {
    /// Changes an Application, if it exists. One that is being deleted goes with its last finalizer.
    pub fn edit_app(&mut self, app: usize, edit: impl FnOnce(&mut Value)) {
        let Some(mut object) = self.hub.apps.remove(&app) else { return };
        edit(&mut object);
        self.hub.version += 1;
        object["metadata"]["resourceVersion"] = self.hub.version.to_string().into();
        self.check_status(app, &object);
        let event = if object.is_deleting() && object.list_at("/metadata/finalizers").is_empty() {
            self.check_cascade(app);
            Event::Deleted { uid: name(app) }
        } else {
            self.hub.apps.insert(app, object.clone());
            Event::Put(object)
        };
        self.tell_controller(event);
    }

    /// Sends an event through the controller's watch of the hub.
    pub fn tell_controller(&mut self, event: Event) {
        let process = self.hub.process;
        self.clock.send(Channel::HubWatch, move |sim| sim.answer_controller(process, event));
    }

    fn answer_controller(&mut self, process: u64, event: Event) {
        if self.hub.process == process {
            self.step_controller(event);
        }
    }

    pub fn crash_controller(&mut self, downtime: Range<u64>) {
        self.hub.controller = None;
        self.hub.process += 1;
        let process = self.hub.process;
        self.clock.after(downtime, move |sim| {
            if sim.hub.process == process {
                sim.start_controller();
            }
        });
    }

    fn start_controller(&mut self) {
        self.hub.process += 1;
        self.hub.controller = Some(Controller::new(self.hub.world(), Mode::Normal));
        let listed = Vec::from_iter(self.hub.apps.values().cloned().map(Event::Put));
        let intents = self.bus.keys().filter(|(stage, _)| *stage == Stage::Intent);
        let found = Vec::from_iter(intents.map(|(_, app)| Event::IntentFound(AppAddress::new(CLUSTER, name(*app)))));
        for event in [Event::Listing].into_iter().chain(listed).chain([Event::Listed]).chain(found) {
            self.step_controller(event);
        }
        self.replay_reports();
    }

    pub fn replay_reports(&mut self) {
        self.hub.connection += 1;
        self.step_controller(Event::ReportsReset);
        for ((_, app), message) in self.bus.clone().into_iter().filter(|((stage, _), _)| *stage == Stage::Report) {
            self.report_to_controller(app, Some(message));
        }
        self.step_controller(Event::ReportsCaughtUp);
    }

    pub fn report_to_controller(&mut self, app: usize, message: Option<Message>) {
        let address = AppAddress::new(CLUSTER, name(app));
        self.step_controller(match message {
            Some(Message::Report(report)) => {
                Event::Report { address, report: Box::new((*report).clone()), trace: String::new() }
            }
            _ => Event::ReportRemoved(address),
        });
    }

    pub fn tick_controller(&mut self) {
        if let Some(shard) = self.reporting_shard() {
            let heartbeat = Heartbeat { attended: vec![CLUSTER.into()], ..Heartbeat::default() };
            self.step_controller(Event::Heartbeat { shard, heartbeat });
        }
        self.step_controller(Event::Second(BusHealth { is_connected: true, ..BusHealth::default() }));
    }

    fn step_controller(&mut self, event: Event) {
        let Some(mut controller) = self.hub.controller.take() else { return };
        let now = Now { wall: self.clock.now, instant: self.clock.instant() };
        controller.step(event, now, &mut |effect| self.execute_for_controller(effect));
        let wake = controller.next_wake(now.instant).map(|wake| now.wall + wake.saturating_duration_since(now.instant));
        self.hub.controller = Some(controller);
        if let Some(moment) = self.hub.timer.set(wake) {
            self.clock.at(moment, move |sim| {
                if sim.hub.timer.fires(moment) {
                    sim.witness.activity.timers += 1;
                    sim.step_controller(Event::Wake);
                }
            });
        }
    }

    fn execute_for_controller(&mut self, effect: Effect) {
        let process = self.hub.process;
        match effect {
            Effect::Publish { address, intent, sources, .. } => {
                let (app, sources) = (index(&address.uid), sources.cloned());
                let message = Message::Intent(Arc::new(intent.clone()));
                if self.bus.get(&(Stage::Intent, app)) != Some(&message) {
                    self.publish(Stage::Intent, app, Some(message));
                }
                self.clock.send(Channel::Sources, move |sim| sim.receive_sources(app, sources));
            }
            Effect::Withdraw(address) => {
                let app = index(&address.uid);
                self.publish(Stage::Intent, app, None);
                self.clock.send(Channel::Sources, move |sim| sim.receive_sources(app, None));
            }
            Effect::WriteStatus { after, patch, .. } => self.clock.after(2..40, move |sim| {
                // A write that gets no answer may have landed.
                let mut result = Err(WriteError::NoAnswer);
                if !sim.clock.fault(0.02) {
                    result = sim.patch_app(index(&after.name), patch);
                }
                if sim.clock.fault(0.02) {
                    result = Err(WriteError::NoAnswer);
                }
                sim.clock
                    .after(1..20, move |sim| sim.answer_controller(process, Event::Written { sent: after, result }));
            }),
            Effect::AskGenerator => self.clock.after(1..20, move |sim| {
                let sets = (!sim.clock.fault(0.05)).then(|| vec![sim.set_progress()]);
                sim.clock.after(1..20, move |sim| sim.answer_controller(process, Event::Sets(sets)));
            }),
            _ => {}
        }
    }

    fn patch_app(&mut self, app: usize, patch: Value) -> Result<String, WriteError> {
        if self.hub.apps.get(&app).ok_or(WriteError::NotFound)?.resource_version() != patch[0]["value"] {
            return Err(WriteError::Conflict);
        }
        self.witness.activity.status_writes += 1;
        let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
        self.edit_app(app, |object| json_patch::patch(object, &patch).unwrap());
        Ok(self.hub.version.to_string())
    }

    /// The folders whose Applications the set has yet to create.
    fn uncreated(&self) -> Vec<usize> {
        let folders = self.git.0[self.hub.generated_at].iter().enumerate();
        folders
            .filter(|(app, folder)| !folder.is_removed && !self.hub.apps.contains_key(app))
            .map(|(app, _)| app)
            .collect()
    }

    fn set_progress(&self) -> SetProgress {
        let pending = |app| PendingChild {
            namespace: HUB_NAMESPACE.into(),
            name: name(app),
            is_missing: true,
            is_imminent: true,
            destination_name: CLUSTER.into(),
            destination_namespace: NAMESPACE.into(),
            ..PendingChild::default()
        };
        SetProgress {
            name: "set".into(),
            uid: "set".into(),
            commits: vec![BranchCommit {
                branch: format!("{REPOSITORY} HEAD"),
                commit: revision(self.hub.generated_at),
            }],
            pending: self.uncreated().into_iter().map(pending).collect(),
            applications: self.hub.apps.len() as u64,
        }
    }

    /// The set writes what it generated a second ago, and then reads the newest commit.
    pub fn tick_generator(&mut self) {
        if self.clock.fault(0.5) {
            return;
        }
        for app in self.uncreated() {
            let object = self.new_app(app);
            self.hub.apps.insert(app, object);
            self.edit_app(app, |_| {});
        }
        for (app, is_deleting) in Vec::from_iter(self.hub.apps.iter().map(|(app, object)| (*app, object.is_deleting())))
        {
            if !is_deleting && self.git.0[self.hub.generated_at][app].is_removed {
                let now = format!("{:.0}", self.clock.now);
                self.edit_app(app, |object| object["metadata"]["deletionTimestamp"] = now.into());
            }
        }
        self.hub.generated_at = self.watcher.head;
    }

    fn new_app(&mut self, app: usize) -> Value {
        let mut policy = json!({"retry": {"limit": 2, "backoff": {"duration": "2s", "factor": 2}}, "syncOptions": []});
        if self.clock.chance(0.5) {
            policy["syncOptions"] = json!(["PruneLast=true"]);
        }
        if self.clock.chance(0.8) {
            policy["automated"] = json!({"prune": true, "selfHeal": true, "allowEmpty": true});
        }
        let mut object = json!({
            "metadata": {
                "namespace": HUB_NAMESPACE,
                "name": name(app),
                "uid": name(app),
                "creationTimestamp": format!("{:.0}", self.clock.now),
                "finalizers": [names::RESOURCES_FINALIZER],
                "ownerReferences": [{"kind": "ApplicationSet", "name": "set", "uid": "set", "controller": true}],
            },
            "spec": {
                "source": {"repoURL": REPOSITORY, "path": name(app)},
                "destination": {"name": CLUSTER, "namespace": NAMESPACE},
                "syncPolicy": policy,
            },
        });
        if app == 0 {
            let objects = INHERITED.map(|name| format!("{NAMESPACE}_{name}__ConfigMap"));
            object.set_annotation(names::INHERITS, json!({"objects": objects, "marks": {MARK: name(0)}}).to_string());
        }
        if app == 1 && self.clock.chance(0.7) {
            object.set_annotation(names::DEPENDS_ON, name(0));
        }
        object
    }
}
