//! What happens to every request, whatever its transport: login, authorisation, the handler, masking, the audit.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream, stream::BoxStream};
use serde_json::Value;
use swell_cluster::Resource;
use swell_manifest::Object;
use swell_policy::rbac::Permission;
use swell_telemetry::metrics::Counters;
use tracing::Instrument;

use crate::{
    Api,
    cache::{Entry, project_of},
    error::{Code, Error, Result},
    handlers::sets,
    hub::{check_name, without_managed_fields},
    login::{Caller, authenticate, now},
    masking,
    routes::{Access, Route},
    world::World,
};

pub const LOG_OUT: &str = "session.SessionService/Delete";

pub enum Reply {
    One(Value),
    Many(Stream),
}

pub type Stream = BoxStream<'static, Result<Value>>;

impl From<Value> for Reply {
    fn from(answer: Value) -> Self {
        Self::One(answer)
    }
}

impl From<Stream> for Reply {
    fn from(items: Stream) -> Self {
        Self::Many(items)
    }
}

/// A permission that a request needs.
pub struct Need {
    pub resource: &'static str,
    pub action: String,
    pub object: String,
}

impl Need {
    pub fn new(resource: &'static str, action: impl Into<String>, object: impl Into<String>) -> Self {
        Self { resource, action: action.into(), object: object.into() }
    }
}

#[derive(Clone)]
pub struct Call {
    pub api: Arc<Api>,
    pub world: Arc<World>,
    /// That of its route.
    pub rpc: &'static str,
    /// Nobody, on a public route without a valid token.
    pub caller: Caller,
    pub request: Value,
    /// On the routes of one Application or set: that object, as it was authorised.
    pub app: Value,
}

impl Call {
    pub fn text(&self, field: &str) -> &str {
        self.request[field].as_str().unwrap_or_default()
    }

    pub fn texts(&self, field: &str) -> Vec<&str> {
        self.request[field].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub fn flag(&self, field: &str) -> bool {
        self.request[field] == true
    }

    pub fn number(&self, field: &str) -> i64 {
        self.request[field].as_i64().unwrap_or_default()
    }

    /// The one authorisation check.
    pub fn may(&self, resource: &str, action: &str, object: &str) -> bool {
        self.caller.is_somebody()
            && self.world.rbac.allows(&self.caller.subject, Permission { resource, action, object })
    }

    /// For what a request turns out to need beyond its route's permission.
    pub fn require(&self, resource: &str, action: &str, object: &str) -> Result<()> {
        self.may(resource, action, object).then_some(()).ok_or_else(Error::denied)
    }

    pub fn rbac_name(&self, app: &Value) -> String {
        self.world.rbac_name(project_of(app), app.namespace(), app.name())
    }

    pub fn may_get(&self, app: &Entry) -> bool {
        self.world.holds_applications(&app.namespace)
            && self.may("applications", "get", &self.world.rbac_name(&app.project, &app.namespace, &app.name))
    }

    /// For an object that a request changes beside the one that it names.
    pub fn audit_further(&self, object: &str, kind: &str, error: Option<&Error>) {
        let (user, outcome) = (self.caller.username.as_str(), outcome_of(error));
        tracing::info!(user, call = self.rpc, object, kind, outcome, "audit");
    }

    /// The namespace and name in `name` or `namespace/name`.
    pub fn locate<'a>(&'a self, name: &'a str, namespace: &'a str) -> Result<(&'a str, &'a str)> {
        let (namespace, name) = name.split_once('/').unwrap_or((namespace, name));
        let namespace = if namespace.is_empty() { &self.world.namespace } else { namespace };
        check_name("name", name).and(check_name("namespace", namespace)).map(|()| (namespace, name))
    }

    /// Also says which object the request is about, for the audit.
    async fn authorise(&mut self, access: &Access, object: &mut String) -> Result<()> {
        match access {
            Access::Public | Access::Filtered | Access::Own => Ok(()),
            Access::Needs(need) => {
                let Some(need) = need(self)? else { return Ok(()) };
                object.clone_from(&need.object);
                self.require(need.resource, &need.action, &need.object)
            }
            Access::App(resource, action) => self.authorise_app(resource, action, object).await,
            Access::AppAction(action) => self.authorise_app("applications", &action(self), object).await,
            Access::AppObject(verb) => {
                // By default, the right to update or delete an Application does not cover its objects.
                let is_inherited =
                    self.world.setting("server.rbac.disableApplicationFineGrainedRBACInheritance") == "false";
                if is_inherited && self.authorise_app("applications", verb, object).await.is_ok() {
                    return Ok(());
                }
                let action =
                    [*verb, self.text("group"), self.text("kind"), self.text("namespace"), self.text("resourceName")]
                        .join("/");
                self.authorise_app("applications", &action, object).await
            }
            Access::Set(action) => {
                *object = self.text("name").into();
                self.app = sets::find(self).await?.ok_or_else(Error::denied)?;
                self.require("applicationsets", action, &sets::rbac_name(self, &self.app))
            }
        }
    }

    /// Absent is 403, like forbidden. A caller who names a project in which it has the right gets 404 for both.
    async fn authorise_app(&mut self, resource: &str, action: &str, object: &mut String) -> Result<()> {
        let sent = &self.request["application"];
        let first = |texts: [_; 3]| texts.into_iter().find(|text: &&str| !text.is_empty()).unwrap_or_default();
        let name = first([self.text("applicationName"), self.text("name"), sent.name()]);
        let (namespace, name) = self.locate(name, first([self.text("appNamespace"), sent.namespace(), ""]))?;
        let listed = [self.texts("project"), self.texts("projects")].concat();
        let project = if let [only] = listed[..] { only } else { self.text("project") };
        *object = format!("{namespace}/{name}");

        let hidden = if project.is_empty() {
            Error::denied()
        } else {
            self.require(resource, action, &self.world.rbac_name(project, namespace, name))?;
            Error::not_found(format!("applications.argoproj.io {name:?} not found"))
        };
        if !self.world.holds_applications(namespace) {
            return Err(hidden);
        }
        let app = self.api.hub.client.get(&Resource::applications(), namespace, name).await?;
        let app = app.filter(|app| {
            (project.is_empty() || project == project_of(app)) && self.may(resource, action, &self.rbac_name(app))
        });
        self.app = without_managed_fields(app.ok_or(hidden)?);
        *object = self.rbac_name(&self.app);
        Ok(())
    }
}

