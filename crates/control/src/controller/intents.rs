//! What the controller publishes for the shards and the repo-watcher.

use swell_api::{handover, switching};
use swell_proto::{ClusterSettings, SetProgress};

use super::{Controller, Step};
use crate::{
    join,
    outlook::{self, Member},
    pauses::Pause,
    protocol::{AppAddress, Effect},
    runner::Runner,
};

impl Controller {
    pub(super) fn publish_settings(&self, cluster: &str, step: &mut Step) {
        let settings = ClusterSettings { hub_is_stale: self.stale.is_some(), ..self.world.settings_of(cluster) };
        step.emit(Effect::PublishSettings { cluster, settings });
    }

    pub(super) fn publish(&mut self, uid: &str, step: &mut Step) {
        let Some(tracked) = self.apps.get(uid) else { return };
        let (app, previous) = (&tracked.app, &tracked.cluster);
        let pause = self.pauses.of(app);
        // If Argo CD gets it back unannounced, a running sync ends without removing its hooks.
        let is_paused = pause.is_some() || app.runner == Runner::ArgoCd;
        let (mut intent, mut sources) = match join::join(app, &self.world) {
            Ok(joined) if !app.is_skipped() && !is_paused => joined.messages(app, &self.world),
            _ => (join::suspended(app, &self.world), None),
        };
        if is_paused {
            intent.annotations.insert(handover::PAUSED.into(), "true".into());
        }
        if let Some(Pause::Stopping(id)) = pause {
            intent.annotations.insert(switching::STOP_ID.into(), id);
        }
        if let Some(target) = sources.as_mut().and_then(|sources| sources.target.as_mut())
            && target.refresh.is_empty()
            && let Some((report, _)) = self.report(tracked)
        {
            target.refresh.clone_from(&report.wanted_refresh);
        }
        intent.dependencies = tracked.placement.dependencies.clone();
        intent.outlook = self.outlooks.answer(uid);
        outlook::recall(app, &mut intent);
        let cluster = match app.spec.as_ref().map(|spec| self.world.cluster_of(spec)) {
            Ok(Ok(cluster)) => Some(cluster.id),
            // An Application that is broken keeps its claim on its objects.
            _ => previous.clone().filter(|previous| self.world.clusters.by_id(previous).is_some()),
        };
        let left = previous.clone().filter(|previous| Some(previous) != cluster.as_ref());

        if let Some(cluster) = &cluster {
            self.publish_settings(cluster, step);
            self.liveness.track(cluster);
            step.emit(Effect::Publish {
                address: AppAddress::new(cluster, uid),
                intent: &intent,
                sources: sources.as_ref(),
                is_oversized: tracked.is_oversized,
            });
        }
        if let Some(left) = left {
            self.withdraw(&AppAddress::new(left, uid), step);
        }
        if let Some(tracked) = self.apps.get_mut(uid) {
            tracked.cluster = cluster;
            tracked.slot_id = intent.target_slot_id;
        }
    }

    pub(super) fn withdraw(&mut self, address: &AppAddress, step: &mut Step) {
        step.emit(Effect::Withdraw(address));
        self.forget_report(address);
    }

    pub(super) fn on_intent_found(&mut self, address: AppAddress, step: &mut Step) {
        match self.apps.get_mut(&address.uid) {
            Some(tracked) if tracked.cluster.is_none() => {
                tracked.cluster = Some(address.cluster);
                self.publish(&address.uid, step);
            }
            Some(tracked) if tracked.cluster.as_ref() == Some(&address.cluster) => {}
            _ => self.withdraw(&address, step),
        }
    }

    pub(super) fn answer_outlooks(&mut self, sets: Option<&[SetProgress]>, step: &mut Step) {
        let members = self.apps.values().filter_map(|tracked| {
            let (app, cluster) = (&tracked.app, tracked.cluster.as_ref()?);
            let report = self.reports.get(&AppAddress::new(cluster, &app.uid)).map(|(report, _)| report);
            Some(Member { app, cluster, slot_id: &tracked.slot_id, report })
        });
        let all = self.apps.values().map(|tracked| &tracked.app).collect();
        for uid in self.outlooks.end_round(sets, all, members.collect(), &self.world, step.now.instant) {
            self.publish(&uid, step);
        }
    }
}
