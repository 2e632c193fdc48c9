//! Random files, thread counts and batch sizes give what a simple model gives, one record at a time.

pub mod articles;
pub mod items;
mod run;
pub mod sites;

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

use flume::RecvTimeoutError;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Ran, Sandbox, on_all, on_both};
use articles::Articles;
use items::Items;
pub use run::{Run, Settings};
use sites::{Constraints, Format, Sites};

/// A descriptor, its tables, and a model of what files do to them.
pub trait Scenario: Debug {
    /// Writes `p.toml`, and puts the tables back to their start.
    fn prepare(&self, sandbox: &Sandbox);

    /// The sorted rows of each table, without ids.
    fn stored(&self, sandbox: &Sandbox) -> Vec<Vec<String>>;

    fn allows_several_bulkers(&self) -> bool;

    fn allows_sorting(&self) -> bool {
        self.allows_several_bulkers()
    }

    /// Runs that follow one another from the start. `records` bounds the length of each file.
    fn runs(&self, count: usize, records: Range<usize>) -> BoxedStrategy<Vec<Run>>;
}

/// Runs a test on seeded cases, and gives its results. `IMPEX_CASES` asks for more of them.
pub fn for_seeded<S: Strategy, T>(cases: u32, strategy: &S, test: impl Fn(S::Value) -> T) -> Vec<T> {
    let cases = std::env::var("IMPEX_CASES").map_or(cases, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..Config::default()
    };
    let results = RefCell::new(Vec::new());
    let verdict = TestRunner::new(config).run(strategy, |value| {
        let result = test(value);
        results.borrow_mut().push(result);
        Ok(())
    });
    if let Err(failure) = verdict {
        panic!("{failure}");
    }
    results.into_inner()
}

/// Loads a run's file, and compares the report and the tables with the model.
pub fn load_and_check(sandbox: &Sandbox, scenario: &dyn Scenario, run: &Run) -> Ran {
    let expected = &run.expected;
    let ran = sandbox.load(&run.options(), &run.text).is(expected.exit(), &expected.records());
    assert_eq!(ran.json["relations"]["unresolved"], expected.unresolved, "{scenario:?}");
    assert_eq!(scenario.stored(sandbox), expected.stored, "{scenario:?}");
    let kept = ran.json["scorecard"]["kept"].as_object().into_iter().flat_map(|counts| counts.values());
    assert_eq!(kept.filter_map(|count| count.as_u64()).sum::<u64>(), expected.kept as u64, "the kept values");
    if sandbox.is_server() {
        let bulkers = if scenario.allows_several_bulkers() { run.settings.bulkers } else { 1 };
        assert_eq!(data_bulkers(&ran), bulkers, "the bulkers of {scenario:?}");
    }
    ran
}

/// Approves or discards what a run has held, if the model does.
pub fn decide(sandbox: &Sandbox, scenario: &dyn Scenario, run: &Run, ran: &Ran) {
    if let Some((command, expected)) = &run.expected.decision {
        let decided = sandbox.impex(&format!("{command} {} --json", ran.json["run"]));
        assert!([0, 3].contains(&decided.exit), "{}", decided.stderr);
        assert_eq!(&scenario.stored(sandbox), expected, "after {command}");
    }
}

/// How many bulkers the data pass had, by its report.
pub fn data_bulkers(ran: &Ran) -> usize {
    ran.json["passes"][0]["bulkers"].as_u64().unwrap() as usize
}

/// What a run put to the test. A change to the generators must not leave the hard cases out unnoticed.
struct Coverage {
    had_several_bulkers: bool,
    was_sorted: bool,
    had_database_refusal: bool,
    reused_unique_value: bool,
    was_held: bool,
    held_records: bool,
    was_decided: bool,
}

fn compare_with_model(sandbox: &Sandbox, scenario: &dyn Scenario, cases: u32, records: Range<usize>) -> Vec<Coverage> {
    let by_case = for_seeded(cases, &scenario.runs(3, records), |runs| {
        scenario.prepare(sandbox);
        let mut coverage = Vec::new();
        for run in runs {
            sandbox.execute(&run.edits);
            let dry = sandbox.load(&format!("{} --dry-run", run.options()), &run.text);
            let ran = load_and_check(sandbox, scenario, &run);
            if !run.expected.has_database_refusal {
                let real = if run.expected.is_held { &ran.json["preview"] } else { &ran.json };
                assert_eq!((dry.exit, &dry.json["guards"]), (ran.exit, &ran.json["guards"]));
                for counts in ["records", "relations", "tables", "scorecard"] {
                    assert_eq!(dry.json[counts], real[counts], "the dry run's {counts} of {scenario:?}");
                }
            }
            decide(sandbox, scenario, &run, &ran);
            coverage.push(Coverage {
                was_held: run.expected.is_held,
                held_records: !run.expected.is_held && ran.json["records"]["held"] != 0,
                was_decided: run.expected.decision.is_some(),
                had_several_bulkers: data_bulkers(&ran) > 1,
                was_sorted: ran.was_sorted(),
                had_database_refusal: run.expected.has_database_refusal,
                reused_unique_value: run.expected.reuses_unique_value,
            });
        }
        coverage
    });
    by_case.into_iter().flatten().collect()
}

