//! `/api/badge`: an image of the health and the sync status of an Application, or of projects. It needs no login.

use std::{fmt::Write, sync::Arc};

use axum::{
    extract::RawQuery,
    http::header,
    response::{IntoResponse, Response},
};
use swell_manifest::Object;

use crate::{
    Api,
    cache::Term,
    error::{Error, Result},
    hub::check_name,
    world::World,
};

const ROW_HEIGHT: usize = 20;
const HEALTH_WIDTH: usize = 77;
const SYNC_WIDTH: usize = 68;
const LETTER_WIDTH: usize = 7;
const SHORT_REVISION: usize = 7;
const MAX_REVISION: usize = 80;
const MAX_WIDTH: usize = 2000;
const GREY: &str = "#3d4650";

/// These are the parameters of a request. Others are ignored, since pages add some to get past caches.
#[derive(Default)]
struct Asked {
    name: Option<String>,
    namespace: Option<String>,
    projects: Vec<String>,
    shows_revision: bool,
    keeps_full_revision: bool,
    shows_name: bool,
    width: Option<usize>,
}

impl Asked {
    fn read(query: &str) -> Result<Self> {
        let mut asked = Self::default();
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let is_on = value.eq_ignore_ascii_case("true");
            let name = || check_name(&key, &value).map(|()| value.to_string());
            match &*key {
                "name" => asked.name = Some(name()?),
                "namespace" => asked.namespace = Some(name()?),
                "project" => asked.projects.push(name()?),
                "revision" => asked.shows_revision = is_on,
                "keepFullRevision" => asked.keeps_full_revision = is_on,
                "showAppName" => asked.shows_name = is_on,
                "width" => {
                    let width = value.parse().ok().filter(|width| (1..=MAX_WIDTH).contains(width));
                    let wrong = || Error::invalid(format!("width must be a whole number from 1 to {MAX_WIDTH}"));
                    asked.width = Some(width.ok_or_else(wrong)?);
                }
                _ => {}
            }
        }
        Ok(asked)
    }
}

/// A badge shows these texts. An empty one has no field.
#[derive(Default)]
struct Badge {
    health: String,
    sync: String,
    revision: String,
    title: String,
}

impl Badge {
    fn saying(health: &str, sync: &str) -> Self {
        Self { health: health.into(), sync: sync.into(), ..Self::default() }
    }

    fn unknown() -> Self {
        Self::saying("Unknown", "Unknown")
    }

    fn not_found() -> Self {
        Self::saying("Not Found", "")
    }

    /// The last field takes up any difference between the fields' own width and `width`.
    fn draw(&self, width: Option<usize>) -> String {
        let revision = if self.revision.is_empty() { String::new() } else { format!("({})", self.revision) };
        let fitting = |text: &str| (text.chars().count() + 1) * LETTER_WIDTH;
        let mut fields = vec![
            (self.health.as_str(), colour_of(&self.health), HEALTH_WIDTH),
            (self.sync.as_str(), colour_of(&self.sync), SYNC_WIDTH),
            (revision.as_str(), colour_of(&self.sync), fitting(&revision)),
        ];
        fields.retain(|(text, ..)| !text.is_empty());
        let own_width: usize = fields.iter().map(|(.., width)| width).sum();
        let width = width.unwrap_or(own_width.max(fitting(&self.title)));
        let top = if self.title.is_empty() { 0 } else { ROW_HEIGHT };

        let mut shapes = String::new();
        let mut field = |text: &str, colour: &str, x: usize, y: usize, width: usize| {
            let (middle, baseline, text) = (x + width / 2, y + 14, escaped(text));
            let _ = write!(
                shapes,
                r##"<rect x="{x}" y="{y}" width="{width}" height="{ROW_HEIGHT}" fill="{colour}"/><text x="{middle}" y="{baseline}" fill="#fff">{text}</text>"##
            );
        };
        if !self.title.is_empty() {
            field(&self.title, GREY, 0, 0, width);
        }
        let mut x = 0;
        for (index, &(text, colour, own)) in fields.iter().enumerate() {
            field(text, colour, x, top, if index + 1 == fields.len() { width.saturating_sub(x) } else { own });
            x += own;
        }
        let height = top + ROW_HEIGHT;
        format!(
            r#"<svg width="{width}" height="{height}" xmlns="http://www.w3.org/2000/svg" role="img" text-anchor="middle" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">{shapes}</svg>"#
        )
    }
}

