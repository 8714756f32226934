//! Microsoft Teams: message cards for connectors, and adaptive cards for workflows.

use reqwest::Method;
use serde_json::{Value, json};
use swell_cluster::Data;
use swell_manifest::Object;

use super::{Clients, DeliveryError, Draft, DraftError, escape_markup, http::exchange, with_paragraph};
use crate::fields::Fields;

/// Posts cards to Microsoft Teams, through a connector or a workflow.
pub struct Teams {
    urls: Data,
    is_insecure: bool,
    pub is_workflow: bool,
}

impl Teams {
    pub fn read(mut fields: Fields<'_>, is_workflow: bool) -> Self {
        Self {
            urls: fields.nested("recipientUrls").into_texts(),
            is_insecure: fields.flag("insecureSkipVerify"),
            is_workflow,
        }
    }

    pub fn compose(&self, draft: &Draft<'_>) -> Result<Value, DraftError> {
        let whole = if self.is_workflow { "adaptiveCard" } else { "template" };
        let card = match draft.field(whole) {
            "" if self.is_workflow => adaptive_card(draft)?,
            "" => message_card(draft)?,
            text => serde_json::from_str(text).map_err(|error| DraftError::NotJson { field: whole, error })?,
        };
        if !self.is_workflow {
            return Ok(card);
        }
        let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
        Ok(json!({"type": "message", "attachments": [attachment]}))
    }

    pub async fn send(&self, card: &Value, recipient: &str, clients: &Clients) -> Result<(), DeliveryError> {
        let url = self.urls.get(recipient).ok_or_else(|| DeliveryError::transient("recipientUrls does not name it"))?;
        let answer = exchange(clients.request(Method::POST, url, self.is_insecure)?.json(card)).await?;
        // A connector reports a failure with a success's code.
        if self.is_workflow || matches!(answer.trim(), "" | "1") {
            return Ok(());
        }
        Err(DeliveryError::transient(format!("it answered {answer}")))
    }
}

fn sections(draft: &Draft<'_>) -> Result<Vec<Value>, DraftError> {
    let (mut sections, facts) = (draft.list("sections")?, draft.list("facts")?);
    sections.extend((!facts.is_empty()).then(|| json!({ "facts": facts })));
    Ok(sections)
}

fn message_card(draft: &Draft<'_>) -> Result<Value, DraftError> {
    let diagnosis = escape_markup(draft.diagnosis).replace('\n', "\n\n");
    Ok(json!({
        "@type": "MessageCard",
        "@context": "https://schema.org/extensions",
        "title": draft.field("title"),
        "summary": draft.field("summary"),
        "text": with_paragraph(draft.field_or("text", draft.field("message")), &diagnosis),
        "themeColor": draft.field("themeColor"),
        "sections": sections(draft)?,
        "potentialAction": draft.list("potentialAction")?,
    }))
}

fn adaptive_card(draft: &Draft<'_>) -> Result<Value, DraftError> {
    let block = |text: &str| json!({"type": "TextBlock", "text": text, "wrap": true});
    let mut title = block(draft.field("title"));
    (title["size"], title["weight"]) = ("Large".into(), "Bolder".into());
    title["color"] = draft.field_or("themeColor", "Default").into();
    let mut body = vec![title, block(draft.field_or("text", draft.field("message"))), block(draft.diagnosis)];
    body.retain(|block| block["text"] != "");
    for section in sections(draft)?.iter().filter(|section| !section.list_at("/facts").is_empty()) {
        let fact = |fact: &Value| json!({"title": fact["name"], "value": crate::expr::print(&fact["value"])});
        body.push(json!({"type": "FactSet", "facts": Vec::from_iter(section.list_at("/facts").iter().map(fact))}));
    }
    let links = draft.list("potentialAction")?.into_iter().filter(|action| action["@type"] == "OpenUri");
    let actions =
        links.map(|link| json!({"type": "Action.OpenUrl", "title": link["name"], "url": link["targets"][0]["uri"]}));
    Ok(json!({"type": "AdaptiveCard", "version": "1.4", "body": body, "actions": Vec::from_iter(actions)}))
}
