//! An Application's objects and their descendants, read when someone asks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use swell_cluster::ApiError;
use swell_manifest::{Object, ObjectKey};
use swell_proto::{Finalizer, TreeNode};
use swell_shard::Wire;
use swell_sync::{Catalog, GroupKind, Summary};

use crate::{
    claims,
    cluster::{Cluster, resource},
};

const READS_AT_ONCE: usize = 8;
/// So many objects of one kind and namespace are cheaper to list than to get.
const WORTH_A_LIST: usize = 20;

/// What operators commonly make, beside the other kinds of their own group.
const MADE_BY_OPERATORS: [&str; 14] = [
    "/ConfigMap",
    "/PersistentVolumeClaim",
    "/Pod",
    "/Secret",
    "/Service",
    "/ServiceAccount",
    "apps/DaemonSet",
    "apps/Deployment",
    "apps/ReplicaSet",
    "apps/StatefulSet",
    "autoscaling/HorizontalPodAutoscaler",
    "batch/CronJob",
    "batch/Job",
    "networking.k8s.io/Ingress",
];

/// Returns the kinds that Kubernetes' own controllers make for this one.
pub fn usual_children(group: &str, kind: &str) -> &'static [&'static str] {
    match (group, kind) {
        ("apps", "Deployment") => &["apps/ReplicaSet"],
        ("apps", "StatefulSet") => &["/Pod", "apps/ControllerRevision", "/PersistentVolumeClaim"],
        ("apps", "DaemonSet") => &["/Pod", "apps/ControllerRevision"],
        ("apps", "ReplicaSet") | ("batch", "Job") | ("", "ReplicationController") => &["/Pod"],
        ("batch", "CronJob") => &["batch/Job"],
        ("", "Service") => &["discovery.k8s.io/EndpointSlice"],
        _ => &[],
    }
}

/// A child Application's objects are its own business.
fn is_leaf(key: &ObjectKey) -> bool {
    key.group == "argoproj.io" && ["Application", "AppProject"].contains(&key.kind.as_str())
}

/// Returns the kinds that are listed for a parent's children. Others are known from [`Lineage`](crate::lineage::Lineage).
fn child_kinds(parent: &ObjectKey, catalog: &Catalog) -> Vec<GroupKind> {
    let group = parent.group.as_str();
    if swell_drift::is_built_in(group) || is_leaf(parent) {
        return usual_children(group, &parent.kind).iter().filter_map(|kind| GroupKind::parse(kind)).collect();
    }
    // As kafka.strimzi.io makes objects of core.strimzi.io.
    let vendor = |group: &str| group.rsplit('.').take(2).map(String::from).collect::<Vec<_>>();
    let related =
        catalog.keys().filter(|kind| !swell_drift::is_built_in(&kind.group) && vendor(&kind.group) == vendor(group));
    related.cloned().chain(MADE_BY_OPERATORS.into_iter().filter_map(GroupKind::parse)).collect()
}

fn owners(object: &Value) -> impl Iterator<Item = &str> {
    object.list_at("/metadata/ownerReferences").iter().map(|owner| owner.str_at("/uid"))
}

/// Gives a claim the owner reference that its StatefulSet does not.
fn attribute(claim: &mut Value, set: &Value) {
    let key = ObjectKey::of(claim);
    let Some(name) = claims::template_of(&key, &ObjectKey::of(set)) else { return };
    if owners(claim).next().is_none()
        && set.list_at("/spec/volumeClaimTemplates").iter().any(|template| template.name() == name)
    {
        claim["metadata"]["ownerReferences"] = json!([{ "uid": set.uid() }]);
    }
}

impl Cluster {
    pub async fn tree(self: &Arc<Self>, roots: Vec<ObjectKey>) -> Result<Vec<TreeNode>, ApiError> {
        let catalog = &self.catalog.borrow().clone().unwrap_or_default();
        let mut generation = self.read_objects(catalog, roots).await?;

        let (mut nodes, mut uids) = (Vec::new(), HashSet::new());
        let (mut listed, mut candidates) = (BTreeSet::new(), HashMap::new());
        while !generation.is_empty() {
            let mut lists = Vec::new();
            for object in &generation {
                let key = ObjectKey::of(object);
                let wanted = child_kinds(&key, catalog).into_iter().map(|kind| (kind, key.namespace.clone()));
                lists.extend(wanted.filter(|list| listed.insert(list.clone())));
                if uids.insert(object.uid().to_owned()) {
                    nodes.push(self.node(object).await);
                }
            }
            let list = |(kind, namespace)| self.dependents(catalog, kind, namespace);
            let mut found: Vec<_> = stream::iter(lists).map(list).buffered(READS_AT_ONCE).try_collect().await?;
            found.push(self.known_children(catalog, &generation, &listed).await?);
            candidates.extend(found.into_iter().flatten().map(|object| (object.uid().to_owned(), object)));
            for set in generation.iter().filter(|object| claims::stateful_sets().is(&ObjectKey::of(object))) {
                candidates.values_mut().for_each(|claim| attribute(claim, set));
            }
            let is_child = |uid: &String, object: &mut Value| {
                !uids.contains(uid) && owners(object).any(|owner| uids.contains(owner))
            };
            generation = candidates.extract_if(is_child).map(|(_, object)| object).collect();
            generation.sort_by_cached_key(ObjectKey::of);
        }
        nodes.iter_mut().for_each(|node| node.parents.retain(|parent| uids.contains(parent)));
        Ok(nodes)
    }

