//! The routes for ApplicationSets.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::sets,
};

pub static ROUTES: &[Route] = routes! {
    applicationset.ApplicationSetService {
        List "GET /api/v1/applicationsets", Filtered => sets::list;
        Watch "GET /api/v1/stream/applicationsets", Filtered => sets::watch;
        Create "POST /api/v1/applicationsets" body "applicationset",
            Needs(|call, request| sets::need_create(call, &request.applicationset)) => sets::create;
        Generate "POST /api/v1/applicationsets/generate" body "*",
            Needs(|call, request| sets::need_create(call, &request.application_set)) => sets::generate;
        Get "GET /api/v1/applicationsets/{name}", Needs(sets::need_get) => sets::get;
        Delete "DELETE /api/v1/applicationsets/{name}",
            Needs(|_, request| sets::need("delete", &request.name, &request.appset_namespace)) => sets::delete;
        ResourceTree "GET /api/v1/applicationsets/{name}/resource-tree", Needs(sets::need_get) => sets::tree;
        ListResourceEvents "GET /api/v1/applicationsets/{name}/events", Needs(sets::need_get) => sets::list_events;
    }
};
