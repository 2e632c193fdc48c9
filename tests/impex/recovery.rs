//! A run that is killed, cut off or out of space ends, once resumed, as an undisturbed one does.

use std::cell::Cell;
use std::cmp::Ordering;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::articles::Articles;
use crate::model::items::Items;
use crate::model::sites::{Constraints, Format, Sites};
use crate::model::{Run, Scenario, Settings, data_bulkers, decide, for_seeded, load_and_check};
use crate::support::proxy::Proxy;
use crate::support::{Ran, Sandbox, on_all, on_both, on_servers, on_sqlite_and_postgres, wait_until};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', text = 'text', n = { type = 'integer' } }";

/// A run to disturb, after one that fills the tables.
#[derive(Clone, Debug)]
struct Case<'s> {
    scenario: &'s dyn Scenario,
    first: Run,
    disturbed: Run,
}

#[derive(Clone, Debug)]
struct Kill {
    point: u32,
    /// Where the first resume is killed, if it gets that far.
    resume_point: u32,
    resume_bulkers: usize,
}

/// The disturbed run has many commits, and asks for several bulkers.
fn case(scenario: &dyn Scenario) -> impl Strategy<Value = Case<'_>> {
    (scenario.runs(2, 26..40), 2..5_usize).prop_map(move |(runs, bulkers)| {
        let [first, mut disturbed] = runs.try_into().unwrap();
        disturbed.settings = Settings { bulkers, batch_size: 3, commit_size: 1, ..disturbed.settings };
        Case { scenario, first, disturbed }
    })
}

prop_compose! {
    fn kill()(point in 0..80_u32, resume_point in 0..20_u32, resume_bulkers in 1..5_usize) -> Kill {
        Kill { point, resume_point, resume_bulkers }
    }
}

impl Case<'_> {
    /// Gives the number of the last run before the disturbed one.
    fn start_over(&self, sandbox: &Sandbox) -> Value {
        self.scenario.prepare(sandbox);
        let first = sandbox.load(&self.first.options(), &self.first.text);
        decide(sandbox, self.scenario, &self.first, &first);
        sandbox.execute(&self.disturbed.edits);
        latest_report(sandbox)["run"].clone()
    }

    /// All that a disturbance must not change.
    fn result(&self, sandbox: &Sandbox, ran: &Ran) -> String {
        // PostgreSQL's message quotes the refused row with its generated ids, and a sequence is not rolled back.
        let ids = regex::Regex::new(r"\(\d+, (.*, 13), \w+, \w+\)").unwrap();
        let counts = ["status", "records", "relations", "tables", "scorecard", "warnings"].map(|name| &ran.json[name]);
        let mut result = format!("{:#}\n", json!([counts, self.scenario.stored(sandbox)]));
        for name in ["errors", "rejects"] {
            if ran.json["files"][name].to_string().contains('/') {
                result += &ids.replace_all(&ran.file(name), "($1)");
            }
        }
        result
    }

    /// It is checked against the model, and so is the number of its bulkers.
    fn undisturbed_result(&self, sandbox: &Sandbox) -> String {
        self.start_over(sandbox);
        let ran = load_and_check(sandbox, self.scenario, &self.disturbed);
        assert_eq!(ran.was_sorted(), self.disturbed.settings.sorts && self.scenario.allows_sorting());
        self.result(sandbox, &ran)
    }

    /// Kills the run at `point` or, since no test knows what a point's number stands for, searches on from there.
    ///
    /// `locate` tells by a killed run's report whether it died before, at or after the wanted place.
    /// Gives the report of the one that died there.
    fn kill(&self, sandbox: &Sandbox, mut point: u32, locate: impl Fn(&Value) -> Ordering) -> Value {
        let file = if self.disturbed.text.starts_with('<') { "in.xml" } else { "in.csv" };
        let line = format!("run p.toml {file} --json --mode {}", self.disturbed.options());
        let mut lowest = 0;
        let mut too_late = None;
        for _ in 0..50 {
            let first_run = self.start_over(sandbox);
            sandbox.write(file, &self.disturbed.text);
            sandbox.impex(&format!("IMPEX_KILL_AT={point} {line}"));
            let report = latest_report(sandbox);
            let place = if report["run"] == first_run {
                Ordering::Less
            } else if report["status"] == "crashed" {
                locate(&report)
            } else {
                Ordering::Greater
            };
            match place {
                Ordering::Less => lowest = point + 1,
                Ordering::Equal => return report,
                Ordering::Greater => too_late = Some(point),
            }
            // Retries after a deadlock add points, so with several bulkers the bounds can miss the place.
            if too_late == Some(lowest) {
                lowest /= 2;
                too_late = None;
            }
            point = too_late.map_or(2 * lowest, |too_late| lowest.midpoint(too_late));
        }
        panic!("no kill point lies at the wanted place");
    }

    /// Whether a killed run's commits hold all records of the file.
    fn has_all_data(&self, report: &Value) -> bool {
        report["records"]["read"] == self.disturbed.expected.outcomes.len()
    }
}

