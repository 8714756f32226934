//! JetStream, which keeps the latest event of each subject, and the repo-watcher with its renderers.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use swell_manifest::{Digest, Object};
use swell_proto::{Desired, Intent, PassedOverFile, Report, Slot, Sources};
use swell_sync::gate::FileMemory;

use crate::{
    Simulation,
    clock::Channel,
    git::{Damage, File, commit_of, revision},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Intent,
    Desired,
    Pinned,
    Report,
}

#[derive(Clone, PartialEq)]
pub enum Message {
    Intent(Arc<Intent>),
    Render(Arc<Desired>),
    Report(Arc<Report>),
}

/// Holds the latest message of each stage and Application.
pub type Bus = BTreeMap<(Stage, usize), Message>;

/// Stands for the repo-watcher and the renderers.
#[derive(Default)]
pub struct RepoWatcher {
    /// The newest commit that it has heard of.
    pub head: usize,
    sources: BTreeMap<usize, Sources>,
    /// The newest render that it has asked for, by stage and Application, and whether that is done.
    renders: BTreeMap<(Stage, usize), (Arc<Desired>, bool)>,
    pub bundles: BTreeMap<String, Arc<[u8]>>,
    sequence: u64,
}

impl RepoWatcher {
    /// The sequence that it would confirm now.
    pub fn newest(&self, app: usize) -> Option<u64> {
        self.renders.get(&(Stage::Desired, app)).filter(|(_, is_done)| *is_done).map(|(desired, _)| desired.sequence)
    }
}

impl Simulation {
    /// `None` is a tombstone. A message may reach a subscriber twice, or be overtaken by a newer one and lost.
    pub fn publish(&mut self, stage: Stage, app: usize, message: Option<Message>) {
        match &message {
            Some(message) => self.bus.insert((stage, app), message.clone()),
            None => self.bus.remove(&(stage, app)),
        };
        for _ in 0..if self.clock.fault(0.05) { 2 } else { 1 } {
            for shard in 0..self.shards.len() {
                let (connection, message) = (self.shards[shard].connection, message.clone());
                self.clock.send(Channel::Subscription(shard, stage), move |sim| {
                    if sim.shards[shard].connection == connection && !sim.is_lost(stage, app, message.as_ref()) {
                        sim.receive(shard, stage, app, message, false);
                    }
                });
            }
            if stage == Stage::Report {
                let (connection, message) = (self.hub.connection, message.clone());
                self.clock.send(Channel::Reports, move |sim| {
                    if sim.hub.connection == connection && !sim.is_lost(stage, app, message.as_ref()) {
                        sim.report_to_controller(app, message);
                    }
                });
            }
        }
    }

    fn is_lost(&mut self, stage: Stage, app: usize, message: Option<&Message>) -> bool {
        let is_lost = self.bus.get(&(stage, app)) != message && self.clock.fault(0.5);
        self.witness.count("an event is lost", is_lost);
        is_lost
    }

    /// Replaces the bus with an old copy. The controller repeats its Intents before anybody reads them.
    pub fn restore_bus(&mut self, mut backup: Bus, restarts_shards: bool) {
        backup.retain(|(stage, app), _| *stage != Stage::Intent && self.bus.contains_key(&(Stage::Intent, *app)));
        self.bus.retain(|(stage, _), _| *stage == Stage::Intent);
        self.bus.extend(backup);
        self.witness.forget_hooks();
        self.replay_reports();
        for shard in 0..self.shards.len() {
            if restarts_shards { self.crash_shard(shard, 1..100) } else { self.reconnect(shard) }
        }
        self.clock.after(1..12_000, |sim| {
            for ((stage, app), (desired, is_done)) in sim.watcher.renders.clone() {
                if is_done {
                    sim.publish(stage, app, Some(Message::Render(desired)));
                }
            }
        });
    }

