//! Request bodies, within their limits. Files go to the disk as they arrive.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::{StatusCode, header};
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;

use super::Call;
use crate::common::FileContext;
use crate::service::handlers::{ApiError, ApiResult, Upload};

const MAX_PARTS: usize = 200;
const MAX_GAP_BYTES: usize = 16 << 20;
const MAX_FIELD_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 200;

/// The files of a form, whose other fields join the call's options, or else the body as one file.
pub async fn receive(call: &mut Call, request: Request) -> ApiResult<Vec<Upload>> {
    call.ask(|handlers, _| handlers.check_room()).await?;
    let is_form = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"multipart/form-data"));
    let (mut uploads, megabytes) = (Vec::new(), call.state.engine.configuration.service.max_upload_mb);
    let body = limited(request, megabytes, "max_upload_mb")?;
    if !is_form {
        let name = call.options.text("name").unwrap_or("upload".into());
        return Ok(vec![save(call, &name, body.into_body().into_data_stream()).await?]);
    }
    // What lies between a form's parts is held in memory, so a wrong boundary must not go unnoticed for long.
    let room = Arc::new(AtomicUsize::new(MAX_GAP_BYTES));
    let left = room.clone();
    let count = move |chunk: Result<Bytes, axum::Error>| {
        chunk.and_then(|chunk| {
            left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(chunk.len()))
                .map(|_| chunk)
                .map_err(|_| axum::Error::new("no part begins"))
        })
    };
    let body = body.map(|body| axum::body::Body::from_stream(body.into_data_stream().map(count)));
    let mut form = Multipart::from_request(body, &()).await.map_err(|error| ApiError::wrong(error.body_text()))?;
    while let Some(mut field) = form.next_field().await.map_err(|error| broken(&error))? {
        room.store(usize::MAX, Relaxed);
        if uploads.len() + call.options.given.len() >= MAX_PARTS {
            return Err(ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the form has more than {MAX_PARTS} parts; pack the files into a zip"),
            ));
        }
        match field.file_name().map(String::from) {
            // A browser sends this for a field in which no file was chosen.
            Some(name) if name.is_empty() => {}
            Some(name) => uploads.push(save(call, &name, field).await?),
            None => {
                let (name, mut text) = (field.name().unwrap_or_default().to_owned(), Vec::new());
                while let Some(chunk) = field.chunk().await.map_err(|error| broken(&error))? {
                    text.extend(chunk);
                    if text.len() > MAX_FIELD_BYTES {
                        return Err(ApiError::new(
                            StatusCode::PAYLOAD_TOO_LARGE,
                            format!("`{name}` is too long for an option; send a file with its name"),
                        ));
                    }
                }
                call.options.given.push((name, String::from_utf8_lossy(&text).into()));
            }
        }
        room.store(MAX_GAP_BYTES, Relaxed);
    }
    Ok(uploads)
}

pub async fn read_body(call: &Call, request: Request) -> ApiResult<Bytes> {
    let body = limited(request, call.state.engine.configuration.service.max_body_mb, "max_body_mb")?.into_body();
    axum::body::to_bytes(body, usize::MAX).await.map_err(|error| broken(&error))
}

#[derive(Debug, thiserror::Error)]
#[error("the body is larger than {0} MB; send less, or have `service.{1}` raised")]
struct TooLarge(u64, &'static str);

/// The same request, whose body fails once it passes the limit.
fn limited(request: Request, megabytes: u64, setting: &'static str) -> ApiResult<Request> {
    let mut room = megabytes.saturating_mul(1 << 20);
    if request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()) > Some(room)
    {
        return Err(broken(&TooLarge(megabytes, setting)));
    }
    let count = move |chunk: Result<Bytes, axum::Error>| {
        let chunk = chunk?;
        room = room.checked_sub(chunk.len() as u64).ok_or_else(|| axum::Error::new(TooLarge(megabytes, setting)))?;
        Ok::<_, axum::Error>(chunk)
    };
    Ok(request.map(|body| axum::body::Body::from_stream(body.into_data_stream().map(count))))
}

fn broken(error: &(dyn std::error::Error + 'static)) -> ApiError {
    match std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref::<TooLarge>())
    {
        Some(limit) => ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, limit.to_string()),
        None => ApiError::wrong(format!("the body cannot be read to its end: {error}; send it again")),
    }
}

/// The name is only shown, and never becomes a path.
async fn save<E: std::error::Error + 'static>(
    call: &Call,
    name: &str,
    chunks: impl Stream<Item = Result<Bytes, E>>,
) -> ApiResult<Upload> {
    let (temp, name) =
        (call.state.engine.home.temp(), name.rsplit('/').next().unwrap_or_default().replace(char::is_control, ""));
    let (mut file, mut chunks) =
        (tokio::fs::File::from_std(tempfile::tempfile_in(&temp).on_file("write into", &temp)?), std::pin::pin!(chunks));
    while let Some(chunk) = chunks.next().await.map(|chunk| chunk.map_err(|error| broken(&error))) {
        file.write_all(&chunk?).await.on_file("write into", &temp)?;
    }
    file.flush().await.on_file("write into", &temp)?;
    Ok(Upload {
        name: name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].into(),
        file: file.into_std().await,
    })
}