/// The latest run's report, once the database has noticed that its process is gone.
fn latest_report(sandbox: &Sandbox) -> Value {
    let mut report = Value::Null;
    wait_until("the run is no longer running", || {
        report = sandbox.impex("runs --json --limit 1").json[0].clone();
        report["status"] != "running"
    });
    report
}

#[track_caller]
fn assert_same(found: &str, expected: &str, context: &str) {
    for (found, expected) in found.lines().zip(expected.lines()) {
        assert_eq!(found, expected, "{context}");
    }
    assert_eq!(found, expected, "{context}");
}

/// Kills each case's run at five points, and resumes it. Every other case is sorted by key, if it may be.
fn kill_and_resume(scenario: &dyn Scenario, cases: u32) {
    on_all(|sandbox| {
        let strategy = (case(scenario), prop::collection::vec(kill(), 5));
        let sorts = Cell::new(true);
        let by_case = for_seeded(cases, &strategy, |(mut case, kills)| {
            case.disturbed.settings.sorts = sorts.replace(!sorts.get());
            let expected = case.undisturbed_result(sandbox);
            // For each kill between two commits of the data pass, how many bulkers finished that pass.
            let mut finishing_bulkers = Vec::new();
            for kill in kills {
                let killed = case.kill(sandbox, kill.point, |_| Ordering::Equal);
                let run = &killed["run"];
                let resume = format!("resume {run} --json --wait --set Bulker.NumberThreads={}", kill.resume_bulkers);
                sandbox.impex(&format!("IMPEX_KILL_AT={} {resume}", kill.resume_point));
                if latest_report(sandbox)["status"] == "crashed" {
                    let resumed = sandbox.impex(&resume);
                    assert_eq!(resumed.exit, case.disturbed.expected.exit(), "{}", resumed.stderr);
                }
                let finished = sandbox.impex(&format!("runs {run} --json"));
                assert_same(&case.result(sandbox, &finished), &expected, &format!("{kill:?}"));
                if killed["records"]["read"] != 0 && !case.has_all_data(&killed) {
                    finishing_bulkers.push(data_bulkers(&finished));
                }
            }
            finishing_bulkers
        });
        let finishing_bulkers = by_case.concat();
        assert!(finishing_bulkers.len() >= by_case.len(), "too few kills fell within the data pass: {by_case:?}");
        if sandbox.is_server() && scenario.allows_several_bulkers() {
            let parallel = finishing_bulkers.iter().filter(|&&bulkers| bulkers > 1).count();
            assert!(parallel >= by_case.len(), "too few data passes were finished by several bulkers: {by_case:?}");
        }
    });
}

#[test]
fn a_killed_run_with_several_bulkers_is_resumed_to_the_undisturbed_result() {
    kill_and_resume(&Items::KnownBrands, 2);
}

#[test]
fn a_killed_run_that_creates_look_up_targets_is_resumed_to_the_undisturbed_result() {
    kill_and_resume(&Items::CreatedBrands, 1);
}

