//! The routes for clusters.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::clusters::{self, need, rotation},
};

pub static ROUTES: &[Route] = routes! {
    cluster.ClusterService {
        List "GET /api/v1/clusters", Filtered => clusters::list;
        Create "POST /api/v1/clusters" body "cluster", Needs(clusters::need_create) => clusters::create;
        Get "GET /api/v1/clusters/{id.value}", Needs(|call, request| need(call, "get", request)) => clusters::get;
        Update "PUT /api/v1/clusters/{id.value}" body "cluster",
            Needs(|call, request| need(call, "update", request)) => clusters::update;
        Delete "DELETE /api/v1/clusters/{id.value}",
            Needs(|call, request| need(call, "delete", request)) => clusters::delete;
        RotateAuth "POST /api/v1/clusters/{id.value}/rotate-auth",
            Needs(|call, request| need(call, "update", request)) => rotation::rotate;
        InvalidateCache "POST /api/v1/clusters/{id.value}/invalidate-cache",
            Needs(|call, request| need(call, "update", request)) => clusters::invalidate_cache;
    }
};
