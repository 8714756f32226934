//! The routes for what Swell adds to Argo CD's API.

use super::{Route, get_app, update_app};
use crate::{
    access::Access::{Filtered, Needs},
    handlers::{automation, diagnosis, fleet, flux, overview, previews, profiles, sets},
};

pub static ROUTES: &[Route] = routes! {
    swell.PlanService {
        Plan "GET /api/v1/applications/{name}/plan", Needs(get_app) => previews::plan;
        PlanSet "GET /api/v1/applicationsets/{name}/plan",
            Needs(|_, request| sets::need("get", &request.name, &request.app_namespace)) => previews::plan_set;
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
};
