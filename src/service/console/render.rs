//! The templates, and the filters that spell things for people. Every value is escaped as HTML.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::advice;
use crate::service::handlers::ApiError;

macro_rules! templates {
    ($($name:literal),+) => { [$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),+] };
}

const MAX_SHOWN_CHARS: usize = 300;

/// All that the engine reads. Its library has no list of them.
const ENCODINGS: &str = "utf-8 utf-16le utf-16be windows-1250 windows-1251 windows-1252 windows-1253 windows-1254 \
    windows-1255 windows-1256 windows-1257 windows-1258 windows-874 iso-8859-2 iso-8859-3 \
    iso-8859-4 iso-8859-5 iso-8859-6 iso-8859-7 iso-8859-8 iso-8859-8-i iso-8859-10 iso-8859-13 \
    iso-8859-14 iso-8859-15 iso-8859-16 koi8-r koi8-u ibm866 macintosh x-mac-cyrillic shift_jis \
    euc-jp iso-2022-jp euc-kr gbk gb18030 big5";

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.add_filter("number", |number: i64| indicatif::HumanCount(number.unsigned_abs()).to_string());
    environment.add_filter("bytes", |bytes: u64| indicatif::DecimalBytes(bytes).to_string());
    environment.add_filter("time", |time: &str| time.replace('T', " ").trim_end_matches('Z').to_owned() + " UTC");
    environment.add_filter("sentence", sentence);
    environment.add_filter("advice", advice::for_page);
    environment.add_filter("shown", shown);
    environment.add_filter("whole", whole);
    environment.add_global("encodings", Vec::from_iter(ENCODINGS.split(' ')));
    environment.add_filter("segment", segment);
    let shared = templates!("layout", "parts", "sign-in", "failure");
    let of_runs =
        templates!("runs", "run", "run-decision", "run-progress", "run-scorecard", "changes", "reviews", "review");
    let of_imports = templates!("import", "import-parts", "options");
    let others = templates!("pipelines", "pipeline", "queue", "entries", "entry", "history", "feeds");
    for (name, source) in shared.into_iter().chain(of_runs).chain(of_imports).chain(others) {
        environment.add_template(name, source).expect("a shipped template is valid");
    }
    environment
});

pub fn render(status: StatusCode, template: &str, context: &Json) -> Response {
    let template = TEMPLATES.get_template(&format!("{template}.html"));
    match template.and_then(|template| template.render(Value::from(Serde(context)))) {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => {
            tracing::warn!("a page has failed: {error:#}");
            (StatusCode::INTERNAL_SERVER_ERROR, "The page has failed; the server's log says why.").into_response()
        }
    }
}

/// The context has what the layout shows of a signed-in user.
pub fn render_error(error: &ApiError, mut context: Json) -> Response {
    context["status"] = error.status.as_u16().into();
    context["message"] = error.message.as_str().into();
    render(error.status, "failure", &context)
}

/// Text as one segment of a path, or as one value of a query.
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

fn whole(value: &Value) -> String {
    if value.kind() == ValueKind::Bool { value.is_true().to_string() } else { value.to_string() }
}

fn shown(value: &Value) -> String {
    let text = whole(value);
    text.char_indices().nth(MAX_SHOWN_CHARS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// Indents JSON without reading its numbers, which would round them.
pub fn indent_json(json: &str) -> String {
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth));
    let mut text = String::new();
    let mut depth = 0;
    let mut is_quoted = false;
    let mut is_escaped = false;
    for character in json.chars() {
        match character {
            _ if is_quoted || character == '"' => {
                is_quoted ^= character == '"' && !is_escaped;
                is_escaped = character == '\\' && !is_escaped;
                text.push(character);
            }
            '{' | '[' | ',' => {
                depth += usize::from(character != ',');
                text += &format!("{character}{}", new_line(depth));
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                text += &format!("{}{character}", new_line(depth));
            }
            ':' => text += ": ",
            _ if character.is_whitespace() => {}
            _ => text.push(character),
        }
    }
    text
}
