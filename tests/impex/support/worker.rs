//! `impex serve` in a sandbox, and a client for it.

use std::fs::{self, File};
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use ureq::tls::{TlsConfig, TlsProvider};

use super::{Background, Sandbox, wait_until};

pub struct Worker {
    process: Background,
    log: PathBuf,
    pub url: String,
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Sandbox {
    /// `before` may set the environment, and `options` another home.
    pub fn serve_with(&self, before: &str, options: &str) -> Worker {
        let log = self.path(&format!("serve-{}.log", fastrand::u32(..)));
        let mut command = self.command(&format!("{before} serve --listen 127.0.0.1:0 {options}"));
        let mut worker = Worker {
            process: Background(command.stderr(File::create(&log).unwrap()).spawn().unwrap()),
            log,
            url: String::new(),
        };
        wait_until("the worker listens", || {
            assert!(worker.process.0.try_wait().unwrap().is_none(), "{}", worker.log());
            worker
                .log()
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split_once('\n'))
                .map(|(url, _)| worker.url = url.into())
                .is_some()
        });
        worker
    }

    pub fn serve(&self) -> Worker {
        self.serve_with("", "")
    }

    /// `options` as in `--role viewer`.
    pub fn token(&self, name: &str, options: &str) -> String {
        self.impex(&format!("token add {name} {options}")).succeeds().stdout.trim().into()
    }

    pub fn operator(&self, worker: &Worker) -> Client {
        worker.client(&self.token("olga", "--role operator"))
    }

    pub fn status(&self, run: usize) -> String {
        self.impex(&format!("runs {run} --json")).json["status"].as_str().unwrap_or_default().into()
    }

    pub fn wait_for(&self, run: usize, status: &str) {
        wait_until(&format!("run {run} is {status}"), || self.status(run) == status);
    }
}

impl Worker {
    pub fn client(&self, token: &str) -> Client {
        Client { url: self.url.clone(), headers: vec![("authorization", format!("Bearer {token}"))] }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    /// Gives its exit status.
    pub fn terminate(mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.process.0.wait().unwrap().code()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

impl Client {
    /// `line` is a method and a path. None if there is no answer.
    pub fn attempt(&self, line: &str, body: &str) -> Option<Reply> {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self
            .headers
            .iter()
            .fold(ureq::http::Request::builder(), |request, (name, value)| request.header(*name, value));
        let request = request.method(method).uri(format!("{}{path}", self.url));
        // The tests' own proxy signs its certificate itself.
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).disable_verification(true).build();
        let config = ureq::Agent::config_builder().proxy(None).tls_config(tls);
        let agent = config.http_status_as_error(false).max_redirects(0).build().new_agent();
        let sent = if ["GET", "DELETE"].contains(&method) {
            agent.run(request.body(()).unwrap())
        } else {
            agent.run(request.body(body).unwrap())
        };
        let (parts, mut body) = sent.ok()?.into_parts();
        let text = body.read_to_string().ok()?;
        Some(Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        })
    }

    #[track_caller]
    pub fn send(&self, line: &str, body: &str) -> Reply {
        self.attempt(line, body).expect("an answer")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "").is(200)
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        Self { headers: [self.headers.clone(), vec![(name, value.into())]].concat(), ..self.clone() }
    }

    /// Submits a run, and gives its report once it has left the queue.
    #[track_caller]
    pub fn run(&self, line: &str, body: &str) -> Value {
        let (path, mut report) = (format!("/api/runs/{}", self.send(line, body).is(202).json["run"]), Value::Null);
        wait_until("the run has ended", || {
            report = self.get(&path).json;
            !["pending", "queued", "running", "crashed"].contains(&report["status"].as_str().unwrap())
        });
        report
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "`{text}` is not in: {}", self.text);
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}
