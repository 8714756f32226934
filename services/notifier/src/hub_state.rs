//! Everything on the hub that is not an Application, and the watches that keep it current.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use swell_cluster::{Data, Hub, Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_policy::settings::{Settings, Work};
use tokio::sync::watch;

use crate::{
    config::{CONFIG_MAP, Config, SECRET},
    helpers,
    receivers::{Clients, Destination, Draft, DraftError, Message},
    templates::FieldError,
    tenants::{self, Tenants},
};

const MAX_TENANT_MESSAGE_BYTES: usize = 64 << 10;

/// Holds one snapshot of the hub's notification settings and projects.
pub struct HubState {
    pub config: Config,
    pub tenants: Arc<Tenants>,
    pub clients: Clients,
    /// Whether any service is named, even one that cannot be used.
    pub is_configured: bool,
    /// `None` while a restriction that cannot be honoured stops all notifications.
    pub scope: Option<AppFilter>,
    projects: Arc<BTreeMap<String, Value>>,
}

/// Selects the Applications that notifications are sent for.
#[derive(Clone, PartialEq)]
pub struct AppFilter {
    /// `application.namespaces`: where else they may live.
    pub other_namespaces: String,
    /// A label selector; empty for all.
    pub labels: String,
}

/// Says why a trigger's templates give no message.
#[derive(Debug, thiserror::Error)]
pub enum ComposeError {
    #[error("there is no such service")]
    NoService,
    #[error("no usable template.{0}")]
    NoTemplate(String),
    #[error("template.{0}: {1}")]
    Render(String, FieldError),
    #[error("template.{0}: {1}")]
    Draft(String, DraftError),
    #[error("the message is larger than {} KiB", MAX_TENANT_MESSAGE_BYTES >> 10)]
    TooLarge,
    #[error(transparent)]
    Panicked(swell_pool::Panicked),
}

impl HubState {
    /// The settings that have this destination's service; `None` if its tenant has none any more.
    pub fn config_of(&self, to: &Destination) -> Option<&Config> {
        if to.tenant.is_empty() { Some(&self.config) } else { self.tenants.get(&to.tenant).map(Arc::as_ref) }
    }

    /// Anyone can name any project in an Application, so a tenant's settings see only one that admits its namespace.
    pub fn project_of(&self, app: &Value, config: &Config) -> &Value {
        let name = Some(app.str_at("/spec/project")).filter(|name| !name.is_empty()).unwrap_or("default");
        let is_visible = |project: &&Value| {
            let admitted = project.list_at("/spec/sourceNamespaces").iter().filter_map(Value::as_str);
            !config.is_tenants() || swell_policy::namespace_listed(admitted, &config.tenant)
        };
        self.projects.get(name).filter(is_visible).unwrap_or(&Value::Null)
    }

    /// Builds the variables that triggers are evaluated with.
    pub fn variables(&self, app: Value, commits: &Value, config: &Config) -> Value {
        let mut variables = helpers::all(commits);
        variables["appProject"] =
            Some(self.project_of(&app, config).clone()).filter(Value::is_object).unwrap_or(json!({}));
        variables["context"] = json!(config.context);
        // As in Argo CD, a tenant's Secret serves only its services.
        variables["secrets"] = if config.is_tenants() { json!({}) } else { json!(config.secrets) };
        variables["app"] = app;
        variables
    }

    /// Renders the templates into a message. `variables` must include `diagnosis`.
    pub fn compose(
        &self,
        templates: &[String],
        to: &Destination,
        mut variables: Value,
    ) -> Result<Message, ComposeError> {
        let config = self.config_of(to).ok_or(ComposeError::NoService)?;
        let receiver = config.receivers.get(&to.service).ok_or(ComposeError::NoService)?;
        // Only the administrator's own `secrets` and `context` reach a template as they are.
        for name in ["app", "appProject", "diagnosis", "repo"] {
            swell_mask::inputs(&mut variables[name]);
            swell_mask::json(&mut variables[name]);
        }
        variables["serviceType"] = to.service.clone().into();
        variables["recipient"] = to.recipient.clone().into();
        if variables["context"]["notificationType"].is_null() {
            variables["context"]["notificationType"] = to.service.clone().into();
        }
        let (mut fields, mut appends) = (Data::new(), config.appends_diagnosis);
        for name in templates {
            let template = config.templates.get(name).ok_or_else(|| ComposeError::NoTemplate(name.clone()))?;
            let rendered = template.render(&receiver.section(&to.service), &variables, &mut fields);
            rendered.map_err(|error| ComposeError::Render(name.clone(), error))?;
            appends &= !template.shows_diagnosis;
            if config.is_tenants() && fields.values().map(String::len).sum::<usize>() > MAX_TENANT_MESSAGE_BYTES {
                return Err(ComposeError::TooLarge);
            }
        }
        let diagnosis = if appends { variables.str_at("/diagnosis/summary") } else { "" };
        let message = receiver.compose(&Draft { fields, diagnosis, app: &variables["app"] });
        message.map_err(|error| ComposeError::Draft(templates.join(", "), error))
    }
}

/// Watches the objects that a [`HubState`] is made from.
pub struct HubStateWatch {
    config: Watched<Data>,
    secrets: Watched<Data>,
    settings: Watched<Settings>,
    authorities: Watched<Data>,
    projects: Watched<BTreeMap<String, Value>>,
    tenants: watch::Receiver<Arc<Tenants>>,
}

impl HubStateWatch {
    pub fn start(hub: &Hub) -> Self {
        Self {
            config: hub.config_map(CONFIG_MAP),
            secrets: hub.secret(SECRET),
            settings: hub.settings(),
            tenants: tenants::follow(hub),
            authorities: hub.config_map("argocd-tls-certs-cm"),
            projects: hub.mirror(Resource::projects(), Selection::in_namespace(&hub.namespace), |projects| {
                let outline = |project: &Value| {
                    let kept = ["name", "namespace", "labels", "annotations"]
                        .map(|key| (key, project["metadata"][key].clone()));
                    json!({"metadata": Value::from_iter(kept), "spec": project["spec"]})
                };
                projects.iter().map(|(name, project)| (name.clone(), outline(project))).collect()
            }),
        }
    }

    pub async fn current(&mut self) -> Arc<HubState> {
        let (data, settings) = (loaded(&mut self.config).await, loaded(&mut self.settings).await);
        let mut config = Config::read(&data, &*loaded(&mut self.secrets).await);
        let tenants = self.tenants.borrow_and_update().clone();
        let stop = settings.stop(Work::Notifications);
        config.problems.extend(stop.map(ToString::to_string));
        Arc::new(HubState {
            config,
            clients: Clients::new(loaded(&mut self.authorities).await),
            is_configured: data.keys().any(|key| key.starts_with("service.")) || !tenants.is_empty(),
            tenants,
            scope: stop.is_none().then(|| AppFilter {
                other_namespaces: settings.parameter("application.namespaces").into(),
                labels: settings.parameter("notificationscontroller.app.label.selector").into(),
            }),
            projects: loaded(&mut self.projects).await,
        })
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.config.changed() => {}
            Ok(()) = self.secrets.changed() => {}
            Ok(()) = self.settings.changed() => {}
            Ok(()) = self.authorities.changed() => {}
            Ok(()) = self.projects.changed() => {}
            Ok(()) = self.tenants.changed() => {}
        }
    }
}
