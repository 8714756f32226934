//! `swell login` and `swell logout`.

use anyhow::{Context, Result};
use serde_json::json;
use swell_manifest::Object;

use crate::{Options, output::prompt, sso, usage};

/// These are the arguments of `swell login`.
#[derive(clap::Args)]
pub struct Login {
    /// HOST:PORT, or a URL
    #[arg(value_name = "SERVER")]
    address: Option<String>,
    #[arg(long, env = "SWELL_USERNAME")]
    username: Option<String>,
    /// Asked for if not given
    #[arg(long, env = "SWELL_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// What to call this login [default: the server]
    #[arg(long)]
    name: Option<String>,
    /// Log in at the identity provider, in a browser
    #[arg(long)]
    sso: bool,
    /// The local port to which the browser returns
    #[arg(long, env = "SWELL_SSO_PORT", default_value_t = 8085)]
    sso_port: u16,
    /// With false, only print the address to open
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    sso_launch_browser: bool,
    /// Accepted for scripts written for argocd: this command makes no such test
    #[arg(long)]
    skip_test_tls: bool,
    #[command(flatten)]
    options: Options,
}

impl Login {
    pub async fn run(mut self) -> Result<()> {
        self.options.server = self.address.or(self.options.server);
        let mut connection = self.options.open()?;
        connection.token.clear();
        let mut user = if self.sso {
            sso::log_in(&connection, self.sso_port, self.sso_launch_browser).await?
        } else {
            let username = self.username.map_or_else(|| prompt("Username: ", false), Ok)?;
            let password = self.password.map_or_else(|| prompt("Password: ", true), Ok)?;
            let session =
                connection.post(&["session"], &json!({"username": username, "password": password})).send().await?;
            json!({"auth-token": session["token"]})
        };
        connection.token = user.str_at("/auth-token").to_owned();
        // A public route would not say why it refuses a token.
        connection.get(&["account", "can-i", "applications", "get", "*"]).send().await?;
        let who = connection.get(&["session", "userinfo"]).send().await?;

        let server = connection.server.str_at("/server");
        let name = self.name.as_deref().unwrap_or(server);
        let mut config = self.options.load_config()?;
        user["name"] = name.into();
        config.put("users", "name", user);
        config.put("servers", "server", connection.server.clone());
        config.put("contexts", "name", json!({"name": name, "server": server, "user": name}));
        config.choose(name);
        config.save()?;
        say!("'{}' logged in successfully\nContext '{name}' updated", who.str_at("/username"));
        Ok(())
    }
}

/// These are the arguments of `swell logout`.
#[derive(clap::Args)]
pub struct Logout {
    /// The login's name [default: the last]
    context: Option<String>,
    #[command(flatten)]
    options: Options,
}

impl Logout {
    /// The login is kept if the gateway cannot end it, so that the command can be repeated.
    pub async fn run(mut self) -> Result<()> {
        let mut config = self.options.load_config()?;
        self.options.argocd_context = self.context.or(self.options.argocd_context);
        let (_, user) = config.context(self.options.argocd_context.as_deref(), None);
        let name = user["name"].as_str().ok_or_else(|| usage("there is no such login"))?;
        if !user.str_at("/auth-token").is_empty() {
            // This login's own server and token, whatever the environment names.
            self.options.server = None;
            let mut connection = self.options.open()?;
            connection.token = user.str_at("/auth-token").to_owned();
            connection.delete(&["session"]).send().await.context("the token is still valid: log out again later")?;
        }
        config.put("users", "name", json!({"name": name}));
        config.save()?;
        say!("Logged out from '{name}'");
        Ok(())
    }
}