#[track_caller]
fn assert_often(runs: &[Coverage], what: &str, holds: impl Fn(&Coverage) -> bool) {
    let count = runs.iter().filter(|run| holds(run)).count();
    assert!(4 * count >= runs.len(), "only {count} of {} runs {what}", runs.len());
}

fn compare_in_parallel(scenario: &dyn Scenario, cases: u32) {
    on_all(|sandbox| {
        let runs = compare_with_model(sandbox, scenario, cases, 1..60);
        if scenario.allows_sorting() {
            assert_often(&runs, "were sorted", |run| run.was_sorted);
        }
        assert_often(&runs, "were not sorted", |run| !run.was_sorted);
        if sandbox.is_server() {
            assert_often(&runs, "had several bulkers", |run| run.had_several_bulkers);
        }
    });
}

fn compare_with_unique_values(format: Format, constraints: Constraints, cases: u32) {
    on_both(|sandbox| {
        let runs = compare_with_model(sandbox, &Sites { format, constraints }, cases, 60..150);
        assert_often(&runs, "had a record that a constraint refused", |run| run.had_database_refusal);
        assert_often(&runs, "took a unique value that another record had freed", |run| run.reused_unique_value);
    });
}

#[test]
fn several_bulkers_give_the_result_of_one_record_at_a_time() {
    compare_in_parallel(&Items::KnownBrands, 8);
}

#[test]
fn an_applications_table_keeps_what_people_own_as_one_record_at_a_time_would() {
    compare_in_parallel(&Articles::Flat, 4);
}

#[test]
fn several_bulkers_create_each_level_of_a_tree_once() {
    compare_in_parallel(&Articles::InTree, 3);
}

#[test]
fn records_are_held_superseded_and_decided_as_one_at_a_time_would_be() {
    on_both(|sandbox| {
        let runs = compare_with_model(sandbox, &Articles::WithHolds, 3, 10..60);
        assert_often(&runs, "held records", |run| run.held_records);
        assert_often(&runs, "were decided", |run| run.was_decided);
    });
}

#[test]
fn a_guard_holds_a_run_by_the_counts_of_one_record_at_a_time() {
    on_both(|sandbox| {
        let runs = compare_with_model(sandbox, &Articles::Guarded, 4, 1..60);
        assert_often(&runs, "were held", |run| run.was_held);
        assert_often(&runs, "were not held", |run| !run.was_held);
        assert_often(&runs, "were decided", |run| run.was_decided);
    });
}

/// The application writes each row anew and leaves its values, so the result does not depend on who comes first.
#[test]
fn a_second_writer_changes_no_result() {
    on_all(|sandbox| {
        let (stop, stopped) = flume::bounded::<()>(0);
        let touch = move || {
            let mut application = sandbox.application();
            let mut writes = 0;
            while stopped.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                let sku = fastrand::char('A'..='H');
                // Between two cases there is no table.
                writes += u32::from(
                    application.batch_execute(&format!("UPDATE item SET stock = stock WHERE sku = '{sku}'")).is_ok(),
                );
            }
            writes
        };
        let writes = std::thread::scope(move |scope| {
            let application = scope.spawn(touch);
            compare_with_model(sandbox, &Items::KnownBrands, 4, 30..60);
            drop(stop);
            application.join().unwrap()
        });
        assert!(writes > 100, "the application wrote only {writes} times");
    });
}

#[test]
fn look_ups_create_their_targets_as_one_record_at_a_time_would() {
    on_both(|sandbox| {
        let runs = compare_with_model(sandbox, &Items::CreatedBrands, 6, 1..60);
        assert_often(&runs, "had a record that a constraint refused", |run| run.had_database_refusal);
    });
}

#[test]
fn a_unique_name_goes_to_the_first_record_that_asks_for_it() {
    on_both(|sandbox| {
        let runs = compare_with_model(sandbox, &Items::UniqueNames, 6, 1..60);
        assert_often(&runs, "had a record that a constraint refused", |run| run.had_database_refusal);
    });
}

#[test]
fn several_bulkers_write_interleaved_tables_from_xml() {
    compare_in_parallel(&Sites { format: Format::Xml, constraints: Constraints::KeysOnly }, 3);
}

#[test]
fn several_bulkers_write_interleaved_tables_from_csv() {
    compare_in_parallel(&Sites { format: Format::Csv, constraints: Constraints::KeysOnly }, 3);
}

#[test]
fn a_unique_column_is_freed_and_taken_in_file_order() {
    compare_with_unique_values(Format::Xml, Constraints::Column, 3);
}

#[test]
fn a_unique_pair_of_columns_is_freed_and_taken_in_file_order() {
    compare_with_unique_values(Format::Xml, Constraints::Pair, 3);
}

#[test]
fn a_unique_column_of_a_list_is_freed_and_taken_in_file_order() {
    compare_with_unique_values(Format::Xml, Constraints::ChildColumn, 3);
}

#[test]
fn unique_values_of_several_tables_are_freed_and_taken_in_file_order() {
    compare_with_unique_values(Format::Xml, Constraints::Several, 2);
    compare_with_unique_values(Format::Csv, Constraints::Several, 2);
}
