//! Mail about a run that has failed, was empty or has rejects.

use std::fs::File;
use std::io::Read;

use lettre::message::header::ContentType;
use lettre::message::{Attachment, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{SmtpTransport, Transport};
use serde::{Deserialize, Serialize};

use crate::common::printable;
use crate::config::Mail;
use crate::ledger::{Report, RunKind};
use crate::model::Status;

const PASSWORD_VARIABLE: &str = "IMPEX_SMTP_PASSWORD";
/// A longer errors file is cut at a line's end, since servers refuse large mails.
const MAX_ATTACHMENT_BYTES: usize = 5 << 20;

#[derive(Serialize, Deserialize)]
pub struct Message {
    subject: String,
    text: String,
    errors: Option<String>,
}

impl Message {
    pub fn of(report: &Report) -> Option<Self> {
        let news = match report.status {
            Status::Failed => "has failed",
            Status::Partial if report.counts.has_errors() => "has rejects",
            Status::Partial => "has omitted records",
            Status::Success if report.kind == RunKind::Import && report.counts.records.read == 0 => "is empty",
            _ => return None,
        };
        let run = report.run.map_or("a run".into(), |run| format!("run {run}"));
        let (mut text, mut bytes) = (report.details(), Vec::new());
        let read = report
            .files
            .errors
            .as_ref()
            .and_then(|path| File::open(path).ok()?.take(MAX_ATTACHMENT_BYTES as u64).read_to_end(&mut bytes).ok());
        if read == Some(MAX_ATTACHMENT_BYTES) {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
            text += "\nThe attachment has only the start of the errors file.\n";
        }
        let subject = printable(&format!("impex: {run} of {} {news}", report.pipeline));
        Some(Self { subject, text, errors: read.map(|_| String::from_utf8_lossy(&bytes).into()) })
    }

    /// Fails with the cause.
    pub fn send(self, mail: &Mail) -> Result<(), String> {
        let mut parts = MultiPart::mixed().singlepart(SinglePart::plain(self.text));
        if let Some(errors) = self.errors {
            let kind = ContentType::parse("text/csv; charset=utf-8").map_err(|error| error.to_string())?;
            parts = parts.singlepart(Attachment::new("errors.csv".into()).body(errors, kind));
        }
        let head = lettre::Message::builder().from(mail.from.0.clone()).subject(self.subject).message_id(None);
        let message = mail
            .to
            .iter()
            .fold(head, |head, to| head.to(to.0.clone()))
            .multipart(parts)
            .map_err(|error| error.to_string())?;
        let unusable = |_| "give `mail.url` as smtps://HOST, smtp://HOST?tls=required or smtp://HOST:PORT";
        let mut transport = SmtpTransport::from_url(&mail.url).map_err(unusable)?.timeout(Some(super::TIMEOUT));
        if let Some(user) = &mail.user {
            let password = std::env::var(PASSWORD_VARIABLE).map_err(|_| format!("set {PASSWORD_VARIABLE}"))?;
            transport = transport.credentials(Credentials::new(user.clone(), password));
        }
        transport.build().send(&message).map(drop).map_err(|error| error.to_string())
    }
}
