//! A run that is killed, cut off or out of space ends, once resumed, as an undisturbed one does.

use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::files::{self, File};
use crate::model::{for_seeded, prepare, stored};
use crate::support::postgres::SHARED;
use crate::support::proxy::Proxy;
use crate::support::{Ran, Sandbox, on_both};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', text = 'text', n = { type = 'integer' } }";

/// All that a disturbance must not change.
fn result(sandbox: &Sandbox, ran: &Ran) -> String {
    // PostgreSQL's message quotes the refused row with its generated ids, and a sequence is not rolled back.
    let ids = regex::Regex::new(r"\(\d+, (.*, 13), \w+, \w+\)").unwrap();
    let is_there = |name: &str| ran.json["files"][name].to_string().contains('/');
    let file = |name: &str| is_there(name).then(|| ids.replace_all(&ran.file(name), "($1)").into_owned());
    let counts = ["status", "records", "relations", "tables", "scorecard", "warnings"].map(|name| &ran.json[name]);
    let files = [file("errors"), file("rejects")].map(Option::unwrap_or_default).concat();
    format!("{:#}\n{files}", json!([ran.exit, counts, stored(sandbox)]))
}

#[track_caller]
fn assert_same(found: &str, expected: &str, context: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected, "{context}"));
    assert_eq!(found, expected, "{context}");
}

fn start_over(sandbox: &Sandbox, first: &File) {
    prepare(sandbox, false);
    sandbox.load(&first.options(), &first.xml());
}

fn small_commits(file: File) -> File {
    File { settings: [file.settings[0], file.settings[1], 3, 1], ..file }
}

/// Each case kills at five points on each database, so `IMPEX_CASES=20` makes 200.
#[test]
fn a_killed_run_is_resumed_to_the_undisturbed_result() {
    let kills = prop::collection::vec((0..70_u32, 0..20_u32, 1..4_u32), 5);
    let long = || files::file().prop_filter("it is too short", |file| file.records.len() > 25).prop_map(small_commits);
    on_both(|sandbox| {
        for_seeded(3, &(files::file(), long(), kills.clone()), |(first, file, kills)| {
            start_over(sandbox, &first);
            let expected = result(sandbox, &sandbox.load(&file.options(), &file.xml()));
            for (point, second_point, threads) in kills {
                let line = format!("run p.toml in.xml --json --mode {}", file.options());
                // A point beyond the run's end is brought forward. The first four come before there is a run.
                let killed = |point: &u32| {
                    start_over(sandbox, &first);
                    sandbox.write("in.xml", file.xml());
                    sandbox.impex(&format!("IMPEX_KILL_AT={} {line}", point + 6)).exit == -1
                };
                std::iter::successors(Some(point), |point| (*point > 0).then(|| point * 2 / 3)).find(killed).unwrap();
                let run = settled(sandbox)["run"].clone();
                let resume = format!("resume {run} --json --wait --set Bulker.NumberThreads={threads}");
                for kill in [format!("IMPEX_KILL_AT={second_point}"), String::new()] {
                    if settled(sandbox)["status"] == "crashed" {
                        sandbox.impex(&format!("{kill} {resume}"));
                    }
                }
                let exit = if settled(sandbox)["status"] == "partial" { 3 } else { 0 };
                let mut report = sandbox.impex(&format!("runs {run} --json"));
                report.exit = exit;
                assert_same(&result(sandbox, &report), &expected, &format!("killed at {point} and {second_point}"));
            }
        });
    });
}

/// The latest run's report, once the database has noticed that its process is gone.
fn settled(sandbox: &Sandbox) -> Value {
    let latest = || sandbox.impex("runs --json --limit 1").json[0].clone();
    crate::support::wait_until("the run is no longer running", || latest()["status"] != "running");
    latest()
}

#[test]
fn a_connection_cut_at_commit_loses_nothing_and_counts_nothing_twice() {
    let Some(server) = SHARED.as_ref() else { return };
    for_seeded(4, &(files::file(), files::file().prop_map(small_commits)), |(first, file)| {
        let (mut sandbox, proxy) = (Sandbox::on(server), Proxy::start(server.port, 4));
        start_over(&sandbox, &first);
        let expected = result(&sandbox, &sandbox.load(&file.options(), &file.xml()));
        start_over(&sandbox, &first);
        let (direct, port) = (sandbox.db.clone(), |port: u16| format!(":{port}/"));
        sandbox.db = direct.replace(&port(server.port), &port(proxy.port));
        let ran = sandbox.load(&file.options(), &file.xml());
        sandbox.db = direct;
        assert_same(&result(&sandbox, &ran), &expected, &ran.stderr);
        assert!(proxy.cuts.load(Relaxed) >= 2);
    });
}

#[test]
fn a_full_disk_stops_the_run_and_rejects_nothing() {
    on_both(|sandbox| {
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
                format!("trap '' XFSZ; ulimit -f 2000; exec {} {line} --db test.db", env!("CARGO_BIN_EXE_impex"));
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
