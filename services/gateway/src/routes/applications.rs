//! The routes for Applications.

use super::{Route, get_app, sync_app, update_app};
use crate::{
    access::{
        Access::{Filtered, Needs},
        Need,
    },
    handlers::{applications, lists, logs, objects, operations, previews, server_side_diff, uploads},
};

pub static ROUTES: &[Route] = routes! {
    application.ApplicationService {
        List "GET /api/v1/applications", Filtered => lists::list;
        Watch "GET /api/v1/stream/applications", Filtered => lists::watch;
        Create "POST /api/v1/applications" body "application",
            Needs(applications::need_create) => applications::create;
        Get "GET /api/v1/applications/{name}", Needs(get_app) => applications::get;
        Update "PUT /api/v1/applications/{name}" body "application", Needs(update_app) => applications::update;
        UpdateSpec "PUT /api/v1/applications/{name}/spec" body "spec", Needs(update_app) => applications::update_spec;
        Patch "PATCH /api/v1/applications/{name}" body "*", Needs(update_app) => applications::patch;
        Delete "DELETE /api/v1/applications/{name}",
            Needs(|_, request| Need::on_application("delete", request)) => applications::delete;

        Sync "POST /api/v1/applications/{name}/sync" body "*", Needs(sync_app) => operations::sync;
        Rollback "POST /api/v1/applications/{name}/rollback" body "*",
            Needs(|call, request| Need::on_application(operations::rollback_action(call), request)) => operations::rollback;
        TerminateOperation "DELETE /api/v1/applications/{name}/operation", Needs(sync_app) => operations::terminate;
        GetApplicationSyncWindows "GET /api/v1/applications/{name}/syncwindows", Needs(get_app) => operations::windows;

        GetManifests "GET /api/v1/applications/{name}/manifests", Needs(get_app) => previews::manifests;
        GetManifestsWithFiles "POST /api/v1/applications/manifestsWithFiles" body "*",
            Needs(get_app) => uploads::manifests;
        ServerSideDiff "GET /api/v1/applications/{appName}/server-side-diff", Needs(get_app) => server_side_diff::diff;
        RevisionMetadata "GET /api/v1/applications/{name}/revisions/{revision}/metadata",
            Needs(get_app) => previews::commit;
        ManagedResources "GET /api/v1/applications/{applicationName}/managed-resources",
            Needs(get_app) => previews::diff;

        ResourceTree "GET /api/v1/applications/{applicationName}/resource-tree", Needs(get_app) => objects::tree;
        WatchResourceTree "GET /api/v1/stream/applications/{applicationName}/resource-tree",
            Needs(get_app) => objects::watch_tree;
        GetResource "GET /api/v1/applications/{name}/resource", Needs(get_app) => objects::get;
        PatchResource "POST /api/v1/applications/{name}/resource" body "patch",
            Needs(objects::need_patch) => objects::patch;
        DeleteResource "DELETE /api/v1/applications/{name}/resource",
            Needs(objects::need_delete) => objects::delete;
        ListResourceActions "GET /api/v1/applications/{name}/resource/actions", Needs(get_app) => objects::actions;
        RunResourceAction "POST /api/v1/applications/{name}/resource/actions" body "action",
            Needs(objects::need_action) => objects::run_action;
        RunResourceActionV2 "POST /api/v1/applications/{name}/resource/actions/v2" body "*",
            Needs(objects::need_action) => objects::run_action;
        ListResourceEvents "GET /api/v1/applications/{name}/events", Needs(get_app) => objects::events;
        PodLogs "GET /api/v1/applications/{name}/logs", Needs(logs::need) => logs::follow;
        PodLogs "GET /api/v1/applications/{name}/pods/{podName}/logs", Needs(logs::need) => logs::follow;
    }
};
