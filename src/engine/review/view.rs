//! What `impex review` shows of one run.

use std::fmt::{self, Formatter};

use serde::Serialize;

use super::changes::to_cell;
use super::held_run::{HeldRun, describe};
use super::summary::{ChangeSummary, FieldChanges, Move, SummaryBuilder};
use crate::common::{Error, count_of, format_table, printable};
use crate::engine::Engine;
use crate::engine::runs::open_ledger;
use crate::ledger::holds::{self, HoldGroup, HoldStatus};
use crate::ledger::{Counts, Report, RunId, Trip, from_json};

#[derive(Clone, Debug, Serialize)]
pub struct Review {
    pub run: RunId,
    pub pipeline: String,
    pub unit: String,
    pub user: String,
    pub started: String,
    inputs: Vec<String>,
    /// False where single records are held.
    #[serde(rename = "whole_run")]
    pub is_whole_run: bool,
    /// How many records wait, or 1 if the whole run does.
    pub waiting: u64,
    guards: Vec<Trip>,
    preview: Option<Box<Counts>>,
    #[serde(flatten)]
    summary: ChangeSummary,
    decisions: Vec<HoldGroup>,
    #[serde(skip)]
    report: Report,
}

/// The runs in which something waits, the oldest first.
pub fn list(engine: &Engine, unit: Option<&str>) -> Result<Vec<Review>, Error> {
    let Some(database) = open_ledger(&engine.address)? else { return Ok(Vec::new()) };
    let backlog = super::backlog(&database)?;
    let wanted = backlog.iter().filter(|waiting| unit.is_none_or(|unit| unit == waiting.unit));
    wanted.map(|waiting| Review::of(&HeldRun::open(engine, waiting.run)?)).collect()
}

impl Review {
    pub fn of(held: &HeldRun) -> Result<Self, Error> {
        let report = held.run.stored_run.report.clone();
        let groups = held.database.read(|connection| holds::groups(connection, held.id()))?;
        let (waiting, decisions): (Vec<_>, _) =
            groups.into_iter().partition(|group| group.status == HoldStatus::Waiting);
        let summary = match held.database.read(|connection| holds::first(connection, held.id()))? {
            Some(hold) if held.is_whole => from_json(&hold.details)?,
            _ => summarise(held)?,
        };
        let Report { pipeline, unit, user, started, inputs, guards, preview, .. } = report.clone();
        let waiting = waiting.iter().map(|group| group.count as u64).sum();
        let (run, is_whole_run) = (held.id(), held.is_whole);
        Ok(Self {
            run,
            pipeline,
            unit,
            user,
            started,
            inputs,
            is_whole_run,
            waiting,
            guards,
            preview,
            summary,
            decisions,
            report,
        })
    }

    /// As in `the whole run` or `3 records`.
    pub fn what_waits(&self) -> String {
        match self.waiting {
            0 => "nothing".into(),
            _ if self.is_whole_run => "the whole run".into(),
            records => count_of(records, "record"),
        }
    }

    pub fn reasons(&self) -> Vec<&str> {
        let of_guards = self.guards.iter().map(|trip| trip.message.as_str());
        of_guards.chain(self.summary.reasons.0.keys().map(String::as_str)).collect()
    }

    fn write_tables(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ChangeSummary { reasons, fields, moves, .. } = &self.summary;
        let field_row = |FieldChanges { field, changed, cleared }: &_| {
            vec![field.clone(), changed.to_string(), cleared.to_string()]
        };
        let move_row = |Move { field, key, old, new, percent }: &_| {
            let percent = percent.map(|percent| format!("{percent:+}%")).unwrap_or_default();
            vec![field.clone(), key.clone(), to_cell(old), to_cell(new), percent]
        };
        write_table(
            f,
            &["held for", "records"],
            reasons.0.iter().map(|(reason, count)| vec![reason.clone(), count.to_string()]),
        )?;
        write_table(f, &["field", "changed", "cleared"], fields.iter().map(field_row))?;
        write_table(f, &["largest moves", "key", "old", "new", "by"], moves.iter().map(move_row))
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { run, pipeline, unit, user, started, .. } = self;
        let inputs = self.inputs.join(", ");
        writeln!(
            f,
            "{}",
            printable(&format!("Run {run} of {pipeline}, unit {unit}, {started}, by {user}, from {inputs}"))
        )?;
        writeln!(f, "waiting: {}", self.what_waits())?;
        for decision in &self.decisions {
            writeln!(f, "{}", printable(&describe(decision, self.is_whole_run)))?;
        }
        if self.is_whole_run {
            self.report.write_counts(f)?;
        }
        self.write_tables(f)?;
        let examples = &self.summary.examples;
        if !examples.is_empty() {
            writeln!(
                f,
                "\n{}",
                if examples.len() as u64 == self.waiting && !self.is_whole_run { "Records:" } else { "Examples:" }
            )?;
        }
        for example in examples {
            example.change.fmt(f)?;
            for reason in &example.reasons {
                writeln!(f, "    ! {}", printable(reason))?;
            }
        }
        Ok(())
    }
}

fn summarise(held: &HeldRun) -> Result<ChangeSummary, Error> {
    let mut builder = SummaryBuilder::default();
    held.for_each_change(|record| {
        builder.add(&record);
        Ok(())
    })?;
    Ok(builder.finish())
}

fn write_table(f: &mut Formatter<'_>, headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> fmt::Result {
    let headings = headings.iter().map(|heading| heading.to_string()).collect();
    let all: Vec<Vec<String>> = std::iter::once(headings).chain(rows).collect();
    if all.len() > 1 { write!(f, "\n{}", format_table(&all)) } else { Ok(()) }
}
