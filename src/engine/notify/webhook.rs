//! A signed POST of a run's report.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use ureq::http::Uri;

use crate::common::DbResult;
use crate::config::Webhook;
use crate::ledger::{Files, Report, to_json};
use crate::model::Status;
use crate::transfer::agent_config;

const UNUSABLE_URL: &str = "give `webhook.url` as https://HOST/PATH";
const SECRET_VARIABLE: &str = "IMPEX_WEBHOOK_SECRET";

pub fn is_due(webhook: &Webhook, report: &Report) -> bool {
    let statuses = webhook.on.as_deref().unwrap_or(&[Status::Success, Status::Held]);
    statuses.contains(&report.status) || (report.needs_review() && statuses.contains(&Status::Held))
}

/// The paths of a run's files mean nothing on another host.
pub fn body(report: &Report) -> DbResult<String> {
    to_json(&Report { files: Files::default(), ..report.clone() })
}

/// Fails with the cause, which never holds the URL: that may be a secret.
pub fn call(webhook: &Webhook, delivery: i64, body: &str) -> Result<(), String> {
    let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty());
    let secret = secret.ok_or(format!("set {SECRET_VARIABLE}"))?;
    let timestamp = super::now().to_string();
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(|error| error.to_string())?;
    let signature = mac.chain_update(&timestamp).chain_update(".").chain_update(body).finalize().into_bytes();

    let url: Uri = webhook.url.parse().map_err(|_| UNUSABLE_URL)?;
    let agent = agent_config(&url)?.timeout_global(Some(super::TIMEOUT)).build().new_agent();
    let request = agent
        .post(url)
        .header("Content-Type", "application/json")
        .header("Impex-Delivery", delivery.to_string())
        .header("Impex-Timestamp", timestamp)
        .header("Impex-Signature", format!("sha256={}", hex::encode(signature)));
    match request.send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the answer was {}", response.status())),
        Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => Err(UNUSABLE_URL.into()),
        Err(error) => Err(error.to_string()),
    }
}
