//! Mail about a run that has failed, was empty, has rejects or has held something.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use lettre::message::header::ContentType;
use lettre::message::{Attachment, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{SmtpTransport, Transport};
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use crate::common::printable;
use crate::config::Mail;
use crate::ledger::{Report, RunKind, from_json};
use crate::model::Status;

const PASSWORD_VARIABLE: &str = "IMPEX_SMTP_PASSWORD";
/// A longer errors file is truncated at a line's end, since servers refuse large mails.
const MAX_ATTACHMENT_BYTES: usize = 5 << 20;

#[derive(Serialize, Deserialize)]
pub struct Message {
    subject: String,
    text: String,
    errors: Option<String>,
}

impl Message {
    pub fn plain(subject: &str, text: &str) -> Self {
        Self { subject: printable(&format!("impex: {subject}")), text: format!("{text}\n"), errors: None }
    }

    pub fn of(report: &Report) -> Option<Self> {
        let news = match report.status {
            Status::Failed => "has failed",
            Status::Held => "is held, and waits for review",
            Status::Partial if report.counts.review.new > 0 => "has records that wait for review",
            Status::Partial if report.counts.has_rejects() => "has rejects",
            // They were told of on the night that they first came.
            Status::Partial if report.counts.records.held > 0 => return None,
            Status::Partial => "has omitted records",
            Status::Success if report.kind == RunKind::Import && report.counts.records.read == 0 => "is empty",
            _ => return None,
        };
        let run = report.run.map_or("a run".into(), |run| format!("run {run}"));
        let subject = printable(&format!("impex: {run} of {} {news}", report.pipeline));
        let mut text = report.details();
        if let Some(run) = report.run.filter(|_| report.needs_review()) {
            text += &format!("\n`impex review {run}` shows what waits.\n");
        }
        let mut errors = report.files.errors.as_deref().and_then(read_start);
        if let Some(bytes) = errors.as_mut().filter(|bytes| bytes.len() == MAX_ATTACHMENT_BYTES) {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
            text += "\nThe attachment has only the start of the errors file.\n";
        }
        Some(Self { subject, text, errors: errors.map(|bytes| String::from_utf8_lossy(&bytes).into()) })
    }
}

fn read_start(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_ATTACHMENT_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// `message` is a [`Message`] as JSON.
pub fn send(mail: &Mail, message: &str) -> Result<(), Box<dyn Error>> {
    let Message { subject, text, errors } = from_json(message)?;
    let mut parts = MultiPart::mixed().singlepart(SinglePart::plain(text));
    if let Some(errors) = errors {
        let content_type = ContentType::parse("text/csv; charset=utf-8")?;
        parts = parts.singlepart(Attachment::new("errors.csv".into()).body(errors, content_type));
    }
    let head = lettre::Message::builder().from(mail.from.0.clone()).subject(subject).message_id(None);
    let message = mail.to.iter().fold(head, |head, to| head.to(to.0.clone())).multipart(parts)?;
    transport(mail)?.send(&message).map_err(|error| match error.to_string() {
        cause if cause.contains("STARTTLS") => {
            format!("{cause}; to send the password in the clear all the same, set mail.login_without_tls = true")
        }
        cause => cause,
    })?;
    Ok(())
}

fn transport(mail: &Mail) -> Result<SmtpTransport, Box<dyn Error>> {
    const UNUSABLE: &str = "give `mail.url` as smtps://HOST, smtp://HOST?tls=required or smtp://HOST:PORT";
    let url: Uri = mail.url.parse().map_err(|_| UNUSABLE)?;
    let mut transport = SmtpTransport::from_url(&mail.url).map_err(|_| UNUSABLE)?.timeout(Some(super::TIMEOUT));
    let logs_in = mail.user.is_some() || url.authority().is_some_and(|authority| authority.as_str().contains('@'));
    if logs_in && !mail.login_without_tls && url.scheme_str() != Some("smtps") {
        transport = transport.tls(Tls::Required(TlsParameters::new(url.host().ok_or(UNUSABLE)?.into())?));
    }
    // The URL's path may give another name to greet with.
    if let ("" | "/", Ok(host)) = (url.path(), whoami::hostname()) {
        transport = transport.hello_name(ClientId::Domain(host));
    }
    if let Some(user) = &mail.user {
        let password = std::env::var(PASSWORD_VARIABLE).map_err(|_| format!("set {PASSWORD_VARIABLE}"))?;
        transport = transport.credentials(Credentials::new(user.clone(), password));
    }
    Ok(transport.build())
}
