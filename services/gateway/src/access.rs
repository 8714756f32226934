//! Authorisation. A route says what its request needs, and [`authorise`] checks that before the handler runs.

use serde_json::Value;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_proto::ObjectKey;

use crate::{
    cache::project_of,
    call::{Call, or},
    error::{Error, Result},
    handlers::sets,
    hub::without_managed_fields,
    requests::{application, swell},
};

/// This says who may call a route whose request is an `R`.
pub enum Access<R> {
    /// The route needs no token.
    Public,
    /// The route tells the caller about itself.
    Own,
    /// The route answers with a list, which holds only what the caller may get.
    Filtered,
    Needs(fn(&Call, &R) -> Result<Need>),
}

/// A need is the permission that one request must have.
pub enum Need {
    Nothing,
    /// A resource and an action, on an object of the policy.
    Permission(&'static str, &'static str, String),
    /// A resource and an action, on an Application.
    Application(&'static str, String, ApplicationName),
    /// `update` or `delete`, on one of an Application's objects.
    LiveObject(&'static str, ObjectKey, ApplicationName),
    Set {
        action: &'static str,
        name: String,
        namespace: String,
    },
}

/// A request names an Application by these. Only the name is required.
pub struct ApplicationName {
    name: String,
    namespace: String,
    project: String,
}

impl ApplicationName {
    fn new(name: &str, namespace: &str, project: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into(), project: project.into() }
    }
}

/// The request is about one Application.
pub trait NamesApplication {
    fn application_name(&self) -> ApplicationName;
}

macro_rules! names_application {
    ($field:ident: $($request:ty),*) => {$(
        impl NamesApplication for $request {
            fn application_name(&self) -> ApplicationName {
                ApplicationName::new(&self.$field, &self.app_namespace, &self.project)
            }
        }
    )*};
}

names_application!(application_name: application::ResourcesQuery);
names_application!(app_name: application::ServerSideDiffQuery);
names_application!(name:
    application::ActionRequest, application::DeleteRequest, application::EventsQuery, application::LogsQuery,
    application::ManifestQuery, application::Name, application::PatchRequest, application::ResourceDeleteRequest,
    application::ResourcePatchRequest, application::ResourceRequest, application::RevisionQuery,
    application::RollbackRequest, application::SyncRequest, application::UpdateSpecRequest,
    swell::ApplicationName, swell::PlanQuery
);

impl NamesApplication for application::Query {
    fn application_name(&self) -> ApplicationName {
        let projects: Vec<_> = self.project.iter().chain(&self.projects).collect();
        let project = if let [only] = projects[..] { only.as_str() } else { "" };
        ApplicationName::new(&self.name, &self.app_namespace, project)
    }
}

impl NamesApplication for application::Upload {
    fn application_name(&self) -> ApplicationName {
        let query = self.query.clone().unwrap_or_default();
        ApplicationName::new(&query.name, &query.app_namespace, &query.project)
    }
}

impl NamesApplication for application::UpdateRequest {
    fn application_name(&self) -> ApplicationName {
        ApplicationName::new(or(&self.name, self.application.name()), self.application.namespace(), &self.project)
    }
}

impl Need {
    pub fn on_application(action: impl Into<String>, request: &impl NamesApplication) -> Result<Self> {
        Ok(Self::Application("applications", action.into(), request.application_name()))
    }
}

/// Checks a need, and puts the Application or set that it is about into the call. `object` is set for the audit, even
/// if the check fails.
pub async fn authorise(call: &mut Call, need: Need, object: &mut String) -> Result<()> {
    let app = match need {
        Need::Nothing => return Ok(()),
        Need::Permission(resource, action, name) => {
            *object = name;
            // What is to be created comes from the request, so this refusal tells nothing of what exists.
            let refusal = |error: Error| match action {
                "create" => Error::new(error.code, format!("{}: {resource}, {action}", error.message)),
                _ => error,
            };
            return call.require(resource, action, object).map_err(refusal);
        }
        Need::Application(resource, action, name) => application(call, resource, &action, &name, object).await?,
        Need::LiveObject(verb, key, name) => live_object(call, verb, &key, &name, object).await?,
        Need::Set { action, name, namespace } => {
            object.clone_from(&name);
            sets::authorise(call, action, &name, &namespace).await?
        }
    };
    call.app = without_managed_fields(app).into();
    Ok(())
}

/// Absent is 403, like forbidden. A caller who names a project in which it has the right gets 404 for both.
async fn application(
    call: &Call,
    resource: &str,
    action: &str,
    named: &ApplicationName,
    object: &mut String,
) -> Result<Value> {
    let (namespace, name) = call.locate(&named.name, &named.namespace)?;
    let project = named.project.as_str();
    *object = format!("{namespace}/{name}");

    let hidden = if project.is_empty() {
        Error::denied()
    } else {
        call.require(resource, action, &call.world.rbac_name(project, namespace, name))?;
        Error::not_found(format!("applications.argoproj.io {name:?} not found"))
    };
    if !call.world.holds_applications(namespace) {
        return Err(hidden);
    }
    let app = call.api.hub.client.get(&Resource::applications(), namespace, name).await?;
    let is_allowed = |app: &Value| {
        (project.is_empty() || project == project_of(app)) && call.may(resource, action, &call.rbac_name(app))
    };
    let app = app.filter(is_allowed).ok_or(hidden)?;
    *object = call.rbac_name(&app);
    Ok(app)
}

async fn live_object(
    call: &Call,
    verb: &str,
    key: &ObjectKey,
    named: &ApplicationName,
    object: &mut String,
) -> Result<Value> {
    // By default, the right to update or delete an Application does not cover its objects.
    let is_inherited = call.world.setting("server.rbac.disableApplicationFineGrainedRBACInheritance") == "false";
    if is_inherited && let Ok(app) = application(call, "applications", verb, named, object).await {
        return Ok(app);
    }
    let ObjectKey { group, kind, namespace, name } = key;
    application(call, "applications", &format!("{verb}/{group}/{kind}/{namespace}/{name}"), named, object).await
}
