//! Sends a run's file, a block at a time.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Call, blocking};
use crate::common::FileContext;
use crate::ledger::{RunId, contents};
use crate::service::AppState;
use crate::service::handlers::{ApiError, ApiResult, Download, Place};

const BLOCK_BYTES: u64 = 1 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub async fn download(call: Call, run: RunId, slug: String) -> ApiResult<Response> {
    let file = Arc::new(call.ask(move |handlers, _| handlers.download(run, &slug)).await?);
    let headers = (attachment(&file.name), [(header::CONTENT_LENGTH, file.size)]);
    let blocks = futures_util::stream::try_unfold((0, 0), move |(number, sent)| {
        let (state, file) = (call.state.clone(), file.clone());
        async move {
            if sent >= file.size {
                return Ok(None);
            }
            let block = blocking(&state, move |state| block(state, &file, number, sent))
                .await
                .map_err(|failure| failure.message)?;
            let sent = sent + block.len() as u64;
            Ok::<_, String>(Some((block, (number + 1, sent))))
        }
    });
    Ok((headers, Body::from_stream(blocks)).into_response())
}

fn block(state: &AppState, file: &Download, number: i64, offset: u64) -> ApiResult<Vec<u8>> {
    match &file.place {
        Place::Stored(id) => state
            .reader
            .read(|connection| contents::block(connection, *id, number))?
            .ok_or_else(|| ApiError::unknown("it has been purged")),
        Place::Local(path) => {
            let mut block = vec![0; BLOCK_BYTES.min(file.size - offset) as usize];
            std::fs::File::open(path).and_then(|file| file.read_exact_at(&mut block, offset)).on_file("read", path)?;
            Ok(block)
        }
    }
}

/// A browser saves it and never shows it, whatever it holds.
pub fn attachment(name: &str) -> [(HeaderName, String); 2] {
    let name = name.rsplit('/').next().unwrap_or_default();
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_");
    let encoded = utf8_percent_encode(name, RESERVED);
    let disposition = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}");
    [(header::CONTENT_TYPE, "application/octet-stream".into()), (header::CONTENT_DISPOSITION, disposition)]
}
