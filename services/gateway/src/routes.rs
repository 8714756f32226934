//! Every route: its gRPC method, its REST form, who may call it, and its handler.
//!
//! To add a method, declare it in `proto/argocd`, write a handler that takes its request, and list it here.

use axum::http::Method;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    access::{
        Access::{self, Filtered, Needs, Own, Public},
        NamesApplication, Need,
    },
    call::Call,
    error::{Error, Result},
    handlers::{
        accounts, applications, automation, diagnosis, fleet, flux, lists, logs, objects, operations, overview,
        previews, profiles, projects, registered, session, sets,
    },
    reply::Reply,
    requests,
};

/// A route is one method of the API.
pub struct Route {
    /// `package.Service/Method`.
    pub rpc: &'static str,
    http: &'static str,
    /// The request's field that a REST body fills; `*` for the whole request.
    pub body: Option<&'static str>,
    pub is_public: bool,
    /// Reads JSON that fits the method's message as its Rust type.
    pub decode: fn(Value) -> Result<Decoded>,
}

/// This is a typed request, bound to its route's permission and handler.
pub struct Decoded {
    pub need: NeedOf,
    pub handle: Box<dyn FnOnce(Call) -> BoxFuture<'static, Result<Reply>> + Send>,
}

/// This function says what a request needs. A stream calls it again whenever the settings change.
pub type NeedOf = Box<dyn Fn(&Call) -> Result<Need> + Send + Sync>;

fn decode<R, F, T>(json: Value, access: Access<R>, handler: fn(Call, R) -> F) -> Result<Decoded>
where
    R: DeserializeOwned + Clone + Send + Sync + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
    T: Into<Reply> + 'static,
{
    // The parser's own message may quote a password.
    let request: R =
        serde_json::from_value(json).map_err(|_| Error::invalid("the request does not fit its message"))?;
    let need: NeedOf = match access {
        Public | Own | Filtered => Box::new(|_| Ok(Need::Nothing)),
        Needs(need) => {
            let request = request.clone();
            Box::new(move |call| need(call, &request))
        }
    };
    Ok(Decoded { need, handle: Box::new(move |call| handler(call, request).map_ok(T::into).boxed()) })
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
    ($($package:ident.$service:ident {
        $($method:ident $http:literal $(body $body:literal)?, $access:expr => $handler:path;)*
    })*) => {
        &[$($({
            const ACCESS: Access<requests::$package::$service::$method> = $access;
            Route {
                rpc: concat!(stringify!($package), ".", stringify!($service), "/", stringify!($method)),
                http: $http,
                body: routes!(@body $($body)?),
                is_public: matches!(ACCESS, Public),
                decode: |json| decode(json, ACCESS, $handler),
            }
        },)*)*]
    };
    (@body) => { None };
    (@body $body:literal) => { Some($body) };
}

fn get_app(_: &Call, request: &impl NamesApplication) -> Result<Need> {
    Need::on_application("get", request)
}

fn update_app(_: &Call, request: &impl NamesApplication) -> Result<Need> {
    Need::on_application("update", request)
}

fn sync_app(_: &Call, request: &impl NamesApplication) -> Result<Need> {
    Need::on_application("sync", request)
}

