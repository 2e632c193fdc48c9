use std::io::Write;

use rustix::process::Signal;

use crate::support::{Background, Sandbox, on_all, wait_until};

/// Makes a run last until something stops it.
const SLOWLY: &str = "--mode INITIAL --set BatchSize=1 --set CommitSize=1";

/// A pipeline in the home, with a table of its own name.
pub fn pipeline(sandbox: &Sandbox, name: &str, top: &str) {
    sandbox.write(
        &format!("pipelines/{name}.toml"),
        format!("{top}\n[table.{name}]\nkey = ['k']\nfields = {{ k = 'k', n = {{ type = 'integer' }} }}"),
    );
}

/// Every tenth is rejected.
pub fn rows(prefix: &str, count: usize) -> String {
    (0..count).fold("k,n\n".into(), |text, k| text + &format!("{prefix}{k},{}\n", if k % 10 == 9 { "x" } else { "1" }))
}

fn read(sandbox: &Sandbox, run: usize) -> i64 {
    sandbox.impex(&format!("runs {run} --json")).json["records"]["read"].as_i64().unwrap()
}

#[test]
fn a_submitted_run_needs_nothing_of_its_submitter_and_gives_back_its_files() {
    on_all(|sandbox| {
        sandbox.write(
            "p.toml",
            "[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'integer' }, by = { param = 'by' } }",
        );
        sandbox.write("in.csv", rows("a", 10));
        sandbox.impex("submit p.toml in.csv --mode UPDATE").fails(2, "needs the parameter `by`");
        sandbox.impex("submit p.toml none.csv --param by=ann").fails(1, "cannot read none.csv");
        assert_eq!(
            sandbox.impex("submit p.toml in.csv --mode UPDATE --param by=ann --json").says("no worker").json["status"],
            "pending"
        );
        assert_eq!(sandbox.rows("SELECT * FROM impex_parameter"), ["1|by|ann"]);

        let elsewhere = Sandbox { db: sandbox.db.clone(), ..Sandbox::sqlite() };
        elsewhere.impex("serve --drain").succeeds();
        sandbox.impex("runs 1 --json").is(0, "9 inserted, 1 rejected");
        assert_eq!(sandbox.rows("SELECT role FROM impex_content"), ["errors", "input", "log", "rejects"]);

        let _worker = elsewhere.serve();
        let ran = sandbox
            .impex("submit p.toml in.csv --mode UPDATE --param by=bob --wait --json")
            .is(3, "9 updated, 1 rejected");
        assert!(ran.path("rejects").starts_with(sandbox.path("impex")) && ran.file("rejects").contains("a9,x"));
        let preview = sandbox.impex("submit p.toml in.csv --mode UPDATE --param by=eve --wait --dry-run --diff");
        assert_eq!((preview.exit, preview.stdout.matches("by: 'bob' → 'eve'").count()), (3, 9));
        assert_eq!(
            sandbox.impex("export p.toml --where k=a0 --submit --wait --json").succeeds().file("export"),
            "k,n\na0,1\n"
        );
        sandbox.write("in.csv", "k,n\n");
        sandbox.impex("submit p.toml in.csv --mode UPDATE --param by=ann --wait").fails(1, "no records");
    });
}

#[test]
fn a_queue_runs_oldest_first_past_a_failure_and_a_cancelled_job() {
    on_all(|sandbox| {
        pipeline(sandbox, "t", "locks.tables = 'shared'");
        for text in ["k,n\na,1\n", "other\n", "k,n\na,3\n", "k,n\na,4\n", "k,n\na,5\n"] {
            sandbox.write("in.csv", text);
            sandbox.impex("submit t in.csv --mode UPDATE").succeeds();
        }
        sandbox.impex("cancel 4").succeeds();
        sandbox.impex("serve --drain").succeeds();
        assert_eq!(
            [1, 2, 3, 4, 5].map(|run| sandbox.status(run)),
            ["success", "failed", "success", "cancelled", "success"]
        );
        let history = sandbox.impex("history t a --json").json;
        assert_eq!(
            [&history[1]["rows"][0]["fields"]["n"]["old"], &history[2]["rows"][0]["fields"]["n"]["old"]],
            [1, 3]
        );
        let _worker = sandbox.serve();
        sandbox.impex("resume 4 --json").is(3, "1 rejected").says("the later run 5");
    });
}

#[test]
fn an_urgent_job_starts_while_the_normal_pool_is_full() {
    on_all(|sandbox| {
        pipeline(sandbox, "bulk", "execution = 'async'\nlocks.tables = 'shared'");
        pipeline(sandbox, "urgent", "priority = 7");
        let _worker = sandbox.serve();
        for prefix in ["a", "b", "c", "d"] {
            sandbox.write("in.csv", rows(prefix, 200_000));
            sandbox.impex(&format!("submit bulk in.csv {SLOWLY}")).succeeds();
        }
        (1..=3).for_each(|run| sandbox.wait_for(run, "running"));
        sandbox.write("in.csv", rows("", 5));
        sandbox.impex("submit urgent in.csv --mode UPDATE --wait --json").is(0, "5 inserted");
        assert_eq!([1, 2, 3, 4].map(|run| sandbox.status(run)), ["running", "running", "running", "pending"]);
        sandbox.impex("cancel 1").succeeds();
        sandbox.wait_for(4, "running");
    });
}

