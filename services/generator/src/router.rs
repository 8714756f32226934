//! Watches the hub, and keeps a task running for each set.

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use swell_bus::{Bus, Update, stage};
use swell_cluster::{Change, Resource, Selection};
use swell_manifest::Object;
use swell_service::Ready;

use crate::{
    Shared,
    applications::{Concerns, SetKey, key_of},
    task::Handle,
};

pub async fn run(shared: Arc<Shared>, bus: &Bus, ready: Ready) {
    let mut worlds = shared.world.clone();
    let mut world = worlds.borrow_and_update().clone();
    let watch = |resource, scope: &str| shared.hub.watch(&resource, Selection::in_namespace(scope));
    let mut sets = watch(Resource::application_sets(), world.scope());
    let mut applications = watch(Resource::applications(), world.scope());
    let mut pushes = bus.subscribe(stage::PUSHED);
    let mut tasks = HashMap::<SetKey, Handle>::new();
    loop {
        let mut concerns = Concerns::Nobody;
        tokio::select! {
            Ok(()) = worlds.changed() => {
                let before = std::mem::replace(&mut world, worlds.borrow_and_update().clone());
                if before.set_namespaces != world.set_namespaces {
                    // A set that is no longer served stops at once, and its Applications stay as they are.
                    tasks.retain(|(namespace, _), _| world.serves(namespace));
                    shared.progress.retain(|key| tasks.contains_key(key));
                    sets.switch_to(watch(Resource::application_sets(), world.scope()));
                }
                if before.scope() != world.scope() {
                    shared.applications.set_current(false);
                    applications.switch_to(watch(Resource::applications(), world.scope()));
                }
            },
            Some(change) = sets.next() => match change {
                Change::Listing => {}
                Change::Listed => {
                    shared.progress.retain(|key| tasks.contains_key(key));
                    shared.progress.set_listed();
                }
                Change::Put(set) => match tasks.get(&key_of(&set)) {
                    Some(task) if task.uid == set.uid() => task.update(set),
                    _ if world.serves(set.namespace()) => {
                        tasks.insert(key_of(&set), Handle::start(shared.clone(), set));
                    }
                    _ => {}
                },
                Change::Deleted(set) => {
                    let gone = key_of(&set);
                    tasks.remove(&gone);
                    shared.progress.retain(|key| *key != gone);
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
            Concerns::Set(key) => tasks.get(&key).into_iter().for_each(Handle::wake),
            Concerns::All => tasks.values().for_each(Handle::wake),
        }
        if sets.is_listed() && applications.is_listed() {
            ready.set();
        }
    }
}
