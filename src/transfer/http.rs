//! HTTP and HTTPS. Redirects are followed here, since only the first server may get the credentials.

use std::fs::File;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use ureq::config::ConfigBuilder;
use ureq::http::header::{self, HeaderName};
use ureq::http::{Method, Request, Response, StatusCode, Uri, Version};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody, Body, Proxy};
use url::Url;

use super::address::decode;
use super::credentials::{Credentials, HTTP_PASSWORD, Secret};
use super::download::{START_BYTES, is_web_page};
use super::error::{TransferError, TransferResult};
use super::{proxy, tcp};

const MAX_REDIRECTS: usize = 10;
/// Starts a version that is an ETag.
const ETAG_PREFIX: &str = "if-none-match: ";

pub struct HttpFile<'a> {
    pub url: &'a Url,
    pub credentials: &'a Credentials,
}

/// An answer that has the file, of which the start has been read.
pub struct HttpAnswer {
    pub start: Vec<u8>,
    response: Response<Body>,
}

/// With the environment's proxy and the system's certificates, and without redirects. Fails with the remedy.
pub fn agent_config(url: &Uri) -> Result<ConfigBuilder<AgentScope>, &'static str> {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
    let proxy = proxy::for_url(url, |name| std::env::var(name).ok()).map(|proxy| Proxy::new(&proxy));
    let proxy = proxy.transpose().map_err(|_| "give the proxy in the environment as http://HOST:PORT")?;
    Ok(Agent::config_builder().proxy(proxy).max_redirects(0).http_status_as_error(false).tls_config(tls))
}

