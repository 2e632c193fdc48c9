use rustix::process::{Pid, Signal, kill_process};

use crate::outages::held_run;
use crate::support::{Sandbox, on_both, wait_until};

#[test]
fn a_signal_or_a_command_stops_a_run_at_a_commit_with_true_counts() {
    on_both(|sandbox| {
        sandbox.write("p.toml", "[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'integer' } }");
        let rows: String = (0..20_000).map(|k| format!("{k},{}\n", if k % 10 == 0 { "x" } else { "1" })).collect();
        sandbox.write("in.csv", format!("k,n\n{rows}"));
        let mut line = "run p.toml in.csv --mode INITIAL --json --set BatchSize=2 --set CommitSize=1";
        let read = || sandbox.impex("runs 1 --json").json["records"]["read"].as_i64().unwrap_or(0);
        for signal in [Some(Signal::INT), Some(Signal::TERM), None] {
            let (before, child) = (read(), sandbox.command(line).spawn().unwrap());
            wait_until("the run has committed more", || read() > before + 20);
            match signal {
                Some(signal) => kill_process(Pid::from_child(&child), signal).unwrap(),
                None => assert!(sandbox.impex("cancel 1").stdout.contains("Run 1 is cancelled")),
            }
            let ran = sandbox.wait(child);
            let (stored, rejected) =
                (sandbox.rows("SELECT count(*) FROM t").remove(0), ran.file("rejects").lines().count() - 1);
            assert_eq!(ran.is(130, &format!("{stored} inserted, {rejected} rejected")).json["status"], "cancelled");
            line = "resume 1 --json";
        }
        sandbox.impex("cancel 1").fails(1, "is not running");
        sandbox.impex("resume 1 --json --set BatchSize=2000").is(3, "18000 inserted, 2000 rejected");
    });
}

#[test]
fn a_run_that_waits_for_anothers_rows_can_be_cancelled() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    let (child, _holder) = held_run(&sandbox, "");
    assert_eq!(sandbox.impex("cancel 1").exit, 0);
    sandbox.wait(child).is(130, "2 inserted");
}
