//! Sends a run's file, a block at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::try_unfold;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Call, blocking};
use crate::common::FileContext;
use crate::ledger::{RunId, contents};
use crate::service::AppState;
use crate::service::handlers::{ApiError, ApiResult, Location, RunFile};

const BLOCK_BYTES: u64 = 1 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub async fn download(call: Call, run: RunId, slug: String) -> ApiResult<Response> {
    let file = call.handle(move |handlers, _| handlers.download(run, &slug)).await?;
    Ok(send_file(call, file))
}

pub fn send_file(call: Call, file: RunFile) -> Response {
    let file = Arc::new(file);
    let headers = (attachment(&file.name), [(header::CONTENT_LENGTH, file.size)]);
    let blocks = try_unfold((0, 0), move |(number, offset)| {
        let state = call.state.clone();
        let file = file.clone();
        async move {
            if offset >= file.size {
                return Ok(None);
            }
            let block = blocking(&state, move |state| read_block(state, &file, number, offset)).await;
            let block = block.map_err(|error| error.message)?;
            let next = (number + 1, offset + block.len() as u64);
            Ok::<_, String>(Some((block, next)))
        }
    });
    (headers, Body::from_stream(blocks)).into_response()
}

fn read_block(state: &AppState, file: &RunFile, number: i64, offset: u64) -> ApiResult<Vec<u8>> {
    let read = |opened: &File| {
        let mut block = vec![0; BLOCK_BYTES.min(file.size - offset) as usize];
        opened.read_exact_at(&mut block, offset).map(|()| block)
    };
    match &file.location {
        Location::Stored(id) => {
            let block = state.reader.read(|connection| contents::block(connection, *id, number))?;
            block.ok_or_else(|| ApiError::not_found("it has been purged"))
        }
        Location::Local(path) => Ok(File::open(path).and_then(|opened| read(&opened)).on_file("read", path)?),
        Location::Temporary(opened) => Ok(read(opened).on_file("read", file.name.as_ref())?),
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
