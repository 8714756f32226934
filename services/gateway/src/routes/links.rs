//! The routes for deep links.

use super::{Route, get_app};
use crate::{
    access::Access::Needs,
    handlers::{links, projects},
};

pub static ROUTES: &[Route] = routes! {
    application.ApplicationService {
        ListLinks "GET /api/v1/applications/{name}/links", Needs(links::need) => links::of_application;
        ListResourceLinks "GET /api/v1/applications/{name}/resource/links", Needs(get_app) => links::of_resource;
    }
    project.ProjectService {
        ListLinks "GET /api/v1/projects/{name}/links",
            Needs(|_, request| projects::need("get", request)) => links::of_project;
    }
};
