//! The routes for repositories and their credentials, the certificates of their servers, and the keys that sign them.

use super::{Route, get_app};
use crate::{
    access::Access::{Filtered, Needs},
    handlers::{
        certificates, gpg_keys, registered,
        repositories::{self, browse, connection, revisions},
    },
};

pub static ROUTES: &[Route] = routes! {
    repository.RepositoryService {
        ListRepositories "GET /api/v1/repositories", Filtered => repositories::list;
        CreateRepository "POST /api/v1/repositories" body "repo",
            Needs(registered::need_create) => repositories::create;
        Get "GET /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "get", request)) => repositories::get;
        UpdateRepository "PUT /api/v1/repositories/{repo}" body "repository",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        DeleteRepository "DELETE /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;
        ValidateAccess "POST /api/v1/repositories/{repo}/validate" body "repo",
            Needs(connection::need_validate) => connection::validate;

        // These older names are served over gRPC only, since their REST forms are taken.
        List "GET /api/v1/repositories", Filtered => repositories::list;
        Create "POST /api/v1/repositories" body "repo", Needs(registered::need_create) => repositories::create;
        Update "PUT /api/v1/repositories/{repo}" body "repository",
            Needs(|call, request| registered::need(call, "update", request)) => registered::update;
        Delete "DELETE /api/v1/repositories/{repo}",
            Needs(|call, request| registered::need(call, "delete", request)) => registered::delete;

        ListRefs "GET /api/v1/repositories/{repo}/refs",
            Needs(|call, request| browse::need(call, &request.repo, &request.app_project)) => browse::refs;
        ListOCITags "GET /api/v1/repositories/{repo}/oci-tags",
            Needs(|call, request| browse::need(call, &request.repo, &request.app_project)) => browse::oci_tags;
        GetHelmCharts "GET /api/v1/repositories/{repo}/helmcharts",
            Needs(|call, request| browse::need(call, &request.repo, &request.app_project)) => browse::helm_charts;
        ListApps "GET /api/v1/repositories/{repo}/apps",
            Needs(|call, request| browse::need(call, &request.repo, &request.app_project)) => browse::apps;
        GetAppDetails "POST /api/v1/repositories/{source.repoURL}/appdetails" body "*",
            Needs(browse::need_details) => browse::details;
    }
    application.ApplicationService {
        RevisionChartDetails "GET /api/v1/applications/{name}/revisions/{revision}/chartdetails",
            Needs(get_app) => revisions::chart;
        GetOCIMetadata "GET /api/v1/applications/{name}/revisions/{revision}/ocimetadata",
            Needs(get_app) => revisions::artifact;
    }
    certificate.CertificateService {
        ListCertificates "GET /api/v1/certificates", Needs(|_, _| certificates::need("get")) => certificates::list;
        CreateCertificate "POST /api/v1/certificates" body "certificates",
            Needs(|_, _| certificates::need("create")) => certificates::create;
        DeleteCertificate "DELETE /api/v1/certificates",
            Needs(|_, _| certificates::need("delete")) => certificates::delete;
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
    gpgkey.GPGKeyService {
        List "GET /api/v1/gpgkeys", Needs(|_, _| gpg_keys::need("get")) => gpg_keys::list;
        Get "GET /api/v1/gpgkeys/{keyID}", Needs(|_, _| gpg_keys::need("get")) => gpg_keys::get;
        Create "POST /api/v1/gpgkeys" body "publickey", Needs(|_, _| gpg_keys::need("create")) => gpg_keys::create;
        Delete "DELETE /api/v1/gpgkeys", Needs(|_, _| gpg_keys::need("delete")) => gpg_keys::delete;
    }
};
