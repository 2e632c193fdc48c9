//! `[guards]`: what a run must not do without an approval.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::Pipeline;
use super::document::Section;
use crate::common::{Keyword, suggest};
use crate::model::{Level, RecordLimit};

pub(super) const HOLD: &str = "hold";
pub(super) const IGNORE: &str = "ignore";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Guard {
    MinRecords,
    MaxChanges,
    MaxRejects,
    MissingFields,
}

#[derive(Clone, Debug, Default)]
pub struct Guards {
    /// A guard may have several, and each applies.
    pub limits: Vec<(Guard, RecordLimit)>,
    pub holds_missing_fields: bool,
}

impl Guards {
    pub(super) fn read(section: &Section<'_>) -> Self {
        let mut guards = Self::default();
        for &guard in Guard::ALL {
            for entry in section.items(guard.as_str()) {
                let Some(text) = entry.scalar() else { continue };
                if let Err(remedy) = guards.add(guard, &text) {
                    entry.report(format!("`{guard}` cannot be `{text}`"), remedy);
                }
            }
        }
        guards
    }

    /// Adds a run's own guard. Gives a warning if it is looser than one that stays in force, and fails with a remedy.
    pub fn tighten(&mut self, name: &str, text: &str) -> Result<Option<String>, String> {
        let unknown = || suggest(name, Guard::ALL.iter().map(|guard| guard.as_str()));
        let guard = Guard::from_keyword(name).ok_or_else(unknown)?;
        let is_looser = match text.trim().parse() {
            Ok(new) => self.limits.iter().any(|&(known, old)| known == guard && guard.is_looser(new, old)),
            Err(_) => self.holds_missing_fields && text.trim() == IGNORE,
        };
        self.add(guard, text)?;
        Ok(is_looser.then(|| format!("{guard}={text} changes nothing, since a run can only tighten a guard")))
    }

    fn add(&mut self, guard: Guard, text: &str) -> Result<(), &'static str> {
        match (guard, text.trim()) {
            (Guard::MissingFields, HOLD) => self.holds_missing_fields = true,
            (Guard::MissingFields, IGNORE) => {}
            (Guard::MissingFields, _) => return Err("use hold or ignore"),
            (_, limit) => self.limits.push((guard, limit.parse()?)),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.limits.is_empty() && !self.holds_missing_fields
    }

    pub fn has(&self, wanted: Guard) -> bool {
        self.limits.iter().any(|(guard, _)| *guard == wanted)
    }
}

impl Guard {
    fn is_looser(self, new: RecordLimit, old: RecordLimit) -> bool {
        let size = |limit| match limit {
            RecordLimit::Records(count) => count as f64,
            RecordLimit::Percent(share) => share,
        };
        let is_looser = if self == Self::MinRecords { size(new) < size(old) } else { size(new) > size(old) };
        is_looser && discriminant(&new) == discriminant(&old)
    }
}

impl Pipeline {
    /// Whether a run, or one of its records, may come to wait for review.
    pub fn may_hold(&self) -> bool {
        !self.guards.is_empty()
            || self.tables.iter().flat_map(|table| &table.rules).any(|rule| rule.level == Level::Hold)
    }
}
