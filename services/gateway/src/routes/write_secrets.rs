//! The routes for the credentials that the hydrator pushes with.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs},
    handlers::write_secrets::{self, need},
};

pub static ROUTES: &[Route] = routes! {
    repository.RepositoryService {
        ListWriteRepositories "GET /api/v1/write-repositories", Filtered => write_secrets::list;
        CreateWriteRepository "POST /api/v1/write-repositories" body "repo",
            Needs(|_, request| need("create", request)) => write_secrets::create;
        GetWrite "GET /api/v1/write-repositories/{repo}",
            Needs(|_, request| need("get", request)) => write_secrets::get;
        UpdateWriteRepository "PUT /api/v1/write-repositories/{repo}" body "repository",
            Needs(|_, request| need("update", request)) => write_secrets::update;
        DeleteWriteRepository "DELETE /api/v1/write-repositories/{repo}",
            Needs(|_, request| need("delete", request)) => write_secrets::delete;
        ValidateWriteAccess "POST /api/v1/write-repositories/{repo}/validate" body "repo",
            Needs(|_, request| need("create", request)) => write_secrets::validate;
    }
    repocreds.RepoCredsService {
        ListWriteRepositoryCredentials "GET /api/v1/write-repocreds", Filtered => write_secrets::list;
        CreateWriteRepositoryCredentials "POST /api/v1/write-repocreds" body "creds",
            Needs(|_, request| need("create", request)) => write_secrets::create;
        UpdateWriteRepositoryCredentials "PUT /api/v1/write-repocreds/{url}" body "creds",
            Needs(|_, request| need("update", request)) => write_secrets::update;
        DeleteWriteRepositoryCredentials "DELETE /api/v1/write-repocreds/{url}",
            Needs(|_, request| need("delete", request)) => write_secrets::delete;
    }
};
