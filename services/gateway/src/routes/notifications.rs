//! The routes for notifications.

use super::Route;
use crate::{access::Access::Own, handlers::notifications};

pub static ROUTES: &[Route] = routes! {
    notification.NotificationService {
        ListTriggers "GET /api/v1/notifications/triggers", Own => notifications::triggers;
        ListServices "GET /api/v1/notifications/services", Own => notifications::services;
        ListTemplates "GET /api/v1/notifications/templates", Own => notifications::templates;
    }
};