impl HttpFile<'_> {
    /// None if the file is still that of this [`HttpAnswer::version`].
    pub fn get(&self, version: Option<&str>) -> TransferResult<Option<HttpAnswer>> {
        let mut url = self.first_url()?;
        let mut is_trusted = true;
        for _ in 0..=MAX_REDIRECTS {
            let mut headers = if is_trusted { self.headers()? } else { Vec::new() };
            // If-Modified-Since would take an older file for the same.
            let etag = version.and_then(|version| version.strip_prefix(ETAG_PREFIX));
            headers.extend(etag.map(|etag| (header::IF_NONE_MATCH.to_string(), etag.into())));
            let response = send(Method::GET, &url, headers, ())?;
            let location = text_of(&response, header::LOCATION).filter(|_| response.status().is_redirection());
            match (response.status(), location) {
                (StatusCode::NOT_MODIFIED, _) if etag.is_some() => return Ok(None),
                (StatusCode::OK, _)
                    if etag.is_none() && version.is_some() && version_of(&response).as_deref() == version =>
                {
                    return Ok(None);
                }
                (StatusCode::OK, _) => return HttpAnswer::of(response).map(Some),
                (_, Some(location)) => {
                    let next = url.join(location).map_err(|_| TransferError::permanent("it redirects to no URL"))?;
                    if !["https", url.scheme()].contains(&next.scheme()) {
                        return Err(TransferError::permanent("it redirects to an address without TLS"));
                    }
                    is_trusted &= next.origin() == url.origin();
                    url = next;
                }
                (status, None) => return Err(refusal(status)),
            }
        }
        Err(TransferError::permanent(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    pub fn put(&self, file: &File) -> TransferResult<()> {
        let status = send(Method::PUT, &self.first_url()?, self.headers()?, file)?.status();
        if status.is_success() { Ok(()) } else { Err(refusal(status)) }
    }

    /// The file need not be there yet, and the right to write is not that to read.
    pub fn check_login(&self) -> TransferResult<()> {
        let status = send(Method::HEAD, &self.first_url()?, self.headers()?, ())?.status();
        if status == StatusCode::UNAUTHORIZED { Err(refusal(status)) } else { Ok(()) }
    }

    fn first_url(&self) -> TransferResult<Url> {
        let mut url = self.url.clone();
        let _ = url.set_username("");
        for (name, value) in &self.credentials.query {
            url.query_pairs_mut().append_pair(name, &value.reveal()?);
        }
        Ok(url)
    }

    fn headers(&self) -> TransferResult<Vec<(String, String)>> {
        let mut headers = Vec::new();
        if !self.url.username().is_empty() {
            let password = Secret::reveal_or(self.credentials.password.as_ref(), HTTP_PASSWORD)?;
            let password = password.ok_or_else(|| TransferError::Permanent(format!("set {HTTP_PASSWORD}")))?;
            let login = BASE64_STANDARD.encode(format!("{}:{password}", decode(self.url.username())));
            headers.push((header::AUTHORIZATION.to_string(), format!("Basic {login}")));
        }
        for (name, value) in &self.credentials.headers {
            headers.push((name.clone(), value.reveal()?));
        }
        Ok(headers)
    }
}

impl HttpAnswer {
    fn of(mut response: Response<Body>) -> TransferResult<Self> {
        let mut start = Vec::new();
        let read = response.body_mut().as_reader().take(START_BYTES as u64).read_to_end(&mut start);
        read.map_err(TransferError::cut_short)?;
        if is_web_page(&start) {
            let remedy = "it may ask for a login, so check the address and the credentials";
            return Err(TransferError::Permanent(format!("the answer is a web page, and not the file; {remedy}")));
        }
        Ok(Self { start, response })
    }

    pub fn size(&self) -> Option<u64> {
        self.response.body().content_length()
    }

    /// False where a broken connection looks like the end.
    pub fn has_known_end(&self) -> bool {
        let coding = text_of(&self.response, header::TRANSFER_ENCODING).unwrap_or_default();
        self.size().is_some() || (coding.eq_ignore_ascii_case("chunked") && self.response.version() >= Version::HTTP_11)
    }

    pub fn version(&self) -> Option<String> {
        version_of(&self.response)
    }

    /// In seconds, by the server's clock.
    pub fn age(&self) -> Option<i64> {
        let time = |name| Some(jiff::fmt::rfc2822::parse(text_of(&self.response, name)?).ok()?.timestamp());
        Some(time(header::DATE).unwrap_or_else(Timestamp::now).as_second() - time(header::LAST_MODIFIED)?.as_second())
    }

    pub fn into_reader(self) -> impl Read {
        std::io::Cursor::new(self.start).chain(self.response.into_body().into_reader())
    }
}

/// No error of it holds the URL, whose query may be a secret.
fn send(
    method: Method,
    url: &Url,
    headers: Vec<(String, String)>,
    body: impl AsSendBody,
) -> TransferResult<Response<Body>> {
    let uri: Uri = url.as_str().parse().map_err(TransferError::permanent)?;
    let config = agent_config(&uri).map_err(TransferError::permanent)?.timeout_connect(Some(tcp::CONNECT_TIMEOUT));
    let config = config.timeout_per_read(Some(tcp::SILENCE_TIMEOUT)).timeout_per_write(Some(tcp::SILENCE_TIMEOUT));
    let agent = config.user_agent(concat!("impex/", env!("CARGO_PKG_VERSION"))).build().new_agent();
    let head = headers.into_iter().fold(Request::builder(), |head, (name, value)| head.header(name, value));
    let request = head.method(method).uri(uri).body(body).map_err(TransferError::permanent)?;
    agent.run(request).map_err(|error| match error {
        ureq::Error::Io(cause) => cause.into(),
        ureq::Error::BadUri(_) => TransferError::permanent("it is no usable URL"),
        ureq::Error::Timeout(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => {
            TransferError::new(true, error)
        }
        other => TransferError::permanent(other),
    })
}

/// Its ETag, or else its time and size.
fn version_of(response: &Response<Body>) -> Option<String> {
    let size = text_of(response, header::CONTENT_LENGTH).unwrap_or_default();
    let by_time = || Some(format!("{} {size}", text_of(response, header::LAST_MODIFIED)?));
    text_of(response, header::ETAG).map(|etag| format!("{ETAG_PREFIX}{etag}")).or_else(by_time)
}

fn text_of(response: &Response<Body>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=504)
}

fn refusal(status: StatusCode) -> TransferError {
    let remedy = if matches!(status.as_u16(), 401 | 403) { "; check the credentials" } else { "" };
    TransferError::new(is_transient(status.as_u16()), format!("the server answers {status}{remedy}"))
}
