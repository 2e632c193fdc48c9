//! Request bodies, within their limits. Files go to the disk as they arrive.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::{Body, Bytes};
use axum::extract::multipart::Field;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::header;
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWriteExt;

use super::Call;
use crate::common::FileContext;
use crate::service::handlers::{ApiError, ApiResult, Options, Upload};

const MULTIPART: &str = "multipart/form-data";
const URL_ENCODED: &str = "application/x-www-form-urlencoded";
const MAX_PARTS: usize = 200;
const MAX_GAP_BYTES: usize = 16 << 20;
const MAX_FIELD_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the body is larger than {megabytes} MB; send less, or have `service.{setting}` raised")]
struct BodyLimit {
    megabytes: u64,
    setting: &'static str,
}

pub async fn read_body(call: &Call, request: Request) -> ApiResult<Bytes> {
    let request = limit_body(request, body_limit(call))?;
    axum::body::to_bytes(request.into_body(), usize::MAX).await.map_err(body_error)
}

/// The files of a form, whose other fields join the call's options, or else the body as one file.
pub async fn receive_files(call: &mut Call, request: Request) -> ApiResult<Vec<Upload>> {
    call.handle(|handlers, _| handlers.check_capacity()).await?;
    let megabytes = call.state.engine.configuration.service.max_upload_mb;
    let request = limit_body(request, BodyLimit { megabytes, setting: "max_upload_mb" })?;
    if has_type(&request, MULTIPART) {
        return receive_form(call, request).await;
    }
    let name = call.options.text("name").unwrap_or("upload".into());
    Ok(vec![save(call, &name, request.into_body().into_data_stream()).await?])
}

/// Joins a form's fields to the call's options. Any other body is refused, since the call would go ahead without it.
pub async fn receive_options(call: &mut Call, request: Request) -> ApiResult<()> {
    let refusal = || ApiError::bad_request("this takes only options; give them in the query, or as a form");
    let request = limit_body(request, body_limit(call))?;
    if has_type(&request, MULTIPART) {
        return receive_form(call, request).await?.is_empty().then_some(()).ok_or_else(refusal);
    }
    let is_form = has_type(&request, URL_ENCODED);
    match read_body(call, request).await?.trim_ascii() {
        b"" | b"{}" | b"null" => {}
        form if is_form => call.options.extend(Options::parse(form)?),
        _ => return Err(refusal()),
    }
    Ok(())
}

fn body_limit(call: &Call) -> BodyLimit {
    BodyLimit { megabytes: call.state.engine.configuration.service.max_body_mb, setting: "max_body_mb" }
}

fn has_type(request: &Request, media_type: &str) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(media_type.as_bytes()))
}

async fn receive_form(call: &mut Call, request: Request) -> ApiResult<Vec<Upload>> {
    // What lies between a form's parts is held in memory, so a wrong boundary must not go unnoticed for long.
    let allowance = Arc::new(AtomicUsize::new(MAX_GAP_BYTES));
    let remaining = allowance.clone();
    let request = meter_body(request, move |bytes| {
        let counted = remaining.fetch_update(Relaxed, Relaxed, |remaining| remaining.checked_sub(bytes));
        counted.map(drop).map_err(|_| axum::Error::new("no part begins"))
    });
    let mut form =
        Multipart::from_request(request, &()).await.map_err(|error| ApiError::bad_request(error.body_text()))?;
    let mut uploads = Vec::new();
    while let Some(field) = form.next_field().await.map_err(body_error)? {
        allowance.store(usize::MAX, Relaxed);
        if uploads.len() + call.options.given.len() >= MAX_PARTS {
            let message = format!("the form has more than {MAX_PARTS} parts; pack the files into a zip");
            return Err(ApiError::too_large(message));
        }
        match field.file_name().map(String::from) {
            Some(name) if name.is_empty() => {
                let upload = save(call, "upload", field).await?;
                // A browser sends an empty one for a field in which no file was chosen.
                uploads.extend(Some(upload).filter(|it| it.file.metadata().is_ok_and(|file| file.len() > 0)));
            }
            Some(name) => uploads.push(save(call, &name, field).await?),
            None => call.options.given.push(read_option(field).await?),
        }
        allowance.store(MAX_GAP_BYTES, Relaxed);
    }
    Ok(uploads)
}

async fn read_option(mut field: Field<'_>) -> ApiResult<(String, String)> {
    let name = field.name().unwrap_or_default().to_owned();
    let mut value = Vec::new();
    while let Some(chunk) = field.chunk().await.map_err(body_error)? {
        value.extend(chunk);
        if value.len() > MAX_FIELD_BYTES {
            return Err(ApiError::too_large(format!("`{name}` is too long for an option; send a file with its name")));
        }
    }
    let value =
        String::from_utf8(value).map_err(|_| ApiError::bad_request(format!("`{name}` is not UTF-8; encode it so")))?;
    Ok((name, value))
}

/// The name is only shown, and never becomes a path.
async fn save<E: Error + 'static>(
    call: &Call,
    name: &str,
    chunks: impl Stream<Item = Result<Bytes, E>>,
) -> ApiResult<Upload> {
    let temp = call.state.engine.home.temp();
    let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(&temp).on_file("write into", &temp)?);
    let mut chunks = std::pin::pin!(chunks);
    while let Some(chunk) = chunks.next().await.map(|chunk| chunk.map_err(body_error)) {
        file.write_all(&chunk?).await.on_file("write into", &temp)?;
    }
    file.flush().await.on_file("write into", &temp)?;
    let name = name.rsplit('/').next().unwrap_or_default().replace(char::is_control, "");
    let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES));
    Ok(Upload { name: name[start..].into(), file: file.into_std().await })
}

/// The same request, whose body fails once it passes the limit.
fn limit_body(request: Request, limit: BodyLimit) -> ApiResult<Request> {
    let mut remaining = limit.megabytes.saturating_mul(1 << 20);
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared > Some(remaining) {
        return Err(body_error(limit));
    }
    Ok(meter_body(request, move |bytes| {
        remaining = remaining.checked_sub(bytes as u64).ok_or_else(|| axum::Error::new(limit))?;
        Ok(())
    }))
}

/// Tells `count` the size of each chunk as it is read. The body fails when `count` does.
fn meter_body(request: Request, mut count: impl FnMut(usize) -> Result<(), axum::Error> + Send + 'static) -> Request {
    let meter = move |chunk: Result<Bytes, axum::Error>| {
        let chunk = chunk?;
        count(chunk.len()).map(|()| chunk)
    };
    request.map(|body| Body::from_stream(body.into_data_stream().map(meter)))
}

fn body_error(error: impl Error + 'static) -> ApiError {
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<BodyLimit>()) {
        Some(limit) => ApiError::too_large(limit.to_string()),
        None => ApiError::bad_request(format!("the body cannot be read to its end: {error}; send it again")),
    }
}
