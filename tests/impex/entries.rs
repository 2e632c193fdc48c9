use serde_json::{Value, json};

use crate::queue::pipeline;
use crate::support::worker::Client;
use crate::support::{on_all, size, wait_until};

fn order(id: &str, number: &str, quantity: i64) -> Value {
    json!({"id": id, "type": "orders", "key": number, "data": {"number": number, "status": id, "lines": [{"sku": "A", "quantity": quantity}]}})
}

fn wait_for(client: &Client, id: &str, status: &str) -> Value {
    wait_until(&format!("{id} is {status}"), || client.get(&format!("/api/entries/{id}")).json["status"] == status);
    client.get(&format!("/api/entries/{id}")).json
}

#[test]
fn an_entry_in_error_holds_up_its_key_until_it_is_corrected_or_discarded() {
    on_all(|sandbox| {
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let all = json!([
            order("a1", "A", 1),
            order("a2", "A", 0),
            order("a3", "A", 3),
            order("c1", "C", 0),
            order("c2", "C", 2),
            order("b1", "B", 1),
            order("a1", "A", 9)
        ]);
        assert_eq!(
            client.send("POST /api/entries", &all.to_string()).is(202).json,
            json!({"accepted": 6, "duplicates": 1})
        );
        assert!(wait_for(&client, "b1", "processed")["finished"].is_string());
        ["a2", "c1"]
            .iter()
            .for_each(|id| assert!(wait_for(&client, id, "error")["error"].as_str().unwrap().contains("quantity '0")));
        assert_eq!(client.get("/api/entries?status=error").json["entries"].as_array().unwrap().len(), 2);
        assert_eq!(sandbox.rows("SELECT number, status FROM sales_order"), ["A|a1", "B|b1"]);

        client
            .send("PUT /api/entries/a2", &json!({"data": order("a2", "other", 2)["data"]}).to_string())
            .is(422)
            .says("differs from the order's");
        client.send("PUT /api/entries/a2", &json!({"data": order("a2", "A", 2)["data"]}).to_string()).is(200);
        client.send("POST /api/entries/a2/retry", "").is(200);
        client.send("POST /api/entries/c1/discard", "").is(200);
        ["a3", "c2"].iter().for_each(|id| drop(wait_for(&client, id, "processed")));
        assert_eq!(sandbox.rows("SELECT number, status FROM sales_order"), ["A|a3", "B|b1", "C|c2"]);
        client.send("POST /api/entries/a2/retry", "").is(409);
        assert_eq!(client.send("POST /api/entries", &order("a1", "A", 1).to_string()).is(202).json["duplicates"], 1);
        assert_eq!(sandbox.rows("SELECT count(*) FROM impex_entry"), ["0"]);
        assert_eq!(client.get("/api/history?pipeline=orders&key=A").json.as_array().unwrap().len(), 3);
    });
}

#[test]
fn a_post_is_checked_whole_and_later_entries_go_on_past_an_error() {
    on_all(|sandbox| {
        pipeline(sandbox, "t", "");
        sandbox.execute("CREATE TABLE t (id ID, k text UNIQUE, n bigint CHECK (n < 10))");
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let entry = |id: u8, mode: Value, n: i64| json!({"id": id, "type": "t", "key": "a", "mode": mode, "data": {"k": "a", "n": n}});
        let refused = client
            .send(
                "POST /api/entries",
                &json!([entry(1, "UPDATE".into(), 1), entry(2, Value::Null, 2), {"id": 3}]).to_string(),
            )
            .is(422)
            .says("names a mode");
        assert_eq!([&refused.json["refused"][0]["id"], &refused.json["refused"][1]["position"]], [2, 2]);
        client.send("POST /api/entries", "{").is(400);
        client.send("GET /api/entries/1", "").is(404);

        client
            .send(
                "POST /api/entries",
                &json!([entry(1, "UPDATE".into(), 1), entry(2, "UPDATE".into(), 20), entry(3, "UPDATE".into(), 3)])
                    .to_string(),
            )
            .is(202);
        wait_for(&client, "3", "processed");
        assert!(wait_for(&client, "2", "error")["error"].as_str().unwrap().contains("the database refused it"));
        assert_eq!(sandbox.rows("SELECT k, n FROM t"), ["a|3"]);
        // The inbox gives way to a run.
        sandbox.write("in.csv", "k,n\nb,1\n");
        sandbox.impex("run t in.csv --mode UPDATE --json").is(0, "1 inserted");
    });
}

#[test]
fn entries_are_applied_once_and_in_order_through_repeats_and_a_kill() {
    let (count, keys) = (size(4000, 100_000), size(40, 1000));
    on_all(|sandbox| {
        sandbox.write("pipelines/steps.toml", "settings.DefaultImportMode = 'UPDATE'\n[table.t]\nkey = ['k']\nfields = { k = 'k', last = { from = 'step/n', type = 'integer' } }
            [table.step]\nparent = 't'\nat = 'step'\nkey = ['n']\nmode.value = \"'INITIAL'\"\nfields.n = { type = 'integer' }");
        let (token, mut worker) = (sandbox.token("till", "--role operator"), sandbox.serve());
        let entry =
            |n: usize| json!({"id": n, "type": "steps", "key": n % keys, "data": {"k": n % keys, "step": {"n": n}}});
        for first in (0..count).step_by(100) {
            let post: Value = (first..first + 100).chain((0..10).map(|repeat| first / 2 + repeat)).map(entry).collect();
            worker.client(&token).send("POST /api/entries", &post.to_string()).is(202);
            if first == count / 2 {
                worker.signal(rustix::process::Signal::KILL);
                worker = sandbox.serve();
            }
        }
        wait_until("all are applied", || {
            sandbox.rows("SELECT count(*) FROM impex_entry WHERE status = 'initial'") == ["0"]
        });
        assert_eq!(
            sandbox.rows("SELECT status, count(*) FROM impex_entry_archive GROUP BY status"),
            [format!("processed|{count}")]
        );
        let steps = "SELECT n - lag(n) OVER (PARTITION BY t_id ORDER BY id) AS stride FROM step";
        assert_eq!(
            sandbox.rows(&format!("SELECT stride, count(*) FROM ({steps}) AS s GROUP BY stride")),
            [format!("-|{keys}"), format!("{keys}|{}", count - keys)]
        );
        assert_eq!(sandbox.rows("SELECT min(last) FROM t"), [(count - keys).to_string()]);
        let runs = sandbox.impex("runs --json").json;
        assert_eq!(
            runs.as_array().unwrap().iter().map(|run| run["records"]["read"].as_u64().unwrap()).sum::<u64>(),
            count as u64
        );
    });
}

#[test]
fn an_entry_does_not_fail_for_what_an_earlier_one_wrote_before_it_failed() {
    on_all(|sandbox| {
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let entry =
            |id: u8, data: Value| json!({"id": id, "type": "products", "key": "A", "mode": "INITIAL", "data": data});
        let linked = json!({"@sku": "A", "product-links": {"product-link": {"@sku": "none"}}});
        client
            .send("POST /api/entries", &json!([entry(1, linked), entry(2, json!({"@sku": "A"}))]).to_string())
            .is(202);
        wait_for(&client, "1", "error");
        wait_for(&client, "2", "processed");
    });
}
