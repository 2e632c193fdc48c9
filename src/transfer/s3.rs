//! S3 and its compatibles. An object appears only whole.

use std::fs::File;
use std::io::Read;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector, HttpError};
use object_store::path::Path;
use object_store::{ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Runtime;

use super::credentials::{Credentials, S3_SECRET, S3_TOKEN, Secret, Text, variable};
use super::download::DownloadWriter;
use super::error::{TransferError, TransferResult};
use super::http::is_transient;
use super::store::{FileStatus, Store};
use super::tcp;
use crate::common::{CancelToken, one_line};

/// An object may have 10,000 parts.
const PART_BYTES: u64 = 16 << 20;
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const CONTENT_TYPES: [(&str, &str); 4] =
    [("xml", "application/xml"), ("csv", "text/csv"), ("json", "application/json"), ("gz", "application/gzip")];

pub struct S3Store<'a> {
    bucket: AmazonS3,
    folder: &'a str,
    runtime: Runtime,
    cancel_token: &'a CancelToken,
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl<'a> S3Store<'a> {
    pub fn connect(
        bucket: &str,
        folder: &'a str,
        credentials: &Credentials,
        cancel_token: &'a CancelToken,
    ) -> TransferResult<Self> {
        // A redirect would take the session's token to another host.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.connect_timeout(tcp::CONNECT_TIMEOUT).read_timeout(tcp::SILENCE_TIMEOUT);
        let add_type = |options: ClientOptions, (suffix, name)| options.with_content_type_for_suffix(suffix, name);
        let mut builder = signed(credentials)?
            .with_bucket_name(bucket)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_client_options(CONTENT_TYPES.into_iter().fold(ClientOptions::new(), add_type))
            .with_http_connector(Connector(client.build().map_err(TransferError::permanent)?));
        if let Some(endpoint) = credentials.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL")) {
            builder = builder.with_endpoint(endpoint);
        }
        let default_region = || variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        if let Some(region) = credentials.region.clone().or_else(default_region) {
            builder = builder.with_region(region);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { bucket: builder.build()?, folder, runtime, cancel_token })
    }

    fn path(&self, name: &str) -> TransferResult<Path> {
        Path::parse(format!("{}{name}", self.folder)).map_err(TransferError::permanent)
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> TransferResult<T> {
        self.runtime.block_on(async {
            let mut request = pin!(request);
            while !self.cancel_token.is_cancelled() {
                if let Ok(result) = tokio::time::timeout(CANCEL_POLL_INTERVAL, &mut request).await {
                    return Ok(result?);
                }
            }
            Err(TransferError::Cancelled)
        })
    }

    fn upload_parts(&self, upload: &mut dyn MultipartUpload, file: &File) -> TransferResult<()> {
        loop {
            let part = read_part(file)?;
            if part.is_empty() {
                return self.wait(upload.complete()).map(drop);
            }
            self.wait(upload.put_part(part.into()))?;
        }
    }
}

/// Without keys it is unsigned, and never asks a cloud's metadata service for any.
fn signed(credentials: &Credentials) -> TransferResult<AmazonS3Builder> {
    let id =
        credentials.access_key_id.as_ref().map(Text::reveal).transpose()?.or_else(|| variable("AWS_ACCESS_KEY_ID"));
    let secret = Secret::reveal_or(credentials.secret_access_key.as_ref(), S3_SECRET)?;
    if id.is_some() != secret.is_some() {
        return Err(TransferError::Permanent(format!("set both AWS_ACCESS_KEY_ID and {S3_SECRET}")));
    }
    let builder = AmazonS3Builder::new().with_skip_signature(id.is_none());
    let builder = builder.with_access_key_id(id.unwrap_or_default()).with_secret_access_key(secret.unwrap_or_default());
    Ok(match variable(S3_TOKEN).filter(|_| credentials.secret_access_key.is_none()) {
        Some(token) => builder.with_token(token),
        None => builder,
    })
}

fn read_part(file: &File) -> TransferResult<Vec<u8>> {
    let mut part = Vec::new();
    file.take(PART_BYTES).read_to_end(&mut part).map_err(TransferError::permanent)?;
    Ok(part)
}

impl Store for S3Store<'_> {
    fn list(&mut self) -> TransferResult<Vec<String>> {
        let listed = self.wait(self.bucket.list_with_delimiter(Some(&self.path("")?)))?;
        Ok(listed.objects.iter().filter_map(|object| object.location.filename()).map(String::from).collect())
    }

    fn status(&mut self, name: &str) -> TransferResult<Option<FileStatus>> {
        let object = self.wait(self.bucket.head(&self.path(name)?))?;
        Ok(Some(FileStatus { size: Some(object.size), version: object.e_tag, is_complete: true }))
    }

    fn download(&mut self, name: &str, out: &mut DownloadWriter<'_>) -> TransferResult<()> {
        let mut chunks = self.wait(self.bucket.get(&self.path(name)?))?.into_stream();
        while let Some(chunk) = self.wait(async { chunks.next().await.transpose() })? {
            out.write(&chunk)?;
        }
        Ok(())
    }

    fn upload(&mut self, name: &str, file: &File) -> TransferResult<()> {
        let path = self.path(name)?;
        if file.metadata().map_err(TransferError::permanent)?.len() <= PART_BYTES {
            return self.wait(self.bucket.put(&path, read_part(file)?.into())).map(drop);
        }
        let mut upload = self.wait(self.bucket.put_multipart(&path))?;
        let result = self.upload_parts(&mut *upload, file);
        if result.is_err() {
            let _ = self.runtime.block_on(async { tokio::time::timeout(tcp::CONNECT_TIMEOUT, upload.abort()).await });
        }
        result
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// object_store has an answer's status only in its message.
impl From<object_store::Error> for TransferError {
    fn from(error: object_store::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let is_of_connection = causes.clone().any(|cause| cause.is::<HttpError>());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let status = cause.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        // The rest of the server's XML repeats the request, with its credentials.
        let message = cause.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
        let message = one_line(message.map_or(cause.trim_end_matches([':', ' ']), |(message, _)| message));
        Self::new(status.is_some_and(is_transient) || (is_of_connection && !cause.contains("certificate")), message)
    }
}
