//! `swell account`.

use anyhow::Result;
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{
    connection::Connection,
    output::{Output, cells, prompt, seconds, table},
    usage,
};

/// These are the subcommands of `swell account`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the local accounts
    List(Output),
    /// Shows an account and its tokens
    Get {
        #[command(flatten)]
        account: Account,
        #[command(flatten)]
        output: Output,
    },
    /// Shows who you are
    #[command(alias = "whoami")]
    GetUserInfo(Output),
    /// Says whether you may do something, such as: sync applications 'default/*'
    CanI { action: String, resource: String, object: String },
    /// Makes an API token, and prints it
    GenerateToken {
        #[command(flatten)]
        account: Account,
        /// Such as 12h or 90d; 0 is for ever
        #[arg(short, long, default_value = "0", value_parser = seconds)]
        expires_in: u64,
        #[arg(long, default_value = "")]
        id: String,
    },
    /// Voids an API token
    DeleteToken {
        #[command(flatten)]
        account: Account,
        id: String,
    },
    /// Changes a password, which voids the account's tokens
    UpdatePassword {
        #[command(flatten)]
        account: Account,
        /// Your own, whichever account is changed
        #[arg(long)]
        current_password: Option<String>,
        #[arg(long)]
        new_password: Option<String>,
    },
}

/// This flag names a local account.
#[derive(clap::Args)]
pub struct Account {
    /// [default: your own]
    #[arg(short, long)]
    account: Option<String>,
}

impl Account {
    async fn name(self, api: &Connection) -> Result<String> {
        match self.account {
            Some(name) => Ok(name),
            None => user(api).await?["username"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map(String::from)
                .ok_or_else(|| anyhow::anyhow!("not logged in: run `swell login`")),
        }
    }
}

async fn user(api: &Connection) -> Result<Value> {
    api.get(&["session", "userinfo"]).send().await
}

impl Command {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let (head, row) = (["NAME", "ENABLED", "CAPABILITIES"], |account: &Value| {
            cells(account, ["/name", "/enabled", "/capabilities"])
        });
        match self {
            Self::List(output) => output.list(&api.get(&["account"]).items().await?, head, row),
            Self::Get { account, output } => {
                let account = api.get(&["account", &account.name(api).await?]).send().await?;
                if !output.document(&account) {
                    table(head, [row(&account)]);
                    let time = |at: &Value| {
                        at.as_i64()
                            .filter(|at| *at > 0)
                            .and_then(|at| jiff::Timestamp::from_second(at).ok())
                            .map_or("never".into(), |at| at.to_string())
                    };
                    let token = |token: &Value| {
                        [token.str_at("/id").into(), time(&token["issuedAt"]), time(&token["expiresAt"])]
                    };
                    say!("");
                    table(["TOKEN", "ISSUED", "EXPIRES"], account.list_at("/tokens").iter().map(token));
                }
            }
            Self::GetUserInfo(output) => {
                let user = user(api).await?;
                let [logged_in, name, issuer, groups] = cells(&user, ["/loggedIn", "/username", "/iss", "/groups"]);
                if !output.document(&user) {
                    say!("Logged In: {logged_in}\nUsername: {name}\nIssuer: {issuer}\nGroups: {groups}");
                }
            }
            Self::CanI { action, resource, object } => {
                say!("{}", api.get(&["account", "can-i", &resource, &action, &object]).send().await?.str_at("/value"))
            }
            Self::GenerateToken { account, expires_in, id } => {
                let request = json!({"expiresIn": expires_in, "id": id});
                say!(
                    "{}",
                    api.post(&["account", &account.name(api).await?, "token"], &request).send().await?.str_at("/token")
                );
            }
            Self::DeleteToken { account, id } => {
                drop(api.delete(&["account", &account.name(api).await?, "token", &id]).send().await?)
            }
            Self::UpdatePassword { account, current_password, new_password } => {
                let (user, name) = (user(api).await?, account.name(api).await?);
                let current = match current_password {
                    None if user["iss"] == "argocd" => prompt("Your current password: ", true)?,
                    given => given.unwrap_or_default(),
                };
                let new = match new_password {
                    Some(new) => new,
                    None => match [prompt("New password: ", true)?, prompt("Once more: ", true)?] {
                        [first, second] if first == second => first,
                        _ => return Err(usage("the passwords differ")),
                    },
                };
                api.put(
                    &["account", "password"],
                    &json!({"name": name, "currentPassword": current, "newPassword": new}),
                )
                .send()
                .await?;
                say!("Password updated");
                let is_own = user["username"] == name && user["iss"] == "argocd";
                if is_own && let Some((config, login)) = &api.login {
                    let session = api.post(&["session"], &json!({"username": name, "password": new})).send().await?;
                    let mut config = config.clone();
                    config.put("users", "name", json!({"name": login, "auth-token": session["token"]}));
                    config.save()?;
                }
            }
        }
        Ok(())
    }
}
