//! Mail, by SMTP.

use std::net::IpAddr;

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp::{
        self,
        authentication::Credentials,
        client::{Tls, TlsParameters},
    },
};
use serde::{Deserialize, Serialize};

use super::{DeliveryError, Draft, escape_markup, with_paragraph};
use crate::fields::Fields;

/// Sends mail through an SMTP server.
pub struct Email {
    host: String,
    port: u16,
    from: String,
    login: Option<Credentials>,
    is_html: bool,
    is_insecure: bool,
}

/// Holds a composed mail.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mail {
    subject: String,
    body: String,
}

impl Email {
    pub fn read(mut fields: Fields<'_>) -> Self {
        let [host, port, from, user, password] =
            ["host", "port", "from", "username", "password"].map(|name| fields.text(name));
        let port =
            port.trim().parse().map_err(|_| fields.complain("port", "must be a number")).unwrap_or(smtp::SMTP_PORT);
        let login = (!user.is_empty()).then(|| Credentials::new(user, password));
        Self { host, port, from, login, is_html: fields.flag("html"), is_insecure: fields.flag("insecure_skip_verify") }
    }

    pub fn compose(&self, draft: &Draft<'_>) -> Mail {
        let diagnosis = match draft.diagnosis {
            text if self.is_html && !text.is_empty() => format!("<pre>{}</pre>", escape_markup(text)),
            text => text.into(),
        };
        Mail {
            subject: Vec::from_iter(draft.field("subject").split_whitespace()).join(" "),
            body: with_paragraph(draft.field_or("body", draft.field("message")), &diagnosis),
        }
    }

    /// A mail that is sent twice has the same id, by which most servers show it once.
    pub async fn send(&self, mail: &Mail, recipients: &str, id: u64) -> Result<(), DeliveryError> {
        let from: Mailbox = self.from.trim().parse().map_err(|_| DeliveryError::transient("from is not an address"))?;
        let mut message = lettre::Message::builder()
            .message_id(Some(format!("<{id:x}@{}>", from.email.domain())))
            .from(from)
            .subject(&mail.subject)
            .header(if self.is_html { ContentType::TEXT_HTML } else { ContentType::TEXT_PLAIN });
        for recipient in recipients.split(',').map(str::trim) {
            message = message.to(recipient
                .parse()
                .map_err(|_| DeliveryError::permanent(format!("{recipient:?} is not an address")))?);
        }
        let message = message.body(mail.body.clone()).map_err(DeliveryError::permanent)?;
        let sent = self.transport().map_err(DeliveryError::transient)?.send(message).await;
        // These refuse the mailbox or the mail. Others, such as 535 for the login, can be mended.
        let is_permanent =
            |error: &smtp::Error| error.status().is_some_and(|code| (550..=553).contains(&u16::from(code)));
        sent.map(drop)
            .map_err(|error| DeliveryError { is_permanent: is_permanent(&error), ..DeliveryError::transient(error) })
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, smtp::Error> {
        let tls = TlsParameters::builder(self.host.clone()).dangerous_accept_invalid_certs(self.is_insecure).build()?;
        let is_local = self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|host| host.is_loopback());
        let tls = match self.port {
            smtp::SUBMISSIONS_PORT => Tls::Wrapper(tls),
            _ if self.login.is_some() && !is_local => Tls::Required(tls),
            _ => Tls::Opportunistic(tls),
        };
        let transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.host).port(self.port).tls(tls);
        Ok(self.login.clone().into_iter().fold(transport, |transport, login| transport.credentials(login)).build())
    }
}
