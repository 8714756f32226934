//! Every route: its gRPC method, its REST form, who may call it, and its handler.
//!
//! To add a method, declare it in `proto/argocd`, write a handler that takes its request, and list it in its service's file.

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
    reply::Reply,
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
            const ACCESS: $crate::access::Access<$crate::requests::$package::$service::$method> = $access;
            Route {
                rpc: concat!(stringify!($package), ".", stringify!($service), "/", stringify!($method)),
                http: $http,
                body: routes!(@body $($body)?),
                is_public: matches!(ACCESS, $crate::access::Access::Public),
                decode: |json| $crate::routes::decode(json, ACCESS, $handler),
            }
        },)*)*]
    };
    (@body) => { None };
    (@body $body:literal) => { Some($body) };
}

mod applications;
mod clusters;
mod links;
mod notifications;
mod projects;
mod repositories;
mod sessions;
mod sets;
mod swell;
mod write_secrets;

/// Every route of the API.
pub fn all() -> impl Iterator<Item = &'static Route> {
    let services = [
        sessions::ROUTES,
        applications::ROUTES,
        swell::ROUTES,
        sets::ROUTES,
        projects::ROUTES,
        clusters::ROUTES,
        links::ROUTES,
        repositories::ROUTES,
        write_secrets::ROUTES,
        notifications::ROUTES,
    ];
    services.into_iter().flatten()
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
