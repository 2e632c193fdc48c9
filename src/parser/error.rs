//! Errors about a whole file.

use std::fmt::Display;

use crate::common::{Error, SourceError};

pub fn file_error(name: &str, message: impl Into<String>) -> Error {
    SourceError { file: name.into(), line: None, message: message.into() }.into()
}

pub fn damaged<E: Display>(name: &str) -> impl Fn(E) -> Error {
    move |error| file_error(name, format!("cannot read it to its end: {error}; get the whole file and run it again"))
}
