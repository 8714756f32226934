//! The routes for clusters.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::registered,
};

pub static ROUTES: &[Route] = routes! {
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
};
