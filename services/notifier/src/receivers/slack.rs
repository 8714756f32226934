//! Slack's Web API.

use std::collections::HashMap;

use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swell_cluster::Data;
use swell_manifest::Object;

use super::{Clients, DeliveryError, Destination, Draft, DraftError, escape_markup, http::exchange, with_paragraph};
use crate::fields::Fields;

const PUBLIC_API: &str = "https://slack.com/api";
const MAX_THREADS: usize = 10_000;
/// Any other error may be mended by a new token or an invitation to the channel.
const FAULTS_OF_THE_MESSAGE: [&str; 5] =
    ["invalid_attachments", "invalid_blocks", "msg_too_long", "no_text", "too_many_attachments"];

/// Posts messages to Slack.
pub struct Slack {
    token: String,
    api: String,
    username: String,
    icon: String,
    unfurls: bool,
    is_insecure: bool,
}

/// Holds a composed Slack message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Post {
    form: Data,
    thread: String,
    policy: String,
}

/// The channel's id and the first message's time, by destination and `groupingKey`.
#[derive(Default)]
pub struct Threads(Mutex<HashMap<(Destination, String), (String, String)>>);

impl Slack {
    pub fn read(mut fields: Fields<'_>) -> Self {
        // Argo CD sends nothing by these either.
        drop((fields.text("signingSecret"), fields.texts("channels")));
        let [token, api, username, icon] = ["token", "apiURL", "username", "icon"].map(|name| fields.text(name));
        let api = if api.is_empty() { PUBLIC_API } else { api.trim_end_matches('/') }.into();
        Self {
            token,
            api,
            username,
            icon,
            unfurls: !fields.flag("disableUnfurl"),
            is_insecure: fields.flag("insecureSkipVerify"),
        }
    }

    pub fn compose(&self, draft: &Draft<'_>) -> Result<Post, DraftError> {
        let mut blocks = draft.list("blocks")?;
        // Slack shows blocks in place of the text.
        if !blocks.is_empty() && !draft.diagnosis.is_empty() {
            blocks.push(json!({"type": "section", "text": {"type": "plain_text", "text": draft.diagnosis}}));
        }
        let encode = |list: Vec<Value>| if list.is_empty() { String::new() } else { json!(list).to_string() };
        let (icon, unfurl) = (draft.field_or("icon", &self.icon), if self.unfurls { "" } else { "false" });
        let form = [
            ("text", with_paragraph(draft.field("message"), &escape_markup(draft.diagnosis))),
            ("attachments", encode(draft.list("attachments")?)),
            ("blocks", encode(blocks)),
            ("username", draft.field_or("username", &self.username).into()),
            (if icon.starts_with(':') { "icon_emoji" } else { "icon_url" }, icon.into()),
            ("unfurl_links", unfurl.into()),
            ("unfurl_media", unfurl.into()),
            ("reply_broadcast", if draft.field("notifyBroadcast") == "true" { "true" } else { "" }.into()),
        ];
        let form = form.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value));
        Ok(Post {
            form: form.collect(),
            thread: draft.field("groupingKey").into(),
            policy: draft.field("deliveryPolicy").into(),
        })
    }

    pub async fn send(
        &self,
        post: &Post,
        to: &Destination,
        clients: &Clients,
        threads: &Threads,
    ) -> Result<(), DeliveryError> {
        let call = async |method: &str, further: &[(&str, &str)]| {
            let mut form = post.form.clone();
            form.extend(further.iter().map(|(name, value)| (name.to_string(), value.to_string())));
            let request = clients.request(Method::POST, &format!("{}/{method}", self.api), self.is_insecure)?;
            let answer = exchange(request.bearer_auth(self.token.trim()).form(&form)).await?;
            let answer = serde_json::from_str::<Value>(&answer).unwrap_or_default();
            if answer["ok"] == true {
                return Ok(answer);
            }
            let error = answer["error"].as_str().unwrap_or("something that is not from Slack");
            let is_permanent = FAULTS_OF_THE_MESSAGE.iter().any(|fault| error.starts_with(fault));
            Err(DeliveryError { is_permanent, ..DeliveryError::transient(format!("it answered {error}")) })
        };

        let key = (to.clone(), post.thread.clone());
        let known = threads.0.lock().get(&key).cloned();
        let Some((channel, first)) = known else {
            let answer = call("chat.postMessage", &[("channel", &to.recipient)]).await?;
            let mut threads = threads.0.lock();
            if threads.len() >= MAX_THREADS {
                threads.clear();
            }
            if !post.thread.is_empty() {
                threads.insert(key, (answer.str_at("/channel").into(), answer.str_at("/ts").into()));
            }
            return Ok(());
        };
        // An update can be repeated unseen, so it comes first.
        if matches!(post.policy.as_str(), "Update" | "PostAndUpdate") {
            let updated = call("chat.update", &[("channel", &channel), ("ts", &first)]).await;
            // Someone has deleted the first message, so the next try begins a new thread.
            if updated.as_ref().is_err_and(|failure| failure.reason.ends_with("message_not_found")) {
                threads.0.lock().remove(&key);
            }
            updated?;
        }
        if post.policy != "Update" {
            call("chat.postMessage", &[("channel", &to.recipient), ("thread_ts", &first)]).await?;
        }
        Ok(())
    }
}