fn outcome_of(error: Option<&Error>) -> String {
    error.map_or_else(|| "Ok".into(), |error| format!("{:?}", error.code))
}

/// A request whose token has been checked, and whose body is still to be read.
pub struct Admitted {
    route: &'static Route,
    token: String,
    call: Call,
}

pub async fn admit(api: &Arc<Api>, route: &'static Route, token: &str) -> Result<Admitted> {
    let world = api.world()?;
    let caller = match authenticate(api, &world, token).await {
        // A logout must not seem to succeed while its token cannot be checked.
        Err(error) if route.rpc == LOG_OUT && error.code != Code::Unauthenticated => return Err(error),
        Err(_) if matches!(route.access, Access::Public) => Caller::default(),
        caller => caller?,
    };
    let call = Call { api: api.clone(), world, rpc: route.rpc, caller, request: Value::Null, app: Value::Null };
    Ok(Admitted { route, token: token.to_owned(), call })
}

static HANDLED: Counters = Counters::new(
    "grpc_server_handled_total",
    "Calls of the API that were admitted, by whichever transport.",
    &["grpc_service", "grpc_method", "grpc_code"],
);

impl Admitted {
    pub fn is_signed_in(&self) -> bool {
        self.call.caller.is_somebody()
    }

    pub async fn run(mut self, request: Value) -> Result<Reply> {
        self.call.request = request;
        let span = tracing::info_span!("api", rpc = self.route.rpc);
        if !self.route.is_mutation() {
            return self.answer().instrument(span).await;
        }
        // A client that hangs up must not stop a change halfway, or keep it out of the audit.
        tokio::spawn(self.answer().instrument(span)).await?
    }

    async fn answer(mut self) -> Result<Reply> {
        let mut object = String::new();
        let reply = async {
            self.call.authorise(&self.route.access, &mut object).await?;
            masking::restore(&mut self.call).await?;
            (self.route.handler)(self.call.clone()).await
        };
        let reply = reply.await;
        let (service, method) = self.route.rpc.split_once('/').unwrap_or_default();
        let code = reply.as_ref().err().map_or("OK".into(), |error| format!("{:?}", error.code));
        HANDLED.add(&[service, method, &code], 1);
        if self.route.is_mutation() {
            self.audit(&object, reply.as_ref().err());
        }
        Ok(match reply? {
            Reply::One(answer) => Reply::One(masking::answer(&self.call, answer)),
            Reply::Many(items) => {
                let mut call = self.call.clone();
                let masked = items.map(move |item| {
                    // The caller's rights may have changed since the stream began.
                    call.world = call.api.world()?;
                    Ok(masking::answer(&call, item?))
                });
                Reply::Many(self.while_authorised(masked.boxed()))
            }
        })
    }

    /// Holds only names. The rest of the body, and an error's message, may hold a credential.
    fn audit(&self, object: &str, error: Option<&Error>) {
        let Call { caller, world, .. } = &self.call;
        // A login is logged under its account, if there is one: an unknown name may be a mistyped password.
        let account = Some(self.call.text("username")).filter(|name| world.accounts.contains_key(*name));
        let user = account.unwrap_or(&caller.username);
        let outcome = outcome_of(error);
        let object = &object[..object.floor_char_boundary(1000)];
        let [kind, resource, action] = ["kind", "resourceName", "action"]
            .map(|field| Some(self.call.text(field)).filter(|text| (1..300).contains(&text.len())));
        tracing::info!(user, call = self.route.rpc, object, kind, resource, action, outcome, "audit");
    }

    fn while_authorised(self, items: Stream) -> Stream {
        let ended = Box::pin(self.until_refused());
        let items = stream::unfold(Some((items, ended)), |state| async {
            let (mut items, mut ended) = state?;
            tokio::select! {
                biased;
                error = &mut ended => Some((Err(error), None)),
                item = items.next() => item.map(|item| (item, Some((items, ended)))),
            }
        });
        items.boxed()
    }

    /// Checks the token and the permission again whenever the settings change, and when the token expires.
    async fn until_refused(self) -> Error {
        let Self { route, token, mut call } = self;
        let api = call.api.clone();
        let mut worlds = api.world.clone();
        loop {
            let is_current = worlds.borrow_and_update().as_ref().is_some_and(|world| Arc::ptr_eq(world, &call.world));
            let left = call.caller.expires.map_or(Duration::MAX, |at| Duration::from_secs((at - now()).max(1) as u64));
            if is_current {
                tokio::select! {
                    _ = worlds.changed() => {}
                    // The Application may also have moved to another project.
                    () = tokio::time::sleep(left.min(Duration::from_secs(60))) => {}
                    () = api.context.shutdown.cancelled() => {}
                }
            }
            if api.context.shutdown.is_cancelled() {
                return Error::unavailable("the gateway is stopping: connect again");
            }
            let checked = async {
                call.world = api.world()?;
                call.caller = authenticate(&api, &call.world, &token).await?;
                call.authorise(&route.access, &mut String::new()).await
            };
            if let Err(error) = checked.await {
                return error;
            }
        }
    }
}