#[test]
fn a_killed_run_into_an_applications_table_is_resumed_to_the_undisturbed_result() {
    kill_and_resume(&Articles::Flat, 1);
}

#[test]
fn a_killed_run_that_holds_records_is_resumed_to_the_undisturbed_result() {
    kill_and_resume(&Articles::WithHolds, 1);
}

#[test]
fn a_held_run_and_its_approval_write_all_or_nothing_wherever_they_are_killed() {
    on_both(|sandbox| {
        let is_approved = |case: &Case<'_>| {
            let expected = &case.disturbed.expected;
            expected.is_held && expected.decision.as_ref().is_some_and(|(command, _)| *command == "approve")
        };
        for_seeded(1, &case(&Articles::Guarded).prop_filter("no held run is approved", is_approved), |case| {
            let expected = case.undisturbed_result(sandbox);
            let (before, after) =
                (&case.disturbed.expected.stored, &case.disturbed.expected.decision.as_ref().unwrap().1);
            for point in [8, 25, 60, 200] {
                let run = &case.kill(sandbox, point, |_| Ordering::Equal)["run"];
                assert_eq!(&case.scenario.stored(sandbox), before, "killed near {point}");
                let resumed = sandbox.impex(&format!("resume {run} --json --wait")).fails(4, "would");
                assert_same(&case.result(sandbox, &resumed), &expected, &resumed.stderr);

                sandbox.impex(&format!("IMPEX_KILL_AT={point} approve {run} --wait"));
                let approval = latest_report(sandbox);
                let stored = case.scenario.stored(sandbox);
                assert!(stored[..2] == before[..2] || stored[..2] == after[..2], "approval killed at {point}");
                match approval["status"] == "crashed" {
                    true => sandbox.impex(&format!("resume {} --wait", approval["run"])),
                    false => sandbox.impex(&format!("approve {run} --wait")),
                };
                assert_eq!(&case.scenario.stored(sandbox), after, "approval killed at {point}");
                sandbox.impex(&format!("approve {run}")).fails(1, "approved by");
            }
        });
    });
}

#[test]
fn a_killed_run_over_interleaved_tables_with_unique_values_is_resumed_to_the_undisturbed_result() {
    kill_and_resume(&Sites { format: Format::Csv, constraints: Constraints::Several }, 1);
}

#[test]
fn a_run_that_is_killed_between_the_passes_is_resumed_to_the_undisturbed_result() {
    on_both(|sandbox| {
        let strategy = case(&Items::KnownBrands)
            .prop_filter("the relation pass has nothing to do", |case| case.disturbed.expected.changes_relations);
        for_seeded(1, &strategy, |case| {
            let expected = case.undisturbed_result(sandbox);
            let phases = |report: &Value| {
                sandbox.rows(&format!("SELECT DISTINCT phase FROM impex_commit WHERE run_id = {}", report["run"]))
            };
            let killed = case.kill(sandbox, 64, |report| {
                if !case.has_all_data(report) {
                    Ordering::Less
                } else if phases(report).contains(&"relations".into()) {
                    Ordering::Greater
                } else {
                    Ordering::Equal
                }
            });
            assert_eq!(phases(&killed), ["data"]);
            assert_ne!(
                case.scenario.stored(sandbox),
                case.disturbed.expected.stored,
                "the relations are still to come"
            );
            let resumed = sandbox.impex(&format!("resume {} --json --wait", killed["run"]));
            assert_eq!(resumed.exit, case.disturbed.expected.exit(), "{}", resumed.stderr);
            assert_same(&case.result(sandbox, &resumed), &expected, &resumed.stderr);
        });
    });
}

