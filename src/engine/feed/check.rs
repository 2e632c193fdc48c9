//! Tries a feed's pipelines, addresses and credentials, and writes nothing.

use std::time::Duration;

use serde::Serialize;

use super::definition::Feed;
use super::step::{Action, Step};
use crate::common::{CancelToken, Error, count_of, host};
use crate::engine::Engine;
use crate::engine::detached::DetachedImport;
use crate::engine::request::PreparedPipeline;
use crate::transfer::{Client, TransferPolicy};

#[derive(Serialize)]
pub struct StepCheck {
    pub name: String,
    pub address: String,
    /// What is there, if it could be reached.
    pub found: Option<String>,
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

/// Fails for a mistake in a step's options or descriptor. It asks no server.
pub fn check_pipelines(feed: &Feed, engine: &Engine) -> Result<(), Error> {
    feed.steps.iter().try_for_each(|step| prepare(step, engine).map(drop))
}

pub fn check(feed: &Feed, engine: &Engine, cancel_token: &CancelToken) -> Result<Vec<StepCheck>, Error> {
    let check_step = |step @ Step { address, credentials, .. }: &Step| {
        let PreparedPipeline { settings, warnings, .. } = prepare(step, engine)?;
        let policy = TransferPolicy { retry_timeout: Duration::ZERO, ..engine.transfer_policy(&settings) };
        let client = Client { address, credentials, policy, cancel_token };
        let result = match step.action {
            Action::Import(_) => client.check_source().map(|count| count_of(count as u64, "file")),
            // The first run lays out the home.
            Action::Export(_) if address.path().is_some_and(|path| path.parent() == Some(&engine.home.export())) => {
                Ok("reached".into())
            }
            Action::Export(_) => client.check_destination().map(|()| "reached".into()),
        };
        let error = result.as_ref().err().map(|error| format!("{}: {error}", step.name));
        Ok(StepCheck { name: step.name.clone(), address: address.to_string(), found: result.ok(), error, warnings })
    };
    feed.steps.iter().map(check_step).collect()
}

fn prepare(step: &Step, engine: &Engine) -> Result<PreparedPipeline, Error> {
    let prepared = match &step.action {
        Action::Import(action) => DetachedImport::new(engine, &action.request).map(|import| import.prepared),
        Action::Export(action) => {
            action.request(&engine.home).and_then(|request| request.prepare(engine, &host::now()))
        }
    };
    prepared.map_err(|error| Error::Usage(format!("{}: {error}", step.name)))
}
