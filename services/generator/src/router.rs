//! Watches the hub, and keeps a task running for each set.

use std::{collections::HashMap, sync::Arc};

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
    let mut tasks = HashMap::<String, Handle>::new();
    loop {
        let mut concerns = Concerns::Nobody;
        tokio::select! {
            Some(change) = sets.next() => match change {
                Change::Listing => {}
                Change::Listed => {
                    shared.progress.retain(|name| tasks.contains_key(name));
                    shared.progress.set_listed();
                }
                Change::Put(set) => match tasks.get(set.name()) {
                    Some(task) if task.uid == set.uid() => task.update(set),
                    _ => drop(tasks.insert(set.name().to_owned(), Handle::start(shared.clone(), set))),
                },
                Change::Deleted(set) => {
                    tasks.remove(set.name());
                    shared.progress.retain(|name| name != set.name());
                }
                Change::Failed(error) => tracing::warn!(%error, "cannot watch ApplicationSets"),
            },
            Some(change) = applications.next() => match change {
                Change::Listing => shared.applications.set_current(false),
                Change::Listed => {
                    shared.applications.set_current(true);
                    concerns = Concerns::All;
                }
                Change::Put(application) => concerns = shared.applications.put(&application),
                Change::Deleted(application) => {
                    shared.applications.remove(&application);
                    concerns = Concerns::All;
                }
                Change::Failed(error) => {
                    shared.applications.set_current(false);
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
        if sets.is_listed() && applications.is_listed() {
            ready.set();
        }
    }
}