fn cut_at_commits(scenario: &dyn Scenario, cases: u32) {
    on_servers(|first| {
        for_seeded(cases, &case(scenario), |case| {
            let mut sandbox = first.sibling();
            let expected = case.undisturbed_result(&sandbox);
            case.start_over(&sandbox);

            let direct = sandbox.db.clone();
            let port = url::Url::parse(&direct).unwrap().port().unwrap();
            let proxy = Proxy::start(port, 4);
            sandbox.db = direct.replace(&format!(":{port}/"), &format!(":{}/", proxy.port));
            let ran = sandbox.load(&case.disturbed.options(), &case.disturbed.text);
            sandbox.db = direct;

            assert_eq!(ran.exit, case.disturbed.expected.exit(), "{}", ran.stderr);
            assert_same(&case.result(&sandbox, &ran), &expected, &ran.stderr);
            assert_eq!(data_bulkers(&ran) > 1, scenario.allows_several_bulkers());
            assert!(proxy.cuts.load(Relaxed) >= 2);
        });
    });
}

#[test]
fn a_connection_cut_at_commit_loses_nothing_and_counts_nothing_twice() {
    cut_at_commits(&Items::CreatedBrands, 2);
}

#[test]
fn connections_of_several_bulkers_cut_at_commit_lose_nothing_and_count_nothing_twice() {
    cut_at_commits(&Items::KnownBrands, 3);
}

#[test]
fn a_full_disk_stops_the_run_and_rejects_nothing() {
    on_sqlite_and_postgres(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let rows: String = (0..3000).map(|n| format!("{n},{}\n", "x".repeat(500))).collect();
        sandbox.write("in.csv", format!("sku,text\n{rows}"));
        let line = "run p.toml in.csv --mode INITIAL --json --set BatchSize=100 --set CommitSize=1";
        let ran = if sandbox.is_postgres() {
            sandbox.execute(
                "CREATE TABLE item (id ID, sku text UNIQUE, text text, n bigint);
                 CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                 CREATE TRIGGER full_disk AFTER INSERT ON item FOR EACH ROW WHEN (NEW.sku = '1000') EXECUTE FUNCTION full_disk()",
            );
            let ran = sandbox.impex(line);
            sandbox.execute("DROP TRIGGER full_disk ON item");
            ran
        } else {
            let limited =
                format!("trap '' XFSZ; ulimit -f 4000; exec {} {line} --db test.db", env!("CARGO_BIN_EXE_impex"));
            let mut shell = Command::new("sh");
            shell.args(["-c", &limited]).current_dir(sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
            sandbox.wait(shell.spawn().unwrap())
        };
        let stored = sandbox.rows("SELECT count(*) FROM item").remove(0);
        ran.is(1, &format!("{stored} inserted")).says("the database failed").says("impex resume 1");
        sandbox.impex("resume 1 --json").is(0, "3000 inserted");
    });
}

#[test]
fn a_run_is_resumed_only_with_the_same_file_descriptor_and_mode() {
    on_both(|sandbox| {
        let file = "sku,text,n\nA,\"two\nlines\",1\nB,,x\nC,\"and\nmore\",3\n";
        sandbox.write("p.toml", ITEM);
        sandbox.load("INITIAL --set MaxErrors=0", file).is(1, "1 inserted, 1 rejected");
        sandbox.write("in.csv", file.replace('x', "2"));
        sandbox.impex("resume 1").fails(1, "in.csv has changed since run 1 began");
        sandbox.write("in.csv", file);
        sandbox.write("p.toml", format!("{ITEM}\n# changed"));
        sandbox.impex("resume 1").fails(1, "p.toml has changed");
        sandbox.write("p.toml", ITEM);
        sandbox.impex("resume 1 --set DefaultImportMode=DELETE").fails(2, "keeps its DefaultImportMode");
        sandbox.impex("resume 1 --unit other").fails(1, "is of the unit default");
        let ran = sandbox.impex("resume 1 --set MaxErrors=none --json").is(3, "2 inserted, 1 rejected");
        assert_eq!(ran.errors(), ["4|item|B|n|x|invalid_value"]);
        assert_eq!(sandbox.rows("SELECT sku, text FROM item"), ["A|two\nlines", "C|and\nmore"]);
        sandbox.impex("resume 1").fails(1, "nothing to resume");
    });
}
