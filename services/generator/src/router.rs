//! Watches the hub, and keeps a task running for each set.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use swell_bus::{Bus, Update, stage};
use swell_cluster::{Change, Resource, Selection};
use swell_manifest::Object;
use swell_service::Ready;

use crate::{Shared, applications::Concerns, task::Handle};

pub async fn run(shared: Arc<Shared>, bus: &Bus, ready: Ready) {
    let watch = |resource| shared.hub.watch(&resource, Selection::in_namespace(&shared.hub.namespace));
    let (mut sets, mut applications, mut pushes) =
        (watch(Resource::application_sets()), watch(Resource::applications()), bus.subscribe(stage::PUSHED));
    let (mut tasks, mut unlisted, mut has_listed) = (HashMap::<String, Handle>::new(), HashSet::new(), [false; 2]);
    loop {
        let mut concerns = Concerns::Nobody;
        tokio::select! {
            Some(change) = sets.next() => match change {
                Change::Listing => unlisted = tasks.keys().cloned().collect(),
                Change::Listed => {
                    tasks.retain(|name, _| !unlisted.contains(name));
                    shared.progress.retain(|name| tasks.contains_key(name));
                    shared.progress.set_listed();
                    has_listed[0] = true;
                }
                Change::Put(set) => {
                    unlisted.remove(set.name());
                    match tasks.get(set.name()).filter(|task| task.uid == set.uid()) {
                        Some(task) => task.update(set),
                        None => drop(tasks.insert(set.name().to_owned(), Handle::start(shared.clone(), set))),
                    }
                }
                Change::Deleted(set) => {
                    tasks.remove(set.name());
                    shared.progress.retain(|name| name != set.name());
                }
                Change::Failed(error) => tracing::warn!(%error, "cannot watch ApplicationSets"),
            },
            Some(change) = applications.next() => match change {
                Change::Listing => shared.applications.start_listing(),
                Change::Listed => {
                    shared.applications.finish_listing();
                    (concerns, has_listed[1]) = (Concerns::All, true);
                }
                Change::Put(application) => concerns = shared.applications.put(&application),
                Change::Deleted(application) => {
                    shared.applications.remove(&application);
                    concerns = Concerns::All;
                }
                Change::Failed(error) => {
                    shared.applications.start_listing();
                    tracing::warn!(%error, "cannot watch Applications");
                }
            },
            update = pushes.next() => if let Update::Put { event, .. } = update {
                let _ = shared.pushes.send(Arc::new(event.repository_urls));
            },
        }
        match concerns {
            Concerns::Nobody => {}
            Concerns::Set(name) => tasks.get(&name).into_iter().for_each(Handle::wake),
            Concerns::All => tasks.values().for_each(Handle::wake),
        }
        if has_listed == [true; 2] {
            ready.set();
        }
    }
}
