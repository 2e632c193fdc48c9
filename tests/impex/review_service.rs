//! Review through workers and HTTP, and who is told of it.

use serde_json::{Value, json};

use crate::guards::{items, start};
use crate::held_records::ITEM;
use crate::support::{Background, Sandbox, free_port, on_both, wait_until};

#[test]
fn a_viewer_looks_and_an_operator_decides_each_within_their_unit() {
    on_both(|sandbox| {
        sandbox.execute("CREATE TABLE brand (id ID, name text UNIQUE)");
        sandbox.write("impex/config/p.toml", format!("guards.max_changes = 2\n{ITEM}"));
        let worker = sandbox.serve();
        let client = |name: &str, options: &str| worker.client(&sandbox.token(name, options));
        let [olga, vera, otto] =
            [("olga", "operator --unit a"), ("vera", "viewer --unit a"), ("otto", "operator --unit b")]
                .map(|(name, options)| client(name, &format!("--role {options}")));
        let post = |options: &str, prices: [u32; 3]| {
            let [a, b, c] = prices;
            olga.run(
                &format!("POST /api/runs?pipeline=p&name=in.csv&mode=UPDATE{options}"),
                &format!("sku,price\nA,{a}\nB,{b}\nC,{c}\n"),
            )
        };
        post("", [10, 10, 10]);
        assert_eq!(post("&guard.max_changes=0", [11, 10, 10])["status"], "held");
        let held = post("&guard.max_changes=9", [11, 12, 13]);
        assert_eq!((&held["status"], &held["actions"]), (&json!("held"), &json!(["approve", "discard"])));
        olga.send("POST /api/runs?pipeline=p&name=in.csv&guard.max_changes=120%25", "sku\nA\n").is(400);

        assert_eq!(vera.get("/api/reviews").json.as_array().unwrap().len(), 2);
        assert_eq!(vera.get("/api/runs/3/review").json["fields"][0]["changed"], 3);
        vera.get("/api/runs/3/review/changes").says("price,10,13");
        assert_eq!(vera.get("/api/runs/3/review/changes?format=jsonl").text.lines().count(), 3);
        vera.get("/metrics").says("impex_review_waiting{pipeline=\"p\",kind=\"run\"} 2");
        assert!(!otto.get("/metrics").text.contains("kind=\"run\""));
        assert_eq!(otto.get("/api/reviews").json, json!([]));
        otto.send("GET /api/runs/3/review", "").is(404);
        for action in ["approve", "discard"] {
            vera.send(&format!("POST /api/runs/3/{action}"), "").is(403);
            otto.send(&format!("POST /api/runs/3/{action}"), "").is(404);
        }
        assert_eq!(olga.send("POST /api/runs/2/discard", "").is(200).json["decisions"][0]["by"], "olga");
        let approval = olga.run("POST /api/runs/3/approve", "");
        assert_eq!(
            [&approval["approves"], &approval["user"], &approval["records"]["updated"]],
            [&json!(3), &json!("olga"), &json!(3)]
        );
        olga.send("POST /api/runs/3/approve", "").is(409).says("approved by olga in run 4");

        assert_eq!(post("", [1, 2, 13])["records"]["held"], 2);
        olga.send("POST /api/runs/5/approve?key=", "").is(400);
        assert_eq!(olga.run("POST /api/runs/5/approve?key=B", "")["records"]["updated"], 1);
        vera.get("/metrics").says("kind=\"record\"} 1");
        assert_eq!(sandbox.rows("SELECT price FROM item"), ["11", "13", "2"]);

        let entry = json!({"id": "1", "type": "p", "key": "C", "mode": "UPDATE", "data": {"sku": "C", "price": 1}});
        olga.send("POST /api/entries", &entry.to_string()).is(202);
        wait_until("the entry is in error", || olga.get("/api/entries/1").text.contains("has halved"));
    });
}

#[test]
fn two_presses_submit_one_approval() {
    let sandbox = Sandbox::sqlite();
    start(&sandbox, "max_changes = 3");
    sandbox.load("UPDATE", &items(20, 10)).fails(4, "");
    let worker = sandbox.serve();
    let olga = sandbox.operator(&worker);
    let lock = Background(sandbox.command("lock Import -- sleep 600").spawn().unwrap());
    wait_until("the lock is held", || sandbox.impex("locks").stdout.contains("Import"));
    let presses = [(); 2].map(|()| olga.send("POST /api/runs/2/approve", "").is(202).json["run"].clone());
    assert_eq!(presses, [3, 3]);
    olga.send("POST /api/runs/3/cancel", "").is(202);
    drop(lock);
    assert_eq!(olga.run("POST /api/runs/2/approve", "")["records"]["updated"], 10);
}

#[test]
fn what_is_held_is_told_of_once() {
    let sandbox = Sandbox::sqlite();
    sandbox.execute("CREATE TABLE brand (id ID, name text UNIQUE)");
    sandbox.write("p.toml", format!("guards.max_changes = 1\n{ITEM}"));
    sandbox.load("UPDATE", "sku,price\nA,10\nB,10\n").succeeds();
    // Nothing listens there, so the notifications stay in the outbox.
    let port = free_port();
    let mail = format!("[mail]\nurl = 'smtp://127.0.0.1:{port}'\nfrom = 'a@example.com'\nto = ['b@example.com']");
    sandbox.write("impex/impex.toml", format!("webhook.url = 'http://127.0.0.1:{port}'\n{mail}"));
    for file in ["A,1\n", "A,1\n", "A,11\nB,11\n"] {
        sandbox.load("UPDATE --dry-run", &format!("sku,price\n{file}"));
        sandbox.load("UPDATE", &format!("sku,price\n{file}"));
    }
    let messages = |channel: &str, member: &str| {
        let rows = sandbox.rows(&format!("SELECT message FROM impex_outbox WHERE channel = '{channel}'"));
        Vec::from_iter(rows.iter().map(|json| serde_json::from_str::<Value>(json).unwrap()[member].clone()))
    };
    let subjects =
        ["impex: run 2 of p has records that wait for review", "impex: run 4 of p is held, and waits for review"];
    assert_eq!(messages("mail", "subject"), subjects);
    assert!(
        messages("mail", "text")[1].as_str().unwrap().contains("would update 2 of 2 records (100%); the limit is 1")
    );
    assert_eq!(messages("webhook", "status"), ["partial", "held"]);
    assert!(sandbox.impex("runs").stdout.lines().nth(1).unwrap().contains(" held "));
}
