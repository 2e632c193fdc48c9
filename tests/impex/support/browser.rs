//! Headless Chromium, through WebDriver.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::worker::Client;
use super::{Background, free_port, installed, on_path, wait_until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: Client,
    _driver: Background,
}

impl Browser {
    /// Its profile and its downloads go into the folder.
    pub fn start(folder: &Path) -> Option<Self> {
        let (program, port) = (installed("chromedriver", on_path("chromedriver"))?, free_port());
        let driver = Command::new(program)
            .arg(format!("--port={port}"))
            .env("HOME", folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let (_driver, mut session) =
            (Background(driver.unwrap()), Client { url: format!("http://127.0.0.1:{port}"), headers: Vec::new() });
        wait_until("the driver listens", || session.attempt("GET /status", "").is_some());
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1000",
        ];
        let options = json!({"args": arguments, "prefs": {"download.default_directory": folder.join("downloads")}});
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}}});
        session.url += &format!(
            "/session/{}",
            session.send("POST /session", &wanted.to_string()).is(200).json["value"]["sessionId"].as_str().unwrap()
        );
        Some(Self { session, _driver })
    }

    fn post(&self, path: &str, body: Value) -> Option<Value> {
        Some(self.session.send(&format!("POST {path}"), &body.to_string()))
            .filter(|reply| reply.status == 200)
            .map(|reply| reply.json["value"].clone())
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap_or_default()
    }

    /// Tries until it works, since a live page replaces its elements.
    fn act(&self, selector: &str, action: &str, body: Value) {
        let using = if selector.starts_with("//") { "xpath" } else { "css selector" };
        wait_until(&format!("{selector} takes a {action}"), || {
            let element = self.post("/element", json!({"using": using, "value": selector}));
            element
                .and_then(|element| {
                    self.post(&format!("/element/{}/{action}", element[ELEMENT].as_str()?), body.clone())
                })
                .is_some()
        });
    }

    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text}));
    }

    pub fn clear(&self, selector: &str) {
        self.act(selector, "clear", json!({}));
    }

    /// Waits until the page shows the text.
    pub fn sees(&self, text: &str) {
        wait_until(&format!("the page shows `{text}`"), || self.text().contains(text));
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().into()
    }

    /// What the browser has complained of, such as a breach of the content security policy.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"})).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The page shows:\n{}", self.text());
        }
        self.session.attempt("DELETE ", "");
    }
}