fn colour_of(status: &str) -> &'static str {
    match status {
        "Healthy" | "Synced" => "#17733a",
        "Progressing" => "#1a5a96",
        "Degraded" => "#b3302a",
        "OutOfSync" => "#a86400",
        "Missing" | "Unknown" => "#7a3a70",
        _ => GREY,
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, "")
}

pub async fn serve(api: Arc<Api>, RawQuery(query): RawQuery) -> Result<Response> {
    let (world, asked) = (api.world()?, Asked::read(&query.unwrap_or_default())?);
    // Anyone may ask, so all badges share one client's turns.
    let client = api.clients.named("badges");
    let image = client.compute(move || Ok(look_up(&api, &world, &asked).draw(asked.width))).await?;
    let headers = [
        (header::CONTENT_TYPE, "image/svg+xml"),
        (header::CACHE_CONTROL, "private, no-store"),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, image).into_response())
}

fn look_up(api: &Api, world: &World, asked: &Asked) -> Badge {
    if world.setting("statusbadge.enabled") != "true" {
        return Badge::unknown();
    }
    let namespace = asked.namespace.as_deref().unwrap_or(&world.namespace);
    if !world.holds_applications(namespace) {
        return Badge::not_found();
    }
    let Some(name) = &asked.name else { return of_projects(api, namespace, &asked.projects) };
    let Some(entry) = api.applications.get(namespace, name) else { return Badge::not_found() };
    let mut badge = Badge::saying(&entry.row.health, &entry.row.sync);
    if asked.shows_name {
        badge.title.clone_from(name);
    }
    if asked.shows_revision {
        let app = entry.object();
        let synced = &app["status"]["operationState"]["syncResult"];
        let revision = synced["revisions"][0].as_str().unwrap_or(synced.str_at("/revision"));
        let length = if asked.keeps_full_revision { MAX_REVISION } else { SHORT_REVISION };
        badge.revision = revision.chars().take(length).collect();
    }
    badge
}

/// Projects are Healthy, or Synced, only if each of their Applications is.
fn of_projects(api: &Api, namespace: &str, projects: &[String]) -> Badge {
    let terms = [projects.iter().cloned().map(Term::Project).collect()];
    let apps = api.applications.page(&terms, "", usize::MAX, |app| app.namespace == namespace);
    if apps.is_empty() {
        return Badge::unknown();
    }
    let is_healthy = apps.iter().all(|app| &*app.row.health == "Healthy");
    let is_synced = apps.iter().all(|app| &*app.row.sync == "Synced");
    Badge::saying(if is_healthy { "Healthy" } else { "Degraded" }, if is_synced { "Synced" } else { "OutOfSync" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_grows_with_its_texts_unless_a_width_is_given() {
        let mut badge = Badge::saying("Healthy", "Synced");
        assert!(badge.draw(None).starts_with(r#"<svg width="145" height="20""#));
        badge.revision = "0123456".into();
        badge.title = "web".into();
        assert!(badge.draw(None).starts_with(r#"<svg width="215" height="40""#));
        assert!(badge.draw(Some(500)).contains(r#"<rect x="145" y="20" width="355""#));
        assert!(badge.draw(Some(1)).starts_with(r#"<svg width="1""#));
    }

    #[test]
    fn a_revision_stays_text() {
        let badge = Badge { revision: "<script>&".into(), ..Badge::unknown() };
        assert!(badge.draw(None).contains("(&lt;script&gt;&amp;)"));
    }

    #[test]
    fn a_bad_parameter_is_named() {
        for (query, word) in
            [("name=A/b", "name"), ("project=..", "project"), ("width=wide", "width"), ("width=0", "width")]
        {
            assert!(Asked::read(query).is_err_and(|error| error.message.contains(word)), "{query}");
        }
        assert!(Asked::read("name=web&revision=TRUE&t=1").is_ok_and(|asked| asked.shows_revision));
    }
}