#[test]
fn a_job_waits_for_a_lock_and_says_whose_it_is() {
    on_all(|sandbox| {
        pipeline(sandbox, "t", "");
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let mut lock = Background(
            sandbox.command("lock Database -- /bin/cat").stdin(std::process::Stdio::piped()).spawn().unwrap(),
        );
        wait_until("the lock is held", || client.get("/api/locks").json[0]["resource"] == "Database");
        client.send("POST /api/runs?pipeline=t&mode=UPDATE", "k\na\n").is(202).says("Database is locked by impex lock");
        client.get("/api/queue").says("Database is locked by impex lock");
        drop(lock.0.stdin.take());
        sandbox.wait_for(1, "success");
    });
}

#[test]
fn sigterm_leaves_a_job_at_a_checkpoint_and_three_crashes_fail_it() {
    on_all(|sandbox| {
        pipeline(sandbox, "t", "");
        sandbox.write("in.csv", rows("", 50_000));
        sandbox.impex(&format!("submit t in.csv {SLOWLY}")).succeeds();
        for signal in [Signal::TERM, Signal::KILL, Signal::KILL, Signal::KILL] {
            let (before, worker) = (read(sandbox, 1), sandbox.serve());
            wait_until("the worker has gone on", || read(sandbox, 1) > before + 20);
            if signal == Signal::TERM {
                assert_eq!((worker.terminate(), sandbox.status(1).as_str()), (Some(0), "pending"));
            }
        }
        let _worker = sandbox.serve();
        sandbox.wait_for(1, "failed");
        assert!(sandbox.impex("runs 1").stdout.contains("its worker has died 3 times"));
        let ran = sandbox.impex("resume 1 --json --set BatchSize=2000").is(3, "45000 inserted, 5000 rejected");
        assert_eq!(ran.errors().len(), 5000);
    });
}

#[test]
fn a_dropped_file_is_taken_once_it_is_complete_and_then_archived() {
    on_all(|sandbox| {
        pipeline(sandbox, "t", "settings.DefaultImportMode = 'UPDATE'");
        sandbox.write("impex/impex.toml", "service.settle_seconds = 0");
        for name in ["t/slow.csv", "t/shop/done.csv", "t/other.csv.part", "none/a.csv", "t/.taken-77-left.csv"] {
            sandbox.write(&format!("impex/src/{name}"), "k,n\na,1\n");
        }
        let mut open = std::fs::File::options().append(true).open(sandbox.path("impex/src/t/slow.csv")).unwrap();
        let (names, worker) = (
            || sandbox.rows("SELECT name, unit FROM impex_content, impex_run WHERE id = run_id AND role = 'input'"),
            sandbox.serve(),
        );
        sandbox.wait_for(3, "success");
        assert_eq!(names(), ["done.csv|shop", "left.csv|default"]);
        open.write_all(b"b,2\n").unwrap();
        drop(open);
        sandbox.wait_for(4, "success");
        assert_eq!(sandbox.rows("SELECT k FROM t"), ["a", "b"]);
        assert!(
            worker.log().contains("there is no pipeline `none`") && sandbox.path("impex/archive/t/4-slow.csv").exists()
        );
        assert_eq!(worker.terminate(), Some(0));

        // As if a worker had died before it could archive the file.
        sandbox.write("impex/src/t/.taken-77-left.csv", "k,n\na,1\n");
        sandbox.write("impex/src/t/last.csv", "k,n\nc,1\n");
        sandbox.impex("serve --drain").succeeds();
        assert_eq!(
            (names().len(), sandbox.status(5).as_str(), sandbox.path("impex/src/t").read_dir().unwrap().count()),
            (4, "success", 2)
        );
    });
}

#[test]
fn a_dropped_file_that_was_kept_back_is_not_overtaken() {
    let sandbox = &Sandbox::sqlite();
    crate::feeds::prepare(sandbox);
    let descriptor = sandbox.read("impex/config/item.toml");
    sandbox.write("impex/config/item.toml", format!("bogus = 1\n{descriptor}"));
    sandbox.write("impex/src/item/monday.csv", "sku,n\nA,1\n");
    let _worker = sandbox.serve();
    sandbox.wait_for(1, "failed");
    sandbox.write("new", descriptor);
    std::fs::rename(sandbox.path("new"), sandbox.path("impex/config/item.toml")).unwrap();
    sandbox.write("impex/src/item/tuesday.csv", "sku,n\nA,2\n");
    sandbox.wait_for(3, "success");
    assert_eq!(crate::feeds::skus(sandbox), ["A|2"]);
}
