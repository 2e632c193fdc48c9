//! A record's history.

use axum::response::Response;
use serde_json::json;

use crate::engine::history::Event;
use crate::service::console::decimals::align_decimals;
use crate::service::console::session::ConsoleSession;
use crate::service::handlers::{ApiResult, Handlers, Options};

/// How many of a key's slashes are tried as the start of its last part.
const MAX_KEY_SPLITS: usize = 8;

pub async fn history(session: ConsoleSession) -> Response {
    let page = session.page("history", |handlers, mut options| {
        let key = options.text("key");
        let mut events = json!(key.map(|key| search_history(handlers, &options, &key)).transpose()?);
        align_decimals(&mut events, &handlers.decimal_fields(&options.text("pipeline").unwrap_or_default()));
        Ok(json!({"events": events, "pipelines": handlers.pipeline_names()}))
    });
    page.await
}

/// A key is typed as reports show it, with `/` between its parts. Its last part may hold one too.
fn search_history(handlers: Handlers<'_>, options: &Options, key: &str) -> ApiResult<Vec<Event>> {
    let splits = key.rmatch_indices('/').map(|(slash, _)| slash + 1).take(MAX_KEY_SPLITS);
    for split in [0].into_iter().chain(splits) {
        let (leading, last) = key.split_at(split);
        let parts = leading.split_terminator('/').chain([last]);
        let events = handlers.history(parts.fold(options.clone(), |options, part| options.with("key", part.trim())))?;
        if !events.is_empty() {
            return Ok(events);
        }
    }
    Ok(Vec::new())
}
