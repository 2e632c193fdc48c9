//! Holds a run's counts against its guards, before they commit.

use std::collections::BTreeMap;

use super::Import;
use super::baseline::{Baseline, is_comparable};
use crate::common::{Error, count_of, with_commas};
use crate::context::{Approved, GivenFields};
use crate::descriptor::{Guard, Pass};
use crate::ledger::{Counts, Report, Trip};
use crate::model::RecordLimit;
use crate::model::notice::list_names;

/// A share has more decimals only to differ from its limit.
const MAX_DECIMALS: usize = 4;

impl Import<'_> {
    /// The guards that the run trips, if it also prunes so many records.
    pub(super) fn check_guards(&self, report: &Report, to_prune: u64) -> Result<Vec<Trip>, Error> {
        if self.request.approval.is_some() {
            return Ok(Vec::new());
        }
        let guards = &self.run.pipeline.guards;
        let ledger = self.run.database.original().unwrap_or(self.run.database);
        let baseline = match is_comparable(self.request, self.settings.of(Pass::Data).mode) {
            true => ledger.read(|connection| Baseline::find(connection, report))?,
            false => None,
        };
        let counts = &report.counts;
        let stored = if guards.has(Guard::MaxChanges) { self.count_scope(counts)? } else { 0 };
        let mut trips = Vec::new();
        for &(guard, limit) in &guards.limits {
            let figure = match guard {
                Guard::MinRecords => too_few_records(counts, baseline.as_ref(), limit),
                Guard::MaxChanges => too_many_changes(counts, to_prune, stored, limit),
                Guard::MaxRejects => too_many_rejects(counts, limit),
                Guard::MissingFields => None,
            };
            trips.extend(figure.map(|figure| (guard, with_limit(&figure, limit))));
        }
        if let Some(baseline) = baseline.filter(|_| guards.holds_missing_fields) {
            trips.extend(self.missing_fields(&baseline).map(|message| (Guard::MissingFields, message)));
        }
        Ok(trips.into_iter().map(|(guard, message)| Trip { guard: guard.to_string(), message }).collect())
    }

    /// A run whose data is committed can no longer be held, but its prune still has to keep to `max_changes`.
    pub(super) fn check_late_prune(&self, counts: &Counts, to_prune: u64, stored: u64) -> Option<String> {
        let is_late = !self.run.is_guarded && !self.run.is_dry && self.request.approval.is_none();
        let mut limits =
            self.run.pipeline.guards.limits.iter().filter(|(guard, _)| is_late && *guard == Guard::MaxChanges);
        limits.find_map(|&(_, limit)| Some(with_limit(&too_many_changes(counts, to_prune, stored, limit)?, limit)))
    }

    /// An approval's only guard is what was shown.
    pub(super) fn check_approval(&self, counts: &Counts) -> Option<Trip> {
        let Approved { run, .. } = self.run.review?.approved.as_ref().filter(|_| counts.review.not_shown > 0)?;
        let records = count_of(counts.review.not_shown as u64, "record");
        let message = format!("would change more than run {run} showed in {records}, since stored data has moved");
        Some(Trip { guard: "approval".into(), message })
    }

    /// The records that were stored before the run, in the scopes that its files name.
    fn count_scope(&self, counts: &Counts) -> Result<u64, Error> {
        let Some(scopes) = self.run.review.and_then(|review| review.scopes.as_ref()) else { return Ok(0) };
        let mut by_table = BTreeMap::new();
        for (&id, scopes) in &*scopes.lock() {
            let column_map = self.run.pipeline.table(id).column_map;
            let (_, found) = self.scan_scope(id, scopes, &column_map.key[..1], |_| None::<()>)?;
            let most: &mut u64 = by_table.entry(column_map.db_table).or_default();
            *most = self.count_before_run(id, found, counts).max(*most);
        }
        Ok(by_table.values().sum())
    }

    fn missing_fields(&self, baseline: &Baseline) -> Option<String> {
        let pipeline = self.run.pipeline;
        let mut paths = Vec::new();
        for (id, table) in pipeline.tables.iter().enumerate() {
            let fields = self.given_fields.of_table(pipeline, id).filter(|(_, is_given)| !is_given);
            for (field, _) in fields.filter(|(field, _)| baseline.fields.contains(&GivenFields::name(table, field))) {
                let Some(path) = field.specs().find_map(|spec| spec.paths.first()) else { continue };
                let list = table.at.as_ref().filter(|_| table.parent.is_some());
                paths.push(list.map_or(path.text.clone(), |at| format!("{}/{}", at.text, path.text)));
            }
        }
        paths.dedup();
        (!paths.is_empty())
            .then(|| format!("lacks {}, which the files of run {} had", list_names(&paths), baseline.run))
    }
}

fn with_limit(figure: &str, limit: RecordLimit) -> String {
    let limit = if let RecordLimit::Records(count) = limit { with_commas(count) } else { limit.to_string() };
    format!("{figure}; the limit is {limit}")
}

fn too_few_records(counts: &Counts, baseline: Option<&Baseline>, limit: RecordLimit) -> Option<String> {
    let read = counts.records.read as u64;
    let before = baseline.map_or(0, |baseline| baseline.records);
    let comparison = baseline.filter(|_| before > 0).map(|Baseline { run, .. }| {
        format!(", and run {run} had {}{}", with_commas(before), share(read, before, limit))
    });
    limit
        .compare(read, before)
        .is_lt()
        .then(|| format!("has {}{}", count_of(read, "record"), comparison.unwrap_or_default()))
}

fn too_many_changes(counts: &Counts, to_prune: u64, stored: u64, limit: RecordLimit) -> Option<String> {
    let changes =
        [("update", counts.records.updated as u64), ("delete", counts.records.deleted as u64), ("prune", to_prune)];
    let total = changes.iter().map(|(_, count)| count).sum();
    if limit.compare(total, stored).is_le() || (limit.is_share() && stored == 0) {
        return None;
    }
    let changes = changes.iter().filter(|(_, count)| *count > 0);
    let changes: Vec<String> = changes.map(|(verb, count)| format!("{verb} {}", with_commas(*count))).collect();
    Some(format!("would {} of {}{}", changes.join(" and "), count_of(stored, "record"), share(total, stored, limit)))
}

fn too_many_rejects(Counts { records, relations, .. }: &Counts, limit: RecordLimit) -> Option<String> {
    let refused = (records.refused() + relations.rejected) as u64;
    let read = records.read as u64;
    let figure =
        format!("would refuse {} of {}{}", with_commas(refused), count_of(read, "record"), share(refused, read, limit));
    limit.compare(refused, read).is_gt().then_some(figure)
}

/// As in ` (82%)`.
fn share(count: u64, whole: u64, limit: RecordLimit) -> String {
    if whole == 0 {
        return String::new();
    }
    let exact = count as f64 * 100.0 / whole as f64;
    let is_clear = |decimals: &usize| {
        let rounded: f64 = format!("{exact:.decimals$}").parse().unwrap_or(exact);
        let keeps_side = |mark: f64| rounded.total_cmp(&mark) == exact.total_cmp(&mark);
        keeps_side(0.0) && !matches!(limit, RecordLimit::Percent(limit) if !keeps_side(limit))
    };
    let decimals = (0..MAX_DECIMALS).find(is_clear).unwrap_or(MAX_DECIMALS);
    format!(" ({exact:.decimals$}%)")
}
