//! The templates, and the filters that spell things for people. Every value is escaped as HTML.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

macro_rules! templates {
    ($($name:literal),+) => { [$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),+] };
}

const SHOWN_LENGTH: usize = 300;

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.add_filter("number", |number: i64| indicatif::HumanCount(number.unsigned_abs()).to_string());
    environment.add_filter("bytes", |bytes: u64| indicatif::DecimalBytes(bytes).to_string());
    environment.add_filter("time", |time: &str| time.replace('T', " ").trim_end_matches('Z').to_owned() + " UTC");
    environment.add_filter("sentence", sentence);
    environment.add_filter("shown", shown);
    environment.add_filter("segment", segment);
    let all = templates!(
        "layout",
        "parts",
        "sign-in",
        "failure",
        "import",
        "runs",
        "run",
        "run-decision",
        "run-scorecard",
        "pipelines",
        "pipeline",
        "queue",
        "entries",
        "entry",
        "history"
    );
    all.into_iter().for_each(|(name, text)| environment.add_template(name, text).expect("a shipped template is valid"));
    environment
});

pub fn render(status: StatusCode, page: &str, context: &Json) -> Response {
    match TEMPLATES
        .get_template(&format!("{page}.html"))
        .and_then(|template| template.render(Value::from(Serde(context))))
    {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => {
            tracing::warn!("a page has failed: {error:#}");
            (StatusCode::INTERNAL_SERVER_ERROR, "The page has failed; the server's log says why.").into_response()
        }
    }
}

/// Text as one step of a path, or as one value of a query.
pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A message as the engine words it, with a full stop, and a capital unless it starts with a name.
fn sentence(text: &str) -> String {
    let is_word = text.split([' ', ',', ';']).next().is_some_and(|first| first.chars().all(char::is_alphabetic));
    let (first, rest) = text.split_at(text.chars().next().filter(|_| is_word).map_or(0, char::len_utf8));
    format!("{}{rest}{}", first.to_uppercase(), if text.ends_with(['.', '?']) { "" } else { "." })
}

fn shown(value: &Value) -> String {
    let text = if value.kind() == ValueKind::Bool { value.is_true().to_string() } else { value.to_string() };
    text.char_indices().nth(SHOWN_LENGTH).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
