//! The routes for projects.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::projects,
};

pub static ROUTES: &[Route] = routes! {
    project.ProjectService {
        List "GET /api/v1/projects", Filtered => projects::list;
        Create "POST /api/v1/projects" body "*",
            Needs(|_, request| projects::need("create", request)) => projects::create;
        Get "GET /api/v1/projects/{name}", Needs(|_, request| projects::need("get", request)) => projects::get;
        GetDetailedProject "GET /api/v1/projects/{name}/detailed",
            Needs(|_, request| projects::need("get", request)) => projects::detailed;
        GetGlobalProjects "GET /api/v1/projects/{name}/globalprojects",
            Needs(|_, request| projects::need("get", request)) => projects::globals;
        GetSyncWindowsState "GET /api/v1/projects/{name}/syncwindows",
            Needs(|_, request| projects::need("get", request)) => projects::open_windows;
        ListEvents "GET /api/v1/projects/{name}/events",
            Needs(|_, request| projects::need("get", request)) => projects::list_events;
        Update "PUT /api/v1/projects/{name}" body "*",
            Needs(|_, request| projects::need("update", request)) => projects::update;
        Delete "DELETE /api/v1/projects/{name}",
            Needs(|_, request| projects::need("delete", request)) => projects::delete;
        CreateToken "POST /api/v1/projects/{project}/roles/{role}/token" body "*",
            Needs(|_, request| projects::need("update", request)) => projects::create_token;
        DeleteToken "DELETE /api/v1/projects/{project}/roles/{role}/token/{iat}",
            Needs(|_, request| projects::need("update", request)) => projects::delete_token;
    }
};