pub static ROUTES: &[Route] = routes! {
    version.VersionService {
        Version "GET /api/version", Public => session::version;
    }
    cluster.SettingsService {
        Get "GET /api/v1/settings", Public => session::settings;
    }
    session.SessionService {
        Create "POST /api/v1/session" body "*", Public => session::log_in;
        Delete "DELETE /api/v1/session", Public => session::log_out;
        GetUserInfo "GET /api/v1/session/userinfo", Public => session::user;
    }
    account.AccountService {
        CanI "GET /api/v1/account/can-i/{resource}/{action}/{*subresource}", Own => accounts::can_i;
        ListAccounts "GET /api/v1/account", Filtered => accounts::list;
        GetAccount "GET /api/v1/account/{name}",
            Needs(|call, request| accounts::need(call, "get", &request.name)) => accounts::get;
        UpdatePassword "PUT /api/v1/account/password" body "*",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::update_password;
        CreateToken "POST /api/v1/account/{name}/token" body "*",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::create_token;
        DeleteToken "DELETE /api/v1/account/{name}/token/{id}",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::delete_token;
    }
    application.ApplicationService {
        List "GET /api/v1/applications", Filtered => lists::list;
        Watch "GET /api/v1/stream/applications", Filtered => lists::watch;
        Create "POST /api/v1/applications" body "application",
            Needs(applications::need_create) => applications::create;
        Get "GET /api/v1/applications/{name}", Needs(get_app) => applications::get;
        Update "PUT /api/v1/applications/{name}" body "application", Needs(update_app) => applications::update;
        UpdateSpec "PUT /api/v1/applications/{name}/spec" body "spec", Needs(update_app) => applications::update_spec;
        Patch "PATCH /api/v1/applications/{name}" body "*", Needs(update_app) => applications::patch;
        Delete "DELETE /api/v1/applications/{name}",
            Needs(|_, request| Need::on_application("delete", request)) => applications::delete;

        Sync "POST /api/v1/applications/{name}/sync" body "*", Needs(sync_app) => operations::sync;
        Rollback "POST /api/v1/applications/{name}/rollback" body "*",
            Needs(|call, request| Need::on_application(operations::rollback_action(call), request)) => operations::rollback;
        TerminateOperation "DELETE /api/v1/applications/{name}/operation", Needs(sync_app) => operations::terminate;
        GetApplicationSyncWindows "GET /api/v1/applications/{name}/syncwindows", Needs(get_app) => operations::windows;

        GetManifests "GET /api/v1/applications/{name}/manifests", Needs(get_app) => previews::manifests;
        RevisionMetadata "GET /api/v1/applications/{name}/revisions/{revision}/metadata",
            Needs(get_app) => previews::commit;
        ManagedResources "GET /api/v1/applications/{applicationName}/managed-resources",
            Needs(get_app) => previews::diff;

        ResourceTree "GET /api/v1/applications/{applicationName}/resource-tree", Needs(get_app) => objects::tree;
        WatchResourceTree "GET /api/v1/stream/applications/{applicationName}/resource-tree",
            Needs(get_app) => objects::watch_tree;
        GetResource "GET /api/v1/applications/{name}/resource", Needs(get_app) => objects::get;
        PatchResource "POST /api/v1/applications/{name}/resource" body "patch",
            Needs(objects::need_patch) => objects::patch;
        DeleteResource "DELETE /api/v1/applications/{name}/resource",
            Needs(objects::need_delete) => objects::delete;
        ListResourceActions "GET /api/v1/applications/{name}/resource/actions", Needs(get_app) => objects::actions;
        RunResourceAction "POST /api/v1/applications/{name}/resource/actions" body "action",
            Needs(objects::need_action) => objects::run_action;
        RunResourceActionV2 "POST /api/v1/applications/{name}/resource/actions/v2" body "*",
            Needs(objects::need_action) => objects::run_action;
        ListResourceEvents "GET /api/v1/applications/{name}/events", Needs(get_app) => objects::events;
        PodLogs "GET /api/v1/applications/{name}/logs", Needs(logs::need) => logs::follow;
        PodLogs "GET /api/v1/applications/{name}/pods/{podName}/logs", Needs(logs::need) => logs::follow;
    }
    swell.PlanService {
        Plan "GET /api/v1/applications/{name}/plan", Needs(get_app) => previews::plan;
        PlanSet "GET /api/v1/applicationsets/{name}/plan",
            Needs(|_, request| sets::need("get", &request.name, "")) => previews::plan_set;
    }
    swell.ViewService {
        Diagnose "GET /api/v1/applications/{name}/diagnosis", Needs(get_app) => diagnosis::get;
        WatchOverview "GET /api/v1/stream/applications/{name}/overview", Needs(get_app) => overview::watch;
        Fleet "GET /api/v1/fleet", Filtered => fleet::get;
        WatchFleet "GET /api/v1/stream/fleet", Filtered => fleet::watch;
    }
    swell.AutomationService {
        Suspend "POST /api/v1/applications/{name}/suspend" body "*", Needs(update_app) => automation::suspend;
        Resume "POST /api/v1/applications/{name}/resume" body "*", Needs(update_app) => automation::resume;
    }
    swell.FluxService {
        Get "GET /api/v1/flux/{kind}/{namespace}/{name}",
            Needs(|_, request| flux::need("get", &request.namespace, &request.name)) => flux::page::get;
        Watch "GET /api/v1/stream/flux/{kind}/{namespace}/{name}",
            Needs(|_, request| flux::need("get", &request.namespace, &request.name)) => flux::page::watch;
        Reconcile "POST /api/v1/flux/{kind}/{namespace}/{name}/reconcile" body "*",
            Needs(|_, request| flux::need("sync", &request.namespace, &request.name)) => flux::verbs::reconcile;
        Suspend "POST /api/v1/flux/{kind}/{namespace}/{name}/suspend" body "*",
            Needs(|_, request| flux::need("update", &request.namespace, &request.name)) => flux::verbs::suspend;
        Resume "POST /api/v1/flux/{kind}/{namespace}/{name}/resume" body "*",
            Needs(|_, request| flux::need("update", &request.namespace, &request.name)) => flux::verbs::resume;
    }
    swell.ProfileService {
        Grid "GET /api/v1/profiles", Filtered => profiles::get;
        WatchGrid "GET /api/v1/stream/profiles", Filtered => profiles::watch;
    }
    swell.SetService {
        List "GET /api/v1/applicationsets", Filtered => sets::list;
        Create "POST /api/v1/applicationsets" body "applicationset", Needs(sets::need_create) => sets::create;
        Get "GET /api/v1/applicationsets/{name}",
            Needs(|_, request| sets::need("get", &request.name, &request.appset_namespace)) => sets::get;
        Delete "DELETE /api/v1/applicationsets/{name}",
            Needs(|_, request| sets::need("delete", &request.name, &request.appset_namespace)) => sets::delete;
    }
    project.ProjectService {
        List "GET /api/v1/projects", Filtered => projects::list;
        Create "POST /api/v1/projects" body "*",
            Needs(|_, request| projects::need("create", request)) => projects::create;
        Get "GET /api/v1/projects/{name}", Needs(|_, request| projects::need("get", request)) => projects::get;
        GetDetailedProject "GET /api/v1/projects/{name}/detailed",
            Needs(|_, request| projects::need("get", request)) => projects::detailed;
        Update "PUT /api/v1/projects/{name}" body "*",
            Needs(|_, request| projects::need("update", request)) => projects::update;
        Delete "DELETE /api/v1/projects/{name}",
            Needs(|_, request| projects::need("delete", request)) => projects::delete;
        CreateToken "POST /api/v1/projects/{project}/roles/{role}/token" body "*",
            Needs(|_, request| projects::need("update", request)) => projects::create_token;
        DeleteToken "DELETE /api/v1/projects/{project}/roles/{role}/token/{iat}",
            Needs(|_, request| projects::need("update", request)) => projects::delete_token;
    }
    cluster.ClusterService {
        List "GET /api/v1/clusters", Filtered => registered::list;
        Create "POST /api/v1/clusters" body "cluster",
            Needs(registered::need_create) => registered::create;
        Get "GET /api/v1/clusters/{id.value}",
            Needs(|call, request| registered::need(call, "get", request)) => registered::get;
        Update "PUT /api/v1/clusters/{id.value}" body "cluster",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        Delete "DELETE /api/v1/clusters/{id.value}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
    }
    repository.RepositoryService {
        ListRepositories "GET /api/v1/repositories", Filtered => registered::list;
        CreateRepository "POST /api/v1/repositories" body "repo",
            Needs(registered::need_create) => registered::create;
        Get "GET /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "get", request)) => registered::get;
        UpdateRepository "PUT /api/v1/repositories/{repo}" body "repository",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        DeleteRepository "DELETE /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
    }
    repocreds.RepoCredsService {
        ListRepositoryCredentials "GET /api/v1/repocreds", Filtered => registered::list;
        CreateRepositoryCredentials "POST /api/v1/repocreds" body "creds",
            Needs(registered::need_create) => registered::create;
        UpdateRepositoryCredentials "PUT /api/v1/repocreds/{url}" body "creds",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        DeleteRepositoryCredentials "DELETE /api/v1/repocreds/{url}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
    }
};
