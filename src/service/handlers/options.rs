//! A request's options, from its query or its form. One that nothing asks for is an error.

use std::fmt::Display;
use std::str::FromStr;

use super::{ApiError, ApiResult};
use crate::common::{Keyword, suggest};
use crate::model::{Kind, Value, ValueFormat};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

#[derive(Clone, Default)]
pub struct Options {
    pub given: Vec<(String, String)>,
    /// The names that were asked for, to suggest one in place of a typo.
    known: Vec<&'static str>,
}

impl Options {
    pub fn new(given: Vec<(String, String)>) -> Self {
        Self { given, known: Vec::new() }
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
        let is_bare = self.given.iter().any(|(given, value)| given == name && value.is_empty());
        let Some(text) = self.text(name) else { return Ok(is_bare) };
        match Kind::Boolean.parse(&text, &ValueFormat::default()) {
            Ok(value) => Ok(value == Value::Boolean(true)),
            Err(_) => Err(ApiError::bad_request(format!("`{name}` is no flag; give true or false"))),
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
