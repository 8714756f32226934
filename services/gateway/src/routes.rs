//! Every route: its gRPC method, its REST form, who may call it, and its handler.

use axum::http::Method;
use futures::{FutureExt, future::BoxFuture};

use self::Access::{App, AppAction, AppObject, Filtered, Needs, Own, Public, Set};
use crate::{
    call::{Call, Need, Reply},
    error::Result,
    handlers::{
        accounts, applications, automation, diagnosis, fleet, flux,
        kinds::{Clusters, Repositories, Templates},
        lists, logs, objects, operations, overview, previews, profiles, projects, registered, session, sets,
    },
};

/// Checked by [`crate::call`] before the handler runs.
pub enum Access {
    /// Needs no token.
    Public,
    /// Tells the caller about itself.
    Own,
    /// A list, which holds only what the caller may get.
    Filtered,
    /// This resource and action, on the Application that the request names.
    App(&'static str, &'static str),
    /// The same, with an action that depends on the request.
    AppAction(fn(&Call) -> String),
    /// `update` or `delete`, on one of the Application's objects.
    AppObject(&'static str),
    /// This action, on the ApplicationSet that the request names.
    Set(&'static str),
    /// None where an account acts on itself.
    Needs(fn(&Call) -> Result<Option<Need>>),
}

pub struct Route {
    /// `package.Service/Method`.
    pub rpc: &'static str,
    http: &'static str,
    /// The request's field that a REST body fills; `*` for the whole request.
    pub body: Option<&'static str>,
    pub access: Access,
    pub handler: fn(Call) -> BoxFuture<'static, Result<Reply>>,
}

impl Route {
    pub fn method(&self) -> Method {
        self.http.split(' ').next().and_then(|method| method.parse().ok()).unwrap_or_default()
    }

    pub fn path(&self) -> &'static str {
        self.http.rsplit(' ').next().unwrap_or_default()
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.path()
            .split('/')
            .filter_map(|part| Some(part.strip_prefix('{')?.strip_suffix('}')?.trim_start_matches('*')))
    }

    pub fn is_mutation(&self) -> bool {
        self.method() != Method::GET
    }
}

macro_rules! routes {
    ($($service:literal { $($method:literal $http:literal $(body $body:literal)?, $access:expr => $handler:path;)* })*) => {
        &[$($(Route {
            rpc: concat!($service, "/", $method),
            http: $http,
            body: routes!(@body $($body)?),
            access: $access,
            handler: |call| $handler(call).map(|reply| reply.map(Reply::from)).boxed(),
        },)*)*]
    };
    (@body) => { None };
    (@body $body:literal) => { Some($body) };
}

const GET: Access = App("applications", "get");
const UPDATE: Access = App("applications", "update");
const SYNC: Access = App("applications", "sync");

pub static ROUTES: &[Route] = routes! {
    "version.VersionService" {
        "Version" "GET /api/version", Public => session::version;
    }
    "cluster.SettingsService" {
        "Get" "GET /api/v1/settings", Public => session::settings;
    }
    "session.SessionService" {
        "Create" "POST /api/v1/session" body "*", Public => session::log_in;
        "Delete" "DELETE /api/v1/session", Public => session::log_out;
        "GetUserInfo" "GET /api/v1/session/userinfo", Public => session::user;
    }
    "account.AccountService" {
        "CanI" "GET /api/v1/account/can-i/{resource}/{action}/{*subresource}", Own => accounts::can_i;
        "ListAccounts" "GET /api/v1/account", Filtered => accounts::list;
        "GetAccount" "GET /api/v1/account/{name}", Needs(|call| accounts::need(call, "get")) => accounts::get;
        "UpdatePassword" "PUT /api/v1/account/password" body "*",
            Needs(|call| accounts::need(call, "update")) => accounts::update_password;
        "CreateToken" "POST /api/v1/account/{name}/token" body "*",
            Needs(|call| accounts::need(call, "update")) => accounts::create_token;
        "DeleteToken" "DELETE /api/v1/account/{name}/token/{id}",
            Needs(|call| accounts::need(call, "update")) => accounts::delete_token;
    }
    "application.ApplicationService" {
        "List" "GET /api/v1/applications", Filtered => lists::list;
        "Watch" "GET /api/v1/stream/applications", Filtered => lists::watch;
        "Create" "POST /api/v1/applications" body "application",
            Needs(applications::need_create) => applications::create;
        "Get" "GET /api/v1/applications/{name}", GET => applications::get;
        "Update" "PUT /api/v1/applications/{name}" body "application", UPDATE => applications::update;
        "UpdateSpec" "PUT /api/v1/applications/{name}/spec" body "spec", UPDATE => applications::update_spec;
        "Patch" "PATCH /api/v1/applications/{name}" body "*", UPDATE => applications::patch;
        "Delete" "DELETE /api/v1/applications/{name}", App("applications", "delete") => applications::delete;

        "Sync" "POST /api/v1/applications/{name}/sync" body "*", SYNC => operations::sync;
        "Rollback" "POST /api/v1/applications/{name}/rollback" body "*",
            AppAction(operations::rollback_action) => operations::rollback;
        "TerminateOperation" "DELETE /api/v1/applications/{name}/operation", SYNC => operations::terminate;
        "GetApplicationSyncWindows" "GET /api/v1/applications/{name}/syncwindows", GET => operations::windows;

        "GetManifests" "GET /api/v1/applications/{name}/manifests", GET => previews::manifests;
        "RevisionMetadata" "GET /api/v1/applications/{name}/revisions/{revision}/metadata", GET => previews::commit;
        "ManagedResources" "GET /api/v1/applications/{applicationName}/managed-resources", GET => previews::diff;

        "ResourceTree" "GET /api/v1/applications/{applicationName}/resource-tree", GET => objects::tree;
        "WatchResourceTree" "GET /api/v1/stream/applications/{applicationName}/resource-tree",
            GET => objects::watch_tree;
        "GetResource" "GET /api/v1/applications/{name}/resource", GET => objects::get;
        "PatchResource" "POST /api/v1/applications/{name}/resource" body "patch",
            AppObject("update") => objects::patch;
        "DeleteResource" "DELETE /api/v1/applications/{name}/resource",
            AppObject("delete") => objects::delete;
        "ListResourceActions" "GET /api/v1/applications/{name}/resource/actions", GET => objects::actions;
        "RunResourceAction" "POST /api/v1/applications/{name}/resource/actions" body "action",
            AppAction(objects::run_action_name) => objects::run_action;
        "RunResourceActionV2" "POST /api/v1/applications/{name}/resource/actions/v2" body "*",
            AppAction(objects::run_action_name) => objects::run_action;
        "ListResourceEvents" "GET /api/v1/applications/{name}/events", GET => objects::events;
        "PodLogs" "GET /api/v1/applications/{name}/logs", App("logs", "get") => logs::follow;
        "PodLogs" "GET /api/v1/applications/{name}/pods/{podName}/logs", App("logs", "get") => logs::follow;
    }
    "swell.PlanService" {
        "Plan" "GET /api/v1/applications/{name}/plan", GET => previews::plan;
        "PlanSet" "GET /api/v1/applicationsets/{name}/plan", Set("get") => previews::plan_set;
    }
    "swell.ViewService" {
        "Diagnose" "GET /api/v1/applications/{name}/diagnosis", GET => diagnosis::get;
        "WatchOverview" "GET /api/v1/stream/applications/{name}/overview", GET => overview::watch;
        "Fleet" "GET /api/v1/fleet", Filtered => fleet::get;
        "WatchFleet" "GET /api/v1/stream/fleet", Filtered => fleet::watch;
    }
    "swell.AutomationService" {
        "Suspend" "POST /api/v1/applications/{name}/suspend" body "*", UPDATE => automation::suspend;
        "Resume" "POST /api/v1/applications/{name}/resume" body "*", UPDATE => automation::resume;
    }
    "swell.FluxService" {
        "Get" "GET /api/v1/flux/{kind}/{namespace}/{name}", Needs(|call| flux::need(call, "get")) => flux::page::get;
        "Watch" "GET /api/v1/stream/flux/{kind}/{namespace}/{name}",
            Needs(|call| flux::need(call, "get")) => flux::page::watch;
        "Reconcile" "POST /api/v1/flux/{kind}/{namespace}/{name}/reconcile" body "*",
            Needs(|call| flux::need(call, "sync")) => flux::verbs::reconcile;
        "Suspend" "POST /api/v1/flux/{kind}/{namespace}/{name}/suspend" body "*",
            Needs(|call| flux::need(call, "update")) => flux::verbs::suspend;
        "Resume" "POST /api/v1/flux/{kind}/{namespace}/{name}/resume" body "*",
            Needs(|call| flux::need(call, "update")) => flux::verbs::resume;
    }
    "swell.ProfileService" {
        "Grid" "GET /api/v1/profiles", Filtered => profiles::get;
        "WatchGrid" "GET /api/v1/stream/profiles", Filtered => profiles::watch;
    }
    "swell.SetService" {
        "List" "GET /api/v1/applicationsets", Filtered => sets::list;
        "Create" "POST /api/v1/applicationsets" body "applicationset", Needs(sets::need_create) => sets::create;
        "Get" "GET /api/v1/applicationsets/{name}", Set("get") => sets::get;
        "Delete" "DELETE /api/v1/applicationsets/{name}", Set("delete") => sets::delete;
    }
    "project.ProjectService" {
        "List" "GET /api/v1/projects", Filtered => projects::list;
        "Create" "POST /api/v1/projects" body "*", Needs(|call| projects::need(call, "create")) => projects::create;
        "Get" "GET /api/v1/projects/{name}", Needs(|call| projects::need(call, "get")) => projects::get;
        "GetDetailedProject" "GET /api/v1/projects/{name}/detailed",
            Needs(|call| projects::need(call, "get")) => projects::detailed;
        "Update" "PUT /api/v1/projects/{name}" body "*",
            Needs(|call| projects::need(call, "update")) => projects::update;
        "Delete" "DELETE /api/v1/projects/{name}", Needs(|call| projects::need(call, "delete")) => projects::delete;
        "CreateToken" "POST /api/v1/projects/{project}/roles/{role}/token" body "*",
            Needs(|call| projects::need(call, "update")) => projects::create_token;
        "DeleteToken" "DELETE /api/v1/projects/{project}/roles/{role}/token/{iat}",
            Needs(|call| projects::need(call, "update")) => projects::delete_token;
    }
    "cluster.ClusterService" {
        "List" "GET /api/v1/clusters", Filtered => registered::list::<Clusters>;
        "Create" "POST /api/v1/clusters" body "cluster",
            Needs(registered::need_create::<Clusters>) => registered::create::<Clusters>;
        "Get" "GET /api/v1/clusters/{id.value}",
            Needs(|call| registered::need::<Clusters>(call, "get")) => registered::get::<Clusters>;
        "Update" "PUT /api/v1/clusters/{id.value}" body "cluster",
            Needs(|call| registered::need::<Clusters>(call, "update")) => registered::update::<Clusters>;
        "Delete" "DELETE /api/v1/clusters/{id.value}",
            Needs(|call| registered::need::<Clusters>(call, "delete")) => registered::delete::<Clusters>;
    }
    "repository.RepositoryService" {
        "ListRepositories" "GET /api/v1/repositories", Filtered => registered::list::<Repositories>;
        "CreateRepository" "POST /api/v1/repositories" body "repo",
            Needs(registered::need_create::<Repositories>) => registered::create::<Repositories>;
        "Get" "GET /api/v1/repositories/{repo}",
            Needs(|call| registered::need::<Repositories>(call, "get")) => registered::get::<Repositories>;
        "UpdateRepository" "PUT /api/v1/repositories/{repo}" body "repository",
            Needs(|call| registered::need::<Repositories>(call, "update")) => registered::update::<Repositories>;
        "DeleteRepository" "DELETE /api/v1/repositories/{repo}",
            Needs(|call| registered::need::<Repositories>(call, "delete")) => registered::delete::<Repositories>;
    }
    "repocreds.RepoCredsService" {
        "ListRepositoryCredentials" "GET /api/v1/repocreds", Filtered => registered::list::<Templates>;
        "CreateRepositoryCredentials" "POST /api/v1/repocreds" body "creds",
            Needs(registered::need_create::<Templates>) => registered::create::<Templates>;
        "UpdateRepositoryCredentials" "PUT /api/v1/repocreds/{url}" body "creds",
            Needs(|call| registered::need::<Templates>(call, "update")) => registered::update::<Templates>;
        "DeleteRepositoryCredentials" "DELETE /api/v1/repocreds/{url}",
            Needs(|call| registered::need::<Templates>(call, "delete")) => registered::delete::<Templates>;
    }
};