    pub fn receive_sources(&mut self, app: usize, sources: Option<Sources>) {
        let Some(sources) = sources else {
            self.watcher.sources.remove(&app);
            return self.ask_for_renders(app);
        };
        let refreshes = |sources: &Sources| {
            Vec::from_iter(sources.target.iter().chain(&sources.pinned).map(|slot| slot.refresh.clone()))
        };
        let known = self.watcher.sources.insert(app, sources.clone()).as_ref().map(refreshes);
        let is_new =
            |refresh: &String| known.as_ref().is_none_or(|known| !refresh.is_empty() && !known.contains(refresh));
        if refreshes(&sources).iter().any(is_new) {
            self.fetch();
        }
        self.ask_for_renders(app);
    }

    /// The repo-watcher hears of a commit for all Applications at once.
    pub fn fetch(&mut self) {
        self.watcher.head = self.git.head();
        for app in Vec::from_iter(self.watcher.sources.keys().copied()) {
            self.ask_for_renders(app);
        }
    }

    fn ask_for_renders(&mut self, app: usize) {
        let (target, pinned) =
            self.watcher.sources.get(&app).cloned().map(|all| (all.target, all.pinned)).unwrap_or_default();
        for (stage, slot) in [(Stage::Desired, target), (Stage::Pinned, pinned)] {
            let last = self.watcher.renders.get(&(stage, app)).map(|(desired, _)| desired.clone());
            let Some(slot) = slot else {
                if self.watcher.renders.remove(&(stage, app)).is_some() {
                    self.publish(stage, app, None);
                }
                continue;
            };
            let mut desired = self.render(app, &slot);
            if let Some(last) = last.filter(|last| last.slot_id == slot.id) {
                if slot.refresh.is_empty() {
                    desired.refresh.clone_from(&last.refresh);
                }
                if stage == Stage::Pinned || (&last.revisions, &last.refresh) == (&desired.revisions, &desired.refresh)
                {
                    continue;
                }
            }
            self.watcher.sequence = (self.watcher.sequence + 1).max(self.clock.now.as_microsecond() as u64);
            let desired = Arc::new(Desired { sequence: self.watcher.sequence, ..desired });
            self.watcher.renders.insert((stage, app), (desired.clone(), false));
            let delay = if self.clock.fault(0.3) { 1000..8000 } else { 20..300 };
            self.clock.after(delay, move |sim| {
                if let Some((_, is_done)) =
                    sim.watcher.renders.get_mut(&(stage, app)).filter(|newest| newest.0 == desired)
                {
                    *is_done = true;
                    sim.publish(stage, app, Some(Message::Render(desired)));
                }
            });
        }
    }

    fn render(&mut self, app: usize, slot: &Slot) -> Desired {
        let sources: Value = serde_json::from_str(&slot.sources_json).unwrap();
        let commit = commit_of(sources[0].str_at("/targetRevision")).unwrap_or(self.watcher.head);
        let desired = Desired {
            slot_id: slot.id.clone(),
            refresh: slot.refresh.clone(),
            revisions: vec![revision(commit)],
            source_types: vec!["Directory".into()],
            ..Desired::default()
        };
        let Some(folder) = self.git.0[commit].get(app).filter(|folder| !folder.is_broken && !folder.is_removed) else {
            return Desired { error: "the folder cannot be rendered".into(), ..desired };
        };
        let bundle = Value::from_iter(folder.whole().map(|(_, file)| file.manifest.clone())).to_string().into_bytes();
        let digest = Digest::of_bytes(&bundle).to_string();
        self.watcher.bundles.insert(digest.clone(), bundle.into());
        let passed_over = |(path, file): (&String, &File)| PassedOverFile {
            path: path.clone(),
            problem: if file.damage == Damage::Visible { "has no kind" } else { "" }.into(),
        };
        Desired {
            bundle: digest,
            files_with_objects: folder.whole().map(|(path, _)| FileMemory::digest(path)).collect(),
            passed_over: folder.files.iter().filter(|(_, file)| file.damage != Damage::None).map(passed_over).collect(),
            ..desired
        }
    }
}
