//! The routes for repositories and their credentials.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::registered,
};

pub static ROUTES: &[Route] = routes! {
    repository.RepositoryService {
        ListRepositories "GET /api/v1/repositories", Filtered => registered::list;
        CreateRepository "POST /api/v1/repositories" body "repo",
            Needs(registered::need_create) => registered::create;
        Get "GET /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "get", request)) => registered::get;
        UpdateRepository "PUT /api/v1/repositories/{repo}" body "repository",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        DeleteRepository "DELETE /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
    }
    repocreds.RepoCredsService {
        ListRepositoryCredentials "GET /api/v1/repocreds", Filtered => registered::list;
        CreateRepositoryCredentials "POST /api/v1/repocreds" body "creds",
            Needs(registered::need_create) => registered::create;
        UpdateRepositoryCredentials "PUT /api/v1/repocreds/{url}" body "creds",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        DeleteRepositoryCredentials "DELETE /api/v1/repocreds/{url}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
    }
};
