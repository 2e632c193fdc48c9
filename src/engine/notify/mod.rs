//! Tells people and systems how a run has ended. A notification commits with the report, and is delivered at least once.

mod mail;
mod webhook;

use std::time::Duration;

use crate::common::{CancelToken, DbResult};
use crate::config::Configuration;
use crate::db::{Connection, Database};
use crate::ledger::outbox::{self, Notification};
use crate::ledger::{Report, random_id, to_json};

const MAIL: &str = "mail";
const WEBHOOK: &str = "webhook";
const TIMEOUT: Duration = Duration::from_secs(10);
/// An attempt has this many seconds before another process may make the next.
const CLAIM_SECONDS: i64 = 120;
/// With pauses that double from five seconds up to an hour, these take about four days.
const MAX_ATTEMPTS: i64 = 100;

/// What there is to say about one run, or one feed.
pub struct Notifications(Vec<Notification>);

impl Notifications {
    pub fn of(report: &Report, configuration: &Configuration) -> Self {
        let mut messages = Vec::new();
        if let Some(message) = configuration.mail.as_ref().and_then(|_| mail::Message::of(report)) {
            messages.push((MAIL, to_json(&message)));
        }
        if configuration.webhook.as_ref().is_some_and(|webhook| webhook::is_due(webhook, report)) {
            messages.push((WEBHOOK, webhook::body(report)));
        }
        Self::new(if report.dry_run { Vec::new() } else { messages })
    }

    /// That a feed is late, or has recovered.
    pub fn of_lateness(feed: &str, unit: &str, is_late: bool, text: &str, configuration: &Configuration) -> Self {
        let (event, news) = if is_late { ("late", "is late") } else { ("recovered", "has recovered") };
        let mail = mail::Message::plain(&format!("feed {feed} {news}"), text);
        let body = serde_json::json!({ "event": event, "feed": feed, "unit": unit, "message": text });
        let mail = configuration.mail.as_ref().map(|_| (MAIL, to_json(&mail)));
        let webhook = configuration.webhook.as_ref().map(|_| (WEBHOOK, to_json(&body)));
        Self::new(mail.into_iter().chain(webhook).collect())
    }

    fn new(messages: Vec<(&str, DbResult<String>)>) -> Self {
        let notifications = messages.into_iter().filter_map(|(channel, message)| {
            let message = message.ok()?;
            Some(Notification { id: random_id(), channel: channel.into(), message, attempts: 0, due: now() })
        });
        Self(notifications.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn enqueue(&self, connection: &mut dyn Connection) -> DbResult<()> {
        self.0.iter().try_for_each(|notification| outbox::add(connection, notification))
    }

    /// One attempt, for when there is no database to hold an outbox. Gives the causes of those that fail.
    pub fn send_at_once(&self, configuration: &Configuration) -> Vec<String> {
        self.0.iter().filter_map(|notification| send(notification, configuration).err()).collect()
    }
}

/// Makes an attempt at those that are due, up to the first failure on each channel. Gives the causes.
pub fn deliver(
    database: &Database,
    configuration: &Configuration,
    cancel_token: &CancelToken,
) -> DbResult<Vec<String>> {
    let channels = [configuration.mail.as_ref().map(|_| MAIL), configuration.webhook.as_ref().map(|_| WEBHOOK)];
    let mut failures = Vec::new();
    for channel in channels.into_iter().flatten() {
        while !cancel_token.is_cancelled() {
            let Some(next) = database.read(|connection| outbox::next(connection, channel, now()))? else { break };
            let is_claimed = database.write(|tx| outbox::postpone(tx.connection, &next, now() + CLAIM_SECONDS))?;
            if !is_claimed {
                continue;
            }
            let sent = send(&next, configuration);
            let is_over = sent.is_ok() || next.attempts + 1 >= MAX_ATTEMPTS;
            if is_over {
                database.write(|tx| outbox::remove(tx.connection, next.id))?;
            } else {
                let pause = (5 << next.attempts.min(10)).min(3600);
                database.write(|tx| outbox::reschedule(tx.connection, next.id, now() + pause))?;
            }
            if let Err(cause) = sent {
                let consequence = if is_over { "it is given up" } else { "it stays in the outbox" };
                failures.push(format!("{cause}; {consequence}"));
                break;
            }
        }
    }
    Ok(failures)
}

fn send(Notification { id, channel, message, .. }: &Notification, configuration: &Configuration) -> Result<(), String> {
    let sent = match (channel.as_str(), &configuration.mail, &configuration.webhook) {
        (MAIL, Some(mail), _) => mail::send(mail, message).map_err(|error| error.to_string()),
        (WEBHOOK, _, Some(webhook)) => webhook::call(webhook, *id, message),
        _ => Err("it is not configured".into()),
    };
    sent.map_err(|cause| format!("a notification by {channel} has failed: {cause}"))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
