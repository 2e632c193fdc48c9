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
    asked: Vec<&'static str>,
}

impl Options {
    pub fn new(given: Vec<(String, String)>) -> Self {
        Self { given, asked: Vec::new() }
    }

    /// An empty value is none, as a form's blank field is.
    pub fn all(&mut self, name: &'static str) -> Vec<String> {
        self.asked.push(name);
        self.given
            .extract_if(.., |(own, _)| own == name)
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
            .collect()
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.all(name).pop()
    }

    pub fn required(&mut self, name: &'static str) -> ApiResult<String> {
        self.text(name).ok_or_else(|| ApiError::wrong(format!("`{name}` is missing; add it")))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> ApiResult<Option<T>> {
        self.text(name)
            .map(|text| {
                text.trim().parse().map_err(|cause| ApiError::wrong(format!("`{name}` cannot be `{text}`: {cause}")))
            })
            .transpose()
    }

    pub fn word<W: Keyword>(&mut self, name: &'static str) -> ApiResult<Option<W>> {
        self.text(name)
            .map(|text| {
                W::from_keyword(&text)
                    .ok_or_else(|| ApiError::wrong(format!("`{name}` cannot be `{text}`; use one of {}", W::choices())))
            })
            .transpose()
    }

    pub fn flag(&mut self, name: &'static str) -> ApiResult<bool> {
        let is_bare = self.given.iter().any(|(own, value)| own == name && value.is_empty());
        let value = self.text(name).map(|text| Kind::Boolean.parse(&text, &ValueFormat::default())).transpose();
        Ok(value
            .map_err(|_| ApiError::wrong(format!("`{name}` is no flag; give true or false")))?
            .map_or(is_bare, |value| value == Value::Boolean(true)))
    }

    pub fn limit(&mut self) -> ApiResult<usize> {
        Ok(self.parsed("limit")?.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT))
    }

    /// Those given as `name.KEY=VALUE`, and as lines of `KEY=VALUE` under the name itself.
    pub fn pairs(&mut self, name: &'static str) -> ApiResult<Vec<(String, String)>> {
        let prefix = format!("{name}.");
        let named =
            self.given.extract_if(.., |(own, _)| own.starts_with(&prefix)).filter(|(_, value)| !value.is_empty());
        let mut pairs: Vec<_> = named.map(|(own, value)| (own[prefix.len()..].to_owned(), value)).collect();
        for line in self.all(name).iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
            let (key, value) = line
                .split_once('=')
                .ok_or_else(|| ApiError::wrong(format!("`{name}` cannot be `{line}`; write it as KEY=VALUE")))?;
            pairs.push((key.trim().into(), value.into()));
        }
        Ok(pairs)
    }

    pub fn finish(self) -> ApiResult<()> {
        self.given.first().map_or(Ok(()), |(name, _)| {
            Err(ApiError::wrong(format!("there is no option `{name}`; {}", suggest(name, self.asked))))
        })
    }
}
