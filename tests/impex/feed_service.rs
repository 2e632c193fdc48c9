//! Feeds under `impex serve`.

use jiff::{Timestamp, ToSpan};
use serde_json::Value;

use crate::feeds::{CHAIN, deliver, feed, prepare, skus};
use crate::support::{Background, Sandbox, on_both, wait_until};

fn view(sandbox: &Sandbox) -> Value {
    sandbox.impex("feed list --json").succeeds().json[0].clone()
}

/// As if no worker had run since then.
fn turn_back(sandbox: &Sandbox, hours: i64) {
    let mut state: Value = serde_json::from_str(&sandbox.rows("SELECT state FROM impex_feed")[0]).unwrap();
    state["scheduled_until"] = (Timestamp::now() - hours.hours()).as_second().into();
    sandbox.execute(&format!("UPDATE impex_feed SET state = '{state}'"));
}

/// Each day, at a time that is far from now.
fn daily() -> String {
    format!("schedule = '0 {} * * *'\n", (Timestamp::now() + 12.hours()).strftime("%-H"))
}

#[test]
fn the_times_that_all_workers_have_missed_run_once() {
    on_both(|sandbox| {
        prepare(sandbox);
        deliver(sandbox, "a", "A,1");
        sandbox.impex("run item impex/in/a.csv").succeeds();
        feed(sandbox, &(daily() + "step = [{ export = 'item', to = 'export/a.csv' }]"));
        sandbox.impex("serve --drain").succeeds();
        assert!(view(sandbox)["last"].is_null());

        turn_back(sandbox, 72);
        let workers = [(); 3].map(|()| sandbox.command("serve --drain").spawn().unwrap());
        for worker in workers {
            sandbox.wait(worker).succeeds();
        }
        assert_eq!(sandbox.rows("SELECT id FROM impex_run"), ["1", "2"]);
        let view = view(sandbox);
        let next: Timestamp = view["next"].as_str().unwrap().parse().unwrap();
        assert!(view["last"]["status"] == "success" && next > Timestamp::now() + 10.hours());
        assert_eq!(sandbox.impex("runs 2 --json").json["user"], "schedule");
    });
}

#[test]
fn a_feed_never_overlaps_itself_and_outlives_its_worker() {
    on_both(|sandbox| {
        prepare(sandbox);
        deliver(sandbox, "a", "A,1");
        feed(sandbox, &(daily() + "step = [{ import = 'item', from = 'in/a.csv', mode = 'INITIAL' }]"));
        sandbox.impex("serve --drain").succeeds();
        let mut lock = sandbox.command("lock Database/item -- /bin/cat");
        let lock = Background(lock.stdin(std::process::Stdio::piped()).spawn().unwrap());
        wait_until("the table is locked", || sandbox.impex("locks").stdout.contains("item"));
        turn_back(sandbox, 24);
        let worker = sandbox.serve();
        sandbox.wait_for(1, "running");
        assert_eq!(view(sandbox)["running"], true);
        sandbox.impex("feed run f").fails(1, "Feed/f is locked by feed f");

        drop((worker, lock));
        let _next = sandbox.serve();
        wait_until("the feed has ended", || view(sandbox)["last"]["status"] == "success");
        assert_eq!(sandbox.rows("SELECT id, status FROM impex_run"), ["1|success"]);
    });
}

#[test]
fn an_operator_starts_a_feed_and_an_approval_lets_it_go_on() {
    on_both(|sandbox| {
        prepare(sandbox);
        feed(sandbox, &format!("unit = 'acme'\n{CHAIN}"));
        deliver(sandbox, "item-1", "A,1 B,1");
        deliver(sandbox, "item-2", "A,2 B,2");
        deliver(sandbox, "other-1", "X,1");
        let worker = sandbox.serve();
        let operator = worker.client(&sandbox.token("olga", "--role operator --unit acme"));
        operator.send("POST /api/feeds/f/run?from=/etc/passwd", "").is(400);
        operator.send("POST /api/feeds/f/run", "").is(202);
        let status = || operator.get("/api/feeds").json[0]["last"]["status"].clone();
        wait_until("the feed is held", || status() == "held");
        assert_eq!(operator.get("/api/runs/2").json["user"], "olga");

        operator.run("POST /api/runs/2/approve", "");
        wait_until("the feed has gone on", || status() == "success");
        assert_eq!(
            (skus(sandbox).concat(), sandbox.read("impex/export/items.csv").lines().count()),
            ("A|2B|2".into(), 3)
        );
    });
}

#[test]
fn a_stop_after_a_partial_run_holds_for_the_schedule_until_there_is_a_new_file() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    feed(sandbox, &(daily() + CHAIN));
    deliver(sandbox, "item-1", "A,x");
    sandbox.impex("feed run f").fails(3, "");
    let next_night = || {
        turn_back(sandbox, 24);
        sandbox.impex("serve --drain").succeeds();
        view(sandbox)["last"]["steps"][2]["status"].clone()
    };
    assert_eq!(next_night(), "skipped");
    deliver(sandbox, "item-1", "A,1");
    assert_eq!(next_night(), "success");
}

#[test]
fn an_approval_behind_another_held_step_starts_the_feed_only_once() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let step = |name: &str| format!("[[step]]\nimport = '{name}'\nfrom = 'in/{name}*'\nguard.min_records = 2\n");
    feed(sandbox, &(step("item") + &step("other")));
    for name in ["other", "item"] {
        deliver(sandbox, name, "A,1");
        sandbox.impex("feed run f").fails(4, "");
    }
    sandbox.impex("approve 1").succeeds();
    assert_eq!(sandbox.impex("serve --drain").succeeds().stderr.matches("feed f: held").count(), 1);
}

#[test]
fn a_feed_that_cannot_be_read_is_listed_as_a_failed_run() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    feed(sandbox, "late_aftr = '1d'\nstep = [{ import = 'item', from = 'in/*.csv' }]");
    sandbox.impex("serve --drain").succeeds();
    sandbox.impex("serve --drain").succeeds();
    let runs = sandbox.impex("runs --json").json;
    assert!(runs[0]["error"].as_str().unwrap().contains("feed f does not run") && runs[1].is_null());
    sandbox.impex("undo 1").fails(1, "nothing to undo");
}
