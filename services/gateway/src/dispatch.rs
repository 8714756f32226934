//! What happens to every request, whatever its transport: login, decoding, authorisation, the handler, the audit.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream, stream::BoxStream};
use serde::Deserialize;
use serde_json::Value;
use swell_pool::panics::catch_async;
use swell_telemetry::metrics::Counters;
use tracing::Instrument;

use crate::{
    Api,
    access::authorise,
    call::{Call, outcome_of},
    error::{Code, Error, Result},
    following::with_newer_policy,
    login::{Caller, authenticate, now},
    masking::Answer,
    reply::Reply,
    routes::{Decoded, NeedOf, Route},
};

pub const LOG_OUT: &str = "session.SessionService/Delete";

static HANDLED: Counters = Counters::new(
    "grpc_server_handled_total",
    "Calls of the API that were admitted, by whichever transport.",
    &["grpc_service", "grpc_method", "grpc_code"],
);

static RECEIVED: Counters = Counters::new(
    "grpc_server_msg_received_total",
    "Requests of the API that were admitted and read, by whichever transport.",
    &["grpc_service", "grpc_method"],
);

/// This is a request whose token has been checked, and whose body is still to be read.
pub struct Admitted {
    route: &'static Route,
    token: String,
    call: Call,
}

/// The audit takes these fields from whichever request has them. The others may hold a credential.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Audited {
    username: String,
    kind: String,
    resource_name: String,
    action: String,
}

pub async fn admit(api: &Arc<Api>, route: &'static Route, token: &str) -> Result<Admitted> {
    let world = api.world()?;
    let caller = match authenticate(api, &world, token).await {
        // A logout must not seem to succeed while its token cannot be checked.
        Err(error) if route.rpc == LOG_OUT && error.code != Code::Unauthenticated => return Err(error),
        Err(_) if route.is_public => Caller { is_anonymous: world.allows_anonymous(), ..Caller::default() },
        // The name gives them a share of their own, apart from that of logins.
        Err(error) if error.code == Code::Unauthenticated && world.allows_anonymous() => {
            Caller { is_anonymous: true, username: "anonymous".into(), ..Caller::default() }
        }
        caller => caller?,
    };
    let client = api.clients.named(&format!("{} {}", caller.issuer, caller.username));
    let call = Call { api: api.clone(), world, rpc: route.rpc, caller, client, app: Arc::default() };
    Ok(Admitted { route, token: token.to_owned(), call })
}

impl Admitted {
    pub fn is_signed_in(&self) -> bool {
        self.call.caller.is_somebody()
    }

    /// `read` gives the request as JSON that fits its message. The reply is to be masked for the call that is returned.
    pub async fn run(self, read: impl FnOnce() -> Result<Value> + Send + 'static) -> Result<(Call, Reply)> {
        let route = self.route;
        let (service, method) = route.rpc.split_once('/').unwrap_or_default();
        RECEIVED.add(&[service, method], 1);
        let decode = move || {
            let request = read()?;
            Ok((Audited::deserialize(&request).unwrap_or_default(), (route.decode)(request)?))
        };
        let (audited, decoded) = self.call.client.compute(decode).await?;
        let answer = self.answer(decoded, audited).instrument(tracing::info_span!("api", rpc = route.rpc));
        // A client that hangs up must not stop a change halfway, or keep it out of the audit.
        if route.is_mutation() { tokio::spawn(answer).await? } else { answer.await }
    }

    async fn answer(mut self, Decoded { need, handle }: Decoded, audited: Audited) -> Result<(Call, Reply)> {
        let mut object = String::new();
        let reply = catch_async(async {
            self.authorise(&need, &mut object).await?;
            handle(self.call.clone()).await
        });
        let reply = reply.await.unwrap_or_else(|panicked| Err(panicked.into()));
        let (service, method) = self.route.rpc.split_once('/').unwrap_or_default();
        let code = reply.as_ref().err().map_or("OK".into(), |error| format!("{:?}", error.code));
        HANDLED.add(&[service, method, &code], 1);
        if self.route.is_mutation() {
            self.audit(&audited, &object, reply.as_ref().err());
        }
        match reply? {
            Reply::Stream(items) => Ok((self.call.clone(), Reply::Stream(self.while_authorised(need, items)))),
            reply => Ok((self.call, reply)),
        }
    }

    /// A program may grant a right and use it at once, so only the newest policy refuses a change.
    async fn authorise(&mut self, need: &NeedOf, object: &mut String) -> Result<()> {
        let mut may_retry = self.route.is_mutation() && self.is_signed_in();
        loop {
            let outcome = match need(&self.call) {
                Ok(needed) => authorise(&mut self.call, needed, object).await,
                Err(error) => Err(error),
            };
            let is_denied = outcome.as_ref().is_err_and(|error| error.code == Code::PermissionDenied);
            if !(is_denied && may_retry) {
                return outcome;
            }
            let Some(world) = with_newer_policy(&self.call.api, &self.call.world).await else { return outcome };
            self.call.world = world;
            may_retry = false;
        }
    }

    /// Logs only names, since an error's message may hold a credential.
    fn audit(&self, request: &Audited, object: &str, error: Option<&Error>) {
        let Call { caller, world, .. } = &self.call;
        // A login is logged under its account, if there is one: an unknown name may be a mistyped password.
        let is_account = world.accounts.contains_key(&request.username);
        let user = if is_account { request.username.as_str() } else { caller.username.as_str() };
        let outcome = outcome_of(error);
        let object = &object[..object.floor_char_boundary(1000)];
        let [kind, resource, action] = [&request.kind, &request.resource_name, &request.action]
            .map(|text| (1..300).contains(&text.len()).then_some(text.as_str()));
        tracing::info!(user, call = self.route.rpc, object, kind, resource, action, outcome, "audit");
    }

    fn while_authorised(
        self,
        need: NeedOf,
        items: BoxStream<'static, Result<Answer>>,
    ) -> BoxStream<'static, Result<Answer>> {
        let ended = Box::pin(self.until_refused(need));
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
    async fn until_refused(self, need: NeedOf) -> Error {
        let Self { token, mut call, .. } = self;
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
                // A stream that began with a token does not go on as an anonymous one: it shows what that token may see.
                if !(call.caller.is_anonymous && call.world.allows_anonymous()) {
                    call.caller = authenticate(&api, &call.world, &token).await?;
                }
                let needed = need(&call)?;
                authorise(&mut call, needed, &mut String::new()).await
            };
            if let Err(error) = checked.await {
                return error;
            }
        }
    }
}