    /// Reads the children that watches and searches have shown, apart from those whose kinds are listed anyway.
    async fn known_children(
        &self,
        catalog: &Catalog,
        parents: &[Value],
        listed: &BTreeSet<(GroupKind, String)>,
    ) -> Result<Vec<Value>, ApiError> {
        let mut keys = Vec::new();
        for parent in parents.iter().filter(|parent| !is_leaf(&ObjectKey::of(parent))) {
            keys.extend(self.state.lock().lineage.children_of(parent).cloned());
        }
        keys.retain(|key| !listed.contains(&(GroupKind::of(key), key.namespace.clone())));
        match self.read_objects(catalog, keys).await {
            Err(error) if !error.is_unanswered() => Ok(Vec::new()),
            result => result,
        }
    }

    async fn read_objects(&self, catalog: &Catalog, keys: Vec<ObjectKey>) -> Result<Vec<Value>, ApiError> {
        let mut groups = BTreeMap::<_, BTreeSet<String>>::new();
        for key in keys {
            groups.entry((GroupKind::of(&key), key.namespace)).or_default().insert(key.name);
        }
        let mut reads = Vec::new();
        for (place, names) in groups {
            match names.len() {
                WORTH_A_LIST.. => reads.push((place, names)),
                _ => reads.extend(names.into_iter().map(|name| (place.clone(), BTreeSet::from([name])))),
            }
        }
        let read = |((kind, namespace), names): ((GroupKind, String), BTreeSet<String>)| async move {
            let Some(resource) = catalog.get(&kind).map(|info| resource(&kind, info)) else { return Ok(Vec::new()) };
            let mut objects = match names.first() {
                Some(only) if names.len() == 1 => Vec::from_iter(self.client.get(&resource, &namespace, only).await?),
                _ => self.client.list(&resource, &namespace, "").await?,
            };
            objects.retain(|object| names.contains(object.name()));
            Ok::<_, ApiError>(objects)
        };
        stream::iter(reads).map(read).buffered(READS_AT_ONCE).try_concat().await
    }

    /// The objects of a kind that may have an owner, in the namespace of a possible one.
    async fn dependents(&self, catalog: &Catalog, kind: GroupKind, namespace: String) -> Result<Vec<Value>, ApiError> {
        let is_searched = |info: &&swell_sync::KindInfo| {
            info.watchable
                && info.namespaced != namespace.is_empty()
                && !self.settings.excludes(&kind, &self.entry.server)
        };
        let Some(info) = catalog.get(&kind).filter(is_searched) else { return Ok(Vec::new()) };
        match self.client.list(&resource(&kind, info), &namespace, "").await {
            Ok(mut objects) => {
                objects.retain(|object| owners(object).next().is_some() || claims::is_claim(&ObjectKey::of(object)));
                Ok(objects)
            }
            // A kind that is forbidden or broken must not hide the rest of the tree.
            Err(error) if !error.is_unanswered() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn node(self: &Arc<Self>, object: &Value) -> TreeNode {
        let (live, deleted_at) = (self.record(object).await, object.str_at("/metadata/deletionTimestamp"));
        let finalizers = swell_drift::ownership::finalizers(object)
            .map(|(name, manager)| Finalizer { name: name.into(), manager: manager.into() });
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let link = |(key, url): (&String, &Value)| {
            let is_masked = object.kind() == "Secret" && self.settings.sensitive_annotations.contains(key);
            if is_masked {
                return None;
            }
            Some((key.strip_prefix("link.argocd.argoproj.io/")?.to_owned(), url.as_str()?.to_owned()))
        };
        let containers = object.list_at("/spec/containers").iter().chain(object.list_at("/spec/initContainers"));
        TreeNode {
            key: Some(ObjectKey::of(object).encode()),
            version: live.api_version.into(),
            uid: live.uid.into(),
            resource_version: live.version.into(),
            parents: owners(object).map(String::from).collect(),
            health: live.health.as_ref().map(|health| health.status.to_string()).unwrap_or_default(),
            health_message: live.health.map(|health| health.message).unwrap_or_default(),
            images: Summary::of([object].into_iter()).images.into_iter().collect(),
            created_at: object.str_at("/metadata/creationTimestamp").into(),
            orphaned: false,
            deleted_at: deleted_at.into(),
            finalizers: if deleted_at.is_empty() { Vec::new() } else { finalizers.collect() },
            links: annotations.filter_map(link).collect(),
            containers: containers.map(|container| container.str_at("/name").into()).collect(),
        }
    }
}
