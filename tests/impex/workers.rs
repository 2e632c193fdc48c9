//! Several workers on one server.

use std::time::Duration;

use rustix::process::Signal;

use crate::queue::{pipeline, rows};
use crate::support::{Sandbox, on_servers, size, wait_until};

fn serve(sandbox: &Sandbox, number: usize) -> crate::support::worker::Worker {
    sandbox.write(&format!("home{number}/impex.toml"), "service.lease_seconds = 3");
    sandbox.serve_with("", &format!("--home home{number}"))
}

#[test]
fn a_worker_that_was_only_paused_cannot_commit_afterwards() {
    on_servers(|sandbox| {
        pipeline(sandbox, "t", "");
        sandbox.write("in.csv", rows("", 4000));
        let paused = serve(sandbox, 0);
        sandbox.impex("submit t in.csv --mode INITIAL --set BatchSize=5 --set CommitSize=1").succeeds();
        wait_until("it has begun", || !sandbox.rows("SELECT run_id FROM impex_commit").is_empty());
        paused.signal(Signal::STOP);
        let other = serve(sandbox, 1);
        wait_until("the other has it", || other.log().contains("run 1 of t starts"));
        paused.signal(Signal::CONT);
        sandbox.wait_for(1, "partial");
        sandbox.impex("runs 1 --json").is(0, "3600 inserted, 400 rejected");
        assert_eq!(sandbox.rows("SELECT count(*) FROM t"), ["3600"]);
        drop(other);
        sandbox.impex("submit t in.csv --mode UPDATE --wait --json").is(3, "3600 unchanged, 400 rejected");
    });
}

#[test]
fn chunks_keep_each_keys_order_and_all_data_comes_before_any_relation() {
    on_servers(|sandbox| {
        sandbox.write("p.toml", "chunked = true\n[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'integer' }, next_id = { ref = 't', match.k = 'next' } }");
        let lines = (0..9000).map(|line| {
            format!(
                "{:04},{},{:04}\n",
                line % 3000,
                if line == 4321 { "x".into() } else { (line / 3000).to_string() },
                (line + 1) % 3000
            )
        });
        sandbox.write("in.csv", lines.fold("k,n,next\n".to_owned(), |text, line| text + &line));
        let _workers = [0, 1].map(|number| serve(sandbox, number));
        let ran = sandbox
            .impex("submit p.toml in.csv --mode UPDATE --set ChunkSize=500 --wait --json")
            .is(3, "3000 inserted, 5999 updated, 1 rejected")
            .relations("3000 added");
        assert_eq!(
            (ran.errors(), ran.json["passes"][1]["chunks"].as_i64()),
            (vec!["4323|t|1321|n|x|invalid_value".into()], Some(18))
        );
        assert_eq!(sandbox.rows("SELECT n, count(next_id) FROM t GROUP BY n"), ["2|3000"]);
        let log = ran.file("log");
        let workers: std::collections::BTreeSet<_> =
            log.lines().filter_map(|line| line.split_once("records, by ")).map(|(_, worker)| worker).collect();
        assert_eq!(workers.len(), 2, "{log}");

        if sandbox.is_mysql() {
            return;
        }
        sandbox.execute("CREATE FUNCTION broken(text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN IF $1 = ''0007'' THEN RAISE disk_full; END IF; RETURN true; END';
        ALTER TABLE t ADD CHECK (broken(k)) NOT VALID");
        sandbox.impex("submit p.toml in.csv --mode UPDATE --set ChunkSize=500 --wait").fails(1, "of 18 has failed");
    });
}

#[test]
fn three_workers_finish_each_job_once_while_they_are_killed_and_paused() {
    on_servers(|sandbox| {
        let (jobs, large, names) = (size(30, 200), size(40_000, 1_000_000), ["serial", "parallel", "urgent"]);
        for (name, top) in names
            .into_iter()
            .zip(["", "execution = 'async'\nlocks.tables = 'shared'", "priority = 9"])
            .chain([("large", "chunked = true")])
        {
            pipeline(sandbox, name, top);
        }
        sandbox.write("in.csv", rows("", large));
        sandbox.impex(&format!("submit large in.csv --mode INITIAL --set ChunkSize={}", large / 20)).succeeds();
        for job in 0..jobs {
            sandbox.write("in.csv", rows(&format!("{job}-"), 1000));
            sandbox
                .impex(&format!(
                    "submit {} in.csv --mode INITIAL --set BatchSize=20 --set CommitSize=1",
                    names[job % 3]
                ))
                .succeeds();
        }
        let (mut workers, mut random, mut faults) =
            ([0, 1, 2].map(|number| serve(sandbox, number)), fastrand::Rng::with_seed(6), 0);
        let is_drained = || sandbox.rows("SELECT count(*) FROM impex_job") == ["0"];
        while faults < size(6, 40) && !is_drained() {
            std::thread::sleep(Duration::from_millis(random.u64(200..1200)));
            let victim = random.usize(..3);
            if random.bool() {
                workers[victim].signal(Signal::KILL);
                workers[victim] = serve(sandbox, victim);
            } else {
                workers[victim].signal(Signal::STOP);
                std::thread::sleep(Duration::from_millis(random.u64(500..5000)));
                workers[victim].signal(Signal::CONT);
            }
            faults += 1;
        }
        wait_until("the queue is empty", is_drained);
        // Chance may have hit one job three times.
        for failed in
            sandbox.rows("SELECT id FROM impex_run WHERE status = 'failed' AND report LIKE '%has died 3 times%'")
        {
            eprintln!("run {failed} was hit three times");
            sandbox.impex(&format!("resume {failed}")).fails(3, "");
        }
        eprintln!("{faults} faults");
        sandbox.impex("runs 1 --json").is(0, &format!("{} inserted, {} rejected", large / 10 * 9, large / 10));
        (0..jobs).for_each(|job| {
            drop(sandbox.impex(&format!("runs {} --json", job + 2)).is(0, "900 inserted, 100 rejected"))
        });
        let all = names.map(|name| format!(r#"SELECT k FROM "{name}""#)).join(" UNION ALL ");
        let stored = sandbox.rows(&format!("SELECT count(*) FROM (SELECT k FROM large UNION ALL {all}) AS t"));
        assert_eq!(stored, [(jobs * 900 + large / 10 * 9).to_string()]);
        assert_eq!(sandbox.rows("SELECT count(*) FROM impex_problem"), [(jobs * 100 + large / 10).to_string()]);
    });
}

#[test]
fn a_cancel_outlives_a_worker_that_does_not_answer() {
    on_servers(|sandbox| {
        pipeline(sandbox, "t", "");
        sandbox.write("in.csv", rows("", 100_000));
        let paused = sandbox.serve();
        sandbox.impex("submit t in.csv --mode INITIAL --set BatchSize=1 --set CommitSize=1").succeeds();
        sandbox.wait_for(1, "running");
        paused.signal(Signal::STOP);
        let other = serve(sandbox, 1);
        sandbox.operator(&other).send("POST /api/runs/1/cancel", "").is(202);
        drop(paused);
        sandbox.wait_for(1, "cancelled");
    });
}
