//! A request's options, from its query or its form. One that nothing asks for is an error.

use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::percent_decode;

use super::{ApiError, ApiResult};
use crate::common::{Keyword, suggest};
use crate::model::{Kind, Value, ValueFormat};

/// These are not set by `prune=`, which is what a script sends for a variable that it lacks.
const DESTRUCTIVE: [&str; 3] = ["prune", "overwrite", "overwrite_newer"];
const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

#[derive(Clone, Default)]
pub struct Options {
    pub given: Vec<(String, String)>,
    /// The names that a query gives without an `=`.
    bare: Vec<String>,
    /// The names that were asked for, to suggest one in place of a typo.
    known: Vec<&'static str>,
}

impl Options {
    pub fn new(given: Vec<(String, String)>) -> Self {
        Self { given, ..Self::default() }
    }

    /// Of a query, or of a form that is encoded as one.
    pub fn parse(encoded: &[u8]) -> ApiResult<Self> {
        percent_decode(encoded)
            .decode_utf8()
            .map_err(|_| ApiError::bad_request("an option is not UTF-8; encode it so"))?;
        let bare = encoded.split(|&byte| byte == b'&').filter(|pair| !pair.contains(&b'='));
        let bare = bare.map(|name| String::from_utf8_lossy(name).into()).collect();
        Ok(Self { bare, ..Self::new(url::form_urlencoded::parse(encoded).into_owned().collect()) })
    }

    pub fn extend(&mut self, other: Self) {
        self.given.extend(other.given);
        self.bare.extend(other.bare);
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.given.push((name.into(), value.into()));
        self
    }

    /// Takes an option's values out. An empty value is none, as a form's blank field is.
    pub fn all(&mut self, name: &'static str) -> Vec<String> {
        self.known.push(name);
        let taken = self.given.extract_if(.., |(given, _)| given == name);
        taken.map(|(_, value)| value).filter(|value| !value.is_empty()).collect()
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.all(name).pop()
    }

    pub fn required(&mut self, name: &'static str) -> ApiResult<String> {
        self.text(name).ok_or_else(|| ApiError::bad_request(format!("`{name}` is missing; add it")))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> ApiResult<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let parsed = text.trim().parse().map(Some);
        parsed.map_err(|cause| ApiError::bad_request(format!("`{name}` cannot be `{text}`: {cause}")))
    }

    pub fn keyword<K: Keyword>(&mut self, name: &'static str) -> ApiResult<Option<K>> {
        self.text(name).map(|text| parse_keyword(name, &text)).transpose()
    }

    /// A name without a value is true.
    pub fn flag(&mut self, name: &'static str) -> ApiResult<bool> {
        let invalid = || ApiError::bad_request(format!("`{name}` is no flag; give true or false"));
        let is_empty = self.given.iter().any(|(given, value)| given == name && value.is_empty());
        match self.text(name) {
            Some(text) => {
                Ok(Kind::Boolean.parse(&text, &ValueFormat::default()).map_err(|_| invalid())? == Value::Boolean(true))
            }
            None if is_empty && DESTRUCTIVE.contains(&name) && !self.bare.iter().any(|bare| bare == name) => {
                Err(invalid())
            }
            None => Ok(is_empty),
        }
    }

    pub fn limit(&mut self) -> ApiResult<usize> {
        Ok(self.parsed("limit")?.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT))
    }

    /// Those given as `name.KEY=VALUE`, and as lines of `KEY=VALUE` under the name itself.
    pub fn pairs(&mut self, name: &'static str) -> ApiResult<Vec<(String, String)>> {
        let prefix = format!("{name}.");
        let dotted = self.given.extract_if(.., |(given, _)| given.starts_with(&prefix));
        let dotted = dotted.filter(|(_, value)| !value.is_empty());
        let mut pairs: Vec<_> = dotted.map(|(given, value)| (given[prefix.len()..].to_owned(), value)).collect();
        for line in self.all(name).iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
            let Some((key, value)) = line.split_once('=') else {
                return Err(ApiError::bad_request(format!("`{name}` cannot be `{line}`; write it as KEY=VALUE")));
            };
            pairs.push((key.trim().into(), value.into()));
        }
        Ok(pairs)
    }

    pub fn finish(self) -> ApiResult<()> {
        let Some((name, _)) = self.given.first() else { return Ok(()) };
        Err(ApiError::bad_request(format!("there is no option `{name}`; {}", suggest(name, self.known))))
    }
}

pub fn parse_keyword<K: Keyword>(name: &str, text: &str) -> ApiResult<K> {
    let invalid = || ApiError::bad_request(format!("`{name}` cannot be `{text}`; use one of {}", K::choices()));
    K::from_keyword(text).ok_or_else(invalid)
}
