//! What a descriptor says about its place in the queue, about its entries, and about the user's own code.

use super::document::{Entry, Section};
use super::{Pipeline, Rule};
use crate::common::suggest;
use crate::model::expression::{Expression, Input, Purpose, Variable};

/// A higher one takes the priority pool.
pub const HIGHEST_NORMAL_PRIORITY: i64 = 6;
pub const DEFAULT_PRIORITY: i64 = 5;
/// The keys of `[stages]`.
pub(super) const STAGES: [&str; 4] = ["parser", "validator", "bulker", "service"];
const ENTRY_PARTS: [&str; 5] = ["id", "key", "unit", "mode", "data"];

#[derive(Clone, Debug)]
pub struct QueueOptions {
    pub priority: i64,
    /// False under `execution = "async"`.
    pub is_serial: bool,
    pub is_chunked: bool,
}

#[derive(Clone, Debug)]
pub struct EntryOptions {
    /// `after_error = "wait"`
    pub waits_after_error: bool,
    /// Each with its message. An input's name is a JSON pointer into the entry.
    pub rules: Vec<(Expression, String)>,
}

/// The name of an extension.
#[derive(Clone, Debug)]
pub struct ExtensionRef {
    pub kind: &'static str,
    pub name: String,
    pub line: usize,
}

impl QueueOptions {
    pub(super) fn read(root: &Section<'_>) -> Self {
        let priority = |entry: Entry<'_>| {
            let number = entry.value.as_integer().and_then(|number| number.as_str().parse().ok());
            let priority = number.filter(|number| (0..=100).contains(number));
            priority.or_else(|| entry.expected("a whole number from 0 to 100"))
        };
        Self {
            priority: root.get("priority").and_then(priority).unwrap_or(DEFAULT_PRIORITY),
            is_serial: root.one_of("execution", &["queue", "async"]) != Some("async"),
            is_chunked: root.flag("chunked") == Some(true),
        }
    }
}

impl EntryOptions {
    pub(super) fn read(section: &Section<'_>) -> Self {
        Self {
            waits_after_error: section.one_of("after_error", &["wait", "continue"]) == Some("wait"),
            rules: section.items("rules").iter().filter_map(|entry| rule(&entry.section()?)).collect(),
        }
    }
}

fn rule(section: &Section<'_>) -> Option<(Expression, String)> {
    let message = section.text("message");
    let entry = section.require("check", "add an expression, as in check = \"data.lines\"")?;
    let bind = |variable: &Variable| {
        let name = variable.name.as_str();
        if !ENTRY_PARTS.contains(&name) && !variable.is_builtin() {
            entry.report(format!("an entry has no `{name}`"), suggest(name, ENTRY_PARTS));
        }
        (!variable.is_builtin()).then(|| Input::Param(format!("/{}", variable.join("/"))))
    };
    let check = entry.compile(entry.text()?, Purpose::Rule, bind)?;
    let message = Rule::message_or_default(message, &check);
    Some((check, message))
}

pub(super) fn extensions(section: &Section<'_>, kinds: &[&'static str]) -> Vec<ExtensionRef> {
    let extension = |&kind: &&'static str| {
        let entry = section.get(kind)?;
        Some(ExtensionRef { kind, name: entry.text()?.into(), line: entry.line })
    };
    kinds.iter().filter_map(extension).collect()
}

impl Pipeline {
    pub fn extension(&self, kind: &str) -> Option<&ExtensionRef> {
        self.extensions.iter().find(|extension| extension.kind == kind)
    }
}
