//! Questions about what is live: the tree, and any one object in it.

use std::collections::HashSet;

use swell_bus::Asker;
use swell_manifest::ObjectKey;
use swell_proto::{
    Answer, Edit, EditRequest, ObjectQuestion, ReadRequest, TreeNode, TreeRequest, edit::Write, object_question::Verb,
};
use swell_reconcile::Lock;
use swell_shard::Wire;
use swell_sync::GroupKind;
use tonic::Status;

use super::{Inquiry, send};

fn key_of(node: &TreeNode) -> ObjectKey {
    ObjectKey::require(node.key.clone()).unwrap_or_default()
}

impl Inquiry {
    /// The Application's own live objects, and the orphans around them.
    async fn roots(&self) -> Result<(Vec<ObjectKey>, Vec<ObjectKey>), Status> {
        let targets = self.snapshot.target.as_ref().map(|target| target.targets().clone()).unwrap_or_default();
        let view = self.look(&targets).await?;
        let comparison = self.compare(&targets, &view)?;
        // To name another Application's object in Git gives no right to it.
        let wanted = comparison
            .entries
            .iter()
            .filter(|entry| entry.live.is_some() && entry.held_by.is_none())
            .map(|entry| &entry.target.key)
            .filter(|key| !self.is_of_another_project(key, &view));
        let roots = wanted.chain(comparison.extras.iter().map(|extra| extra.key)).cloned().collect();
        Ok((roots, view.orphans.clone()))
    }

    async fn nodes(&self, roots: &[ObjectKey]) -> Result<Vec<TreeNode>, Status> {
        let request = TreeRequest { cluster: self.caller.cluster.id.clone(), roots: ObjectKey::encode_all(roots) };
        let mut nodes = self.caller.shard.inspector.clone().tree(request).await?.into_inner().nodes;
        // A project that may deploy a Deployment, and no bare Pod, still sees the Deployment's Pods.
        let scope = &self.snapshot.spec.scope;
        // An object with no namespace may own others anywhere, also where the project has no business.
        let namespaces: HashSet<_> = roots.iter().map(|root| &root.namespace).collect();
        nodes.retain(|node| {
            let key = key_of(node);
            let is_plain = namespaces.contains(&key.namespace) && !GroupKind::new("", "Secret").is(&key);
            is_plain || scope.permits(&key).is_ok()
        });
        Ok(nodes)
    }

    pub(super) async fn tree(&self) -> Result<Answer, Status> {
        let (roots, orphans) = self.roots().await?;
        let mut nodes = self.nodes(&roots).await?;
        nodes.extend(self.nodes(&orphans).await?.into_iter().map(|node| TreeNode { orphaned: true, ..node }));
        Ok(Answer { nodes, ..Answer::default() })
    }

    /// The object first, then what lies below it. With `is_loose`, an empty group or namespace matches any.
    async fn find(&self, key: &ObjectKey, is_loose: bool) -> Result<Vec<TreeNode>, Status> {
        let (roots, _) = self.roots().await?;
        let nodes = self.nodes(if roots.contains(key) { std::slice::from_ref(key) } else { &roots }).await?;
        if key.name.is_empty() {
            return Ok(nodes);
        }
        // Parents come before their children.
        let mut uids = HashSet::new();
        let fits = |asked: &str, own: &str| asked == own || (is_loose && asked.is_empty());
        let is_named = |own: ObjectKey| {
            (&key.kind, &key.name) == (&own.kind, &own.name)
                && fits(&key.group, &own.group)
                && fits(&key.namespace, &own.namespace)
        };
        let mut is_within = |node: &TreeNode| {
            (is_named(key_of(node)) || node.parents.iter().any(|parent| uids.contains(parent)))
                && uids.insert(node.uid.clone())
        };
        let found: Vec<_> = nodes.into_iter().filter(|node| is_within(node)).collect();
        if found.is_empty() {
            return Err(Status::invalid_argument(format!(
                "{key} not found as part of application {}",
                self.snapshot.spec.scope.app
            )));
        }
        Ok(found)
    }

    pub(super) async fn about_object(&self, question: ObjectQuestion, asker: &Asker) -> Result<(), Status> {
        let key = ObjectKey::decode(question.key.clone().unwrap_or_default())?;
        let verb = question.verb.clone().ok_or_else(|| Status::unimplemented("this shard does not know that verb"))?;
        let is_logs = matches!(verb, Verb::Logs(_));
        if key.name.is_empty() && !is_logs {
            return Err(Status::invalid_argument("name an object"));
        }
        let mut nodes = self.find(&key, is_logs).await?;
        if is_logs {
            nodes.retain(|node| GroupKind::new("", "Pod").is(&key_of(node)));
        } else {
            nodes.truncate(1);
        }
        let edit = |write| {
            let edit = |node: &TreeNode| Edit {
                key: node.key.clone(),
                version: node.version.clone(),
                uid: node.uid.clone(),
                write: Some(write),
                is_action: false,
            };
            Vec::from_iter(nodes.first().map(edit))
        };
        let read =
            ReadRequest { cluster: self.caller.cluster.id.clone(), nodes: nodes.clone(), question: Some(question) };
        let edits = match verb {
            Verb::Patch(patch) => edit(Write::Patch(patch)),
            Verb::Delete(delete) => edit(swell_shard::delete_edit(&delete)?),
            Verb::RunAction(_) => self.caller.shard.inspector.clone().plan_action(read).await?.into_inner().edits,
            Verb::Get(_) | Verb::Events(_) | Verb::Logs(_) | Verb::ListActions(_) => {
                let mut answers = self.caller.shard.inspector.clone().read(read).await?.into_inner();
                while let Some(answer) = answers.message().await? {
                    send(asker, &answer).await?;
                }
                return Ok(());
            }
        };
        send(asker, &self.edit(edits).await?).await
    }

    async fn edit(&self, edits: Vec<Edit>) -> Result<Answer, Status> {
        let scope = &self.snapshot.spec.scope;
        for edit in &edits {
            scope
                .permits(&ObjectKey::require(edit.key.clone())?)
                .map_err(|error| Status::permission_denied(error.to_string()))?;
        }
        if let Lock::HeldBy(hub) = self.caller.cluster.locks.of(&scope.app) {
            return Err(Status::failed_precondition(format!("another hub holds its objects: {hub}")));
        }
        let sensitive_annotations = scope.settings.sensitive_annotations.clone();
        let request = EditRequest {
            cluster: self.caller.cluster.id.clone(),
            edits,
            sensitive_annotations,
            user: scope.user.clone(),
        };
        Ok(self.caller.shard.editor.clone().edit(request).await?.into_inner())
    }
}
