//! The routes for the server itself, logins and accounts.

use super::Route;
use crate::{
    access::Access::{Filtered, Needs, Own, Public},
    handlers::{accounts, repositories, session},
};

pub static ROUTES: &[Route] = routes! {
    version.VersionService {
        Version "GET /api/version", Public => session::version;
    }
    cluster.SettingsService {
        Get "GET /api/v1/settings", Public => session::settings;
        GetPlugins "GET /api/v1/settings/plugins", Own => repositories::plugins;
    }
    session.SessionService {
        Create "POST /api/v1/session" body "*", Public => session::log_in;
        Delete "DELETE /api/v1/session", Public => session::log_out;
        GetUserInfo "GET /api/v1/session/userinfo", Public => session::user;
    }
    account.AccountService {
        CanI "GET /api/v1/account/can-i/{resource}/{action}/{*subresource}", Own => accounts::can_i;
        ListAccounts "GET /api/v1/account", Filtered => accounts::list;
        GetAccount "GET /api/v1/account/{name}",
            Needs(|call, request| accounts::need(call, "get", &request.name)) => accounts::get;
        UpdatePassword "PUT /api/v1/account/password" body "*",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::update_password;
        CreateToken "POST /api/v1/account/{name}/token" body "*",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::create_token;
        DeleteToken "DELETE /api/v1/account/{name}/token/{id}",
            Needs(|call, request| accounts::need(call, "update", &request.name)) => accounts::delete_token;
    }
};
