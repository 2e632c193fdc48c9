//! A web server that answers as a test tells it to, also wrongly.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use native_tls::{Identity, TlsAcceptor};

use super::Sandbox;
use super::file_servers::make_certificate;

pub struct WebServer {
    pub url: String,
    exchange: Arc<Mutex<Exchange>>,
}

#[derive(Default)]
struct Exchange {
    /// The last one is given again and again.
    answers: VecDeque<String>,
    requests: Vec<String>,
}

/// `head` is a status, which headers may follow.
pub fn answer(head: &str, body: &str) -> String {
    format!("HTTP/1.1 {}\r\nContent-Length: {}\r\n\r\n{body}", head.replace('\n', "\r\n"), body.len())
}

impl WebServer {
    pub fn plain() -> Self {
        Self::start(None)
    }

    pub fn secure(sandbox: &Sandbox) -> Option<Self> {
        make_certificate(sandbox)?;
        let identity =
            Identity::from_pkcs8(sandbox.read("server.pem").as_bytes(), sandbox.read("server.key").as_bytes());
        Some(Self::start(Some(TlsAcceptor::new(identity.unwrap()).unwrap())))
    }

    pub fn answers(&self, answers: &[String]) {
        self.exchange.lock().unwrap().answers = answers.to_vec().into();
    }

    /// Those since the last call, with their heads in lower case.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.exchange.lock().unwrap().requests)
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let server = Self { url, exchange: Arc::default() };
        server.answers(&[answer("204 X", "")]);
        let exchange = server.exchange.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match &tls {
                    Some(tls) => tls.accept(stream).map_or(Ok(()), |stream| serve(stream, &exchange)),
                    None => serve(stream, &exchange),
                };
            }
        });
        server
    }
}

fn serve(stream: impl Read + Write, exchange: &Mutex<Exchange>) -> io::Result<()> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") {
        if reader.read_line(&mut request)? == 0 {
            return Ok(());
        }
    }
    request = request.to_lowercase();
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let Exchange { answers, requests } = &mut *exchange.lock().unwrap();
    requests.push(request);
    let answer = if answers.len() > 1 { answers.pop_front().unwrap() } else { answers[0].clone() };
    reader.get_mut().write_all(answer.as_bytes())
}
