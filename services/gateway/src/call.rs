//! What a handler knows of its call: who asks, with which rights, and about which Application.

use std::sync::Arc;

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;
use swell_policy::rbac::Permission;

use crate::{
    Api,
    cache::{Entry, project_of},
    clients::Client,
    error::{Error, Result},
    hub::check_name,
    login::Caller,
    world::World,
};

/// A call is one request's context. A handler gets it beside the typed request.
#[derive(Clone)]
pub struct Call {
    pub api: Arc<Api>,
    pub world: Arc<World>,
    /// The route's gRPC method, as `package.Service/Method`.
    pub rpc: &'static str,
    /// On a public route without a valid token, this is nobody.
    pub caller: Caller,
    pub client: Arc<Client>,
    /// On the routes of one Application or set, this is that object as it was authorised.
    pub app: Arc<Value>,
}

impl Call {
    /// Runs work for the CPU in the client's turn. Whatever grows with the fleet or with an Application belongs here.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let call = self.clone();
        self.client.compute(move || work(&call)).await
    }

    /// The one authorisation check.
    pub fn may(&self, resource: &str, action: &str, object: &str) -> bool {
        self.caller.has_roles() && self.world.rbac.allows(&self.caller.subject, Permission { resource, action, object })
    }

    /// Checks what a request turns out to need beyond its route's permission.
    pub fn require(&self, resource: &str, action: &str, object: &str) -> Result<()> {
        if self.may(resource, action, object) { Ok(()) } else { Err(Error::denied()) }
    }

    pub fn rbac_name(&self, app: &Value) -> String {
        self.world.rbac_name(project_of(app), app.namespace(), app.name())
    }

    pub fn rbac_name_of_set(&self, set: &Value) -> String {
        self.world.rbac_name(project_of_set(set), or(set.namespace(), &self.world.namespace), set.name())
    }

    pub fn may_get(&self, app: &Entry) -> bool {
        self.world.holds_applications(&app.namespace)
            && self.may("applications", "get", &self.world.rbac_name(&app.project, &app.namespace, &app.name))
    }

    /// Whether the generator compiles this Application from a Flux object or a profile.
    pub fn is_compiled(&self, app: &Value) -> bool {
        self.world.projects.get(project_of(app)).is_some_and(|project| project.object.label(names::COMPILED).is_some())
    }

    /// Audits an object that a request changes beside the one that it names.
    pub fn audit_further(&self, object: &str, kind: &str, error: Option<&Error>) {
        let (user, outcome) = (self.caller.username.as_str(), outcome_of(error));
        tracing::info!(user, call = self.rpc, object, kind, outcome, "audit");
    }

    /// Returns the namespace and the name in `name` or `namespace/name`.
    pub fn locate<'a>(&'a self, name: &'a str, namespace: &'a str) -> Result<(&'a str, &'a str)> {
        let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
        let namespace = or(namespace, &self.world.namespace);
        check_name("name", name).and(check_name("namespace", namespace)).map(|()| (namespace, name))
    }
}

pub fn project_of_set(set: &Value) -> &str {
    set.str_at("/spec/template/spec/project")
}

/// A request's text is empty if it was not sent.
pub fn or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.is_empty() { otherwise } else { text }
}

pub fn outcome_of(error: Option<&Error>) -> String {
    error.map_or_else(|| "Ok".into(), |error| format!("{:?}", error.code))
}
