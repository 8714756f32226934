//! The routes for ApplicationSets.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::sets,
};

pub static ROUTES: &[Route] = routes! {
    swell.SetService {
        List "GET /api/v1/applicationsets", Filtered => sets::list;
        Create "POST /api/v1/applicationsets" body "applicationset", Needs(sets::need_create) => sets::create;
        Get "GET /api/v1/applicationsets/{name}",
            Needs(|_, request| sets::need("get", &request.name, &request.appset_namespace)) => sets::get;
        Delete "DELETE /api/v1/applicationsets/{name}",
            Needs(|_, request| sets::need("delete", &request.name, &request.appset_namespace)) => sets::delete;
    }
};
