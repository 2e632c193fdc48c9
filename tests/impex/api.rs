use std::io::{Read, Write};

use serde_json::json;

use crate::queue::{pipeline, rows};
use crate::support::{Sandbox, on_both};

#[test]
fn a_file_is_previewed_confirmed_downloaded_exported_and_undone() {
    on_both(|sandbox| {
        pipeline(sandbox, "t", "");
        let worker = sandbox.serve();
        assert!(sandbox.serve().terminate() == Some(0) && worker.log().contains("impex token add"));
        let client = sandbox.operator(&worker);
        let preview = client.run("POST /api/runs?pipeline=t&mode=UPDATE&name=a.csv&dry_run=true", &rows("", 30));
        assert_eq!((&preview["actions"], sandbox.data().len()), (&json!(["confirm"]), 0));
        assert_eq!(client.get("/api/runs/1/files/changes").text.lines().count(), 27);

        let run = client.run("POST /api/runs/1/confirm", "");
        assert_eq!(
            json!([run["run"], run["status"], run["user"], run["records"]["inserted"]]),
            json!([2, "partial", "olga", 27])
        );
        assert_eq!(client.run("POST /api/runs/1/confirm", "")["run"], 2);
        assert!(!run.to_string().contains("impex/log"), "{run}");
        assert!(
            client
                .get(run["files"]["rejects"][0].as_str().unwrap())
                .says("29,x")
                .header("content-disposition")
                .contains("a.rejects.csv")
        );
        let first = client.get("/api/runs/2/problems?limit=2").json;
        let rest = client.get(&format!("/api/runs/2/problems?after={}", first["next"].as_str().unwrap())).json;
        assert_eq!(
            json!([first["problems"][1]["line"], rest["problems"][0]["line"], rest["next"]]),
            json!([21, 31, null])
        );

        let export = client.run("POST /api/exports?pipeline=t&format=jsonl&where=k=7", "");
        assert_eq!(client.get(export["files"]["export"].as_str().unwrap()).text, "{\"k\":\"7\",\"n\":1}\n");
        assert_eq!(client.run("POST /api/runs/2/undo", "")["records"]["deleted"], 27);
        client.send("POST /api/runs/2/undo", "").is(409).says("has been undone");

        let form = "--b\r\nContent-Disposition: form-data; name=\"max_errors\"\r\n\r\n0\r\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"../b.csv\"\r\n\r\nk,n\na,x\nb,1\r\n--b--\r\n";
        let failed = client
            .with("content-type", "multipart/form-data; boundary=b")
            .run("POST /api/runs?pipeline=t&mode=UPDATE", form);
        assert_eq!(json!([failed["status"], failed["inputs"]]), json!(["failed", ["b.csv"]]));
        client.send("POST /api/runs/5/resume?max_errors=lots", "").is(400);
        assert_eq!(client.run("POST /api/runs/5/resume?max_errors=none", "")["records"]["inserted"], 1);
        client.send("POST /api/runs/5/cancel", "").is(409);

        let page = client.get("/api/runs?limit=2&status=partial").json;
        assert_eq!(
            json!([page["runs"][0]["run"], page["next"], client.get("/api/runs?before=2").json["runs"][0]["run"]]),
            json!([5, 2, 1])
        );
        assert_eq!(client.get("/api/runs?to=2001-01-01").json["runs"], json!([]));
        client.get("/metrics").says("impex_runs{pipeline=\"t\",status=\"partial\"} 3\n").says("impex_workers 1\n");
    });
}

#[test]
fn every_route_refuses_no_token_the_wrong_role_and_the_wrong_unit() {
    let sandbox = Sandbox::sqlite();
    pipeline(&sandbox, "t", "settings.DefaultImportMode = 'UPDATE'");
    sandbox.write("impex/config/feeds/t.toml", "unit = 'secret'\nstep = [{ import = 't', from = 'hidden.csv' }]");
    let worker = sandbox.serve();
    let [owner, viewer, stranger] =
        [("ann", "operator --unit secret"), ("vic", "viewer"), ("bob", "operator --unit other")]
            .map(|(name, role)| worker.client(&sandbox.token(name, &format!("--role {role}"))));
    let revoked = worker.client(&sandbox.token("gone", "--role operator"));
    sandbox.impex("token revoke gone").succeeds();
    owner.run("POST /api/runs?pipeline=t&guard.min_records=2", "k,n\nhidden,1\n");
    let entry = json!({"id": "e", "type": "t", "key": "hidden", "unit": "secret", "data": {"k": "hidden", "n": "x"}})
        .to_string();
    owner.send("POST /api/entries", &entry).is(202);
    assert!(!sandbox.rows("SELECT * FROM impex_token").concat().contains(&owner.headers[0].1["Bearer impex_".len()..]));

    let (description, mut tried) = (viewer.get("/api/openapi.json").json, 0);
    for (path, methods) in description["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/healthz") {
        for (method, operation) in methods.as_object().unwrap() {
            let has = |name: &str| {
                operation["parameters"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|option| option["name"] == name && option["in"] == "query")
            };
            let query: Vec<_> =
                ["pipeline=t", "key=hidden"].into_iter().filter(|pair| has(pair.split('=').next().unwrap())).collect();
            let line = format!(
                "{} {}?{}",
                method.to_uppercase(),
                path.replace("{run}", "1").replace("{file}", "input").replace("{id}", "e").replace("{name}", "t"),
                query.join("&")
            );
            let (in_unit, body) = (
                if has("unit") { format!("{line}&unit=secret") } else { line.clone() },
                if path == "/api/entries" { entry.as_str() } else { "" },
            );
            for client in [&crate::support::worker::Client { headers: Vec::new(), ..owner.clone() }, &revoked] {
                assert_eq!(client.send(&in_unit, body).status, 401, "{line}");
            }
            assert_eq!(viewer.send(&in_unit, body).status, if method == "get" { 200 } else { 403 }, "{line}");
            assert_eq!(
                stranger.send(&in_unit, body).status,
                if has("unit") {
                    403
                } else if path.contains("{run}") || path.starts_with("/api/feeds/") {
                    404
                } else {
                    200
                },
                "{line}"
            );
            let seen = if method == "get" { stranger.send(&line, "").text } else { String::new() };
            assert!(
                !seen.contains("secret") && !seen.contains("hidden") && !seen.contains("pipeline=\"t\""),
                "{line}: {seen}"
            );
            tried += 1;
        }
    }
    assert_eq!(tried, 33);
    stranger.send("POST /api/entries", &entry).is(403);
    worker.client("").get("/healthz");
}

#[test]
fn a_caller_can_name_nothing_of_the_server() {
    let sandbox = Sandbox::sqlite();
    pipeline(&sandbox, "t", "");
    let worker = sandbox.serve();
    let client = sandbox.operator(&worker);
    for query in [
        "pipeline=pipelines/t.toml",
        "pipeline=../pipelines/t",
        "pipeline=t&db=other.db",
        "pipeline=t&set=Bulker.NumberThreads=9",
        "pipeline=t&properties=a",
        "pipeline=t&file=a.csv",
        "pipeline=t&param.unit=b",
        "pipeline=t&source.rows=a",
    ] {
        client.send(&format!("POST /api/runs?{query}"), "k\na\n").is(400);
    }
    client.send("POST /api/exports?pipeline=t&template=pipelines/t.toml", "").is(400);
    client.send("POST /api/exports?pipeline=t&output=o.csv", "").is(400);
    client
        .send("POST /api/entries", r#"{"id": 1, "type": "pipelines/t.toml", "key": 1, "mode": "UPDATE", "data": {}}"#)
        .is(422);
    client.send("GET /api/pipelines/pipelines%2Ft.toml", "").is(404);
    assert_eq!(client.get("/api/runs").json["runs"], json!([]));
}

#[test]
fn what_is_past_a_limit_is_answered_with_413_or_429() {
    let sandbox = Sandbox::sqlite();
    pipeline(&sandbox, "t", "");
    sandbox.write("impex/impex.toml", "[service]\nmax_upload_mb = 1\nmax_body_mb = 1\nmax_jobs = 1\nmax_entries = 1");
    let worker = sandbox.serve();
    let client = sandbox.operator(&worker);
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n100001\r\n{}", "x".repeat(0x10_0001));
    for (path, rest) in [
        ("runs?pipeline=t", "Content-Length: 1048577\r\n\r\n"),
        ("entries", "Content-Length: 1048577\r\n\r\n"),
        ("runs?pipeline=t", &chunk),
        ("entries", &chunk),
    ] {
        let (mut stream, mut status) = (std::net::TcpStream::connect(&worker.url["http://".len()..]).unwrap(), [0; 12]);
        write!(stream, "POST /api/{path} HTTP/1.1\r\nHost: a\r\nAuthorization: {}\r\n{rest}", client.headers[0].1)
            .unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
    let entry = |id: u8| json!({"id": id, "type": "t", "key": 1, "mode": "UPDATE", "data": {"k": 1}});
    assert_eq!(
        client.send("POST /api/entries", &json!([entry(1), entry(2)]).to_string()).is(429).header("retry-after"),
        "10"
    );
    let _lock = crate::support::Background(
        sandbox.command("lock Import -- /bin/cat").stdin(std::process::Stdio::piped()).spawn().unwrap(),
    );
    crate::support::wait_until("the lock is held", || client.get("/api/locks").json != json!([]));
    client.send("POST /api/runs?pipeline=t", "k\na\n").is(202);
    client.send("POST /api/runs?pipeline=t", "k\na\n").is(429);
}

#[test]
fn writes_that_wait_for_the_database_hold_up_no_other_request() {
    use diesel::Connection;
    use diesel::connection::SimpleConnection;
    let sandbox = Sandbox::sqlite();
    let worker = sandbox.serve();
    let (client, mut writer) = (sandbox.operator(&worker), diesel::SqliteConnection::establish(&sandbox.db).unwrap());
    writer.batch_execute("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE").unwrap();
    let entry = r#"{"id": 1, "type": "orders", "key": 1, "data": {"number": 1}}"#;
    std::thread::scope(|scope| {
        let posts: Vec<_> = (0..12).map(|_| scope.spawn(|| client.send("POST /api/entries", entry).is(202))).collect();
        (0..50).for_each(|_| drop(client.get("/healthz")));
        assert!(posts.iter().all(|post| !post.is_finished()));
        writer.batch_execute("COMMIT").unwrap();
    });
}

#[test]
fn no_option_is_passed_over_or_taken_for_another() {
    let sandbox = &Sandbox::sqlite();
    crate::feeds::prepare(sandbox);
    let worker = sandbox.serve();
    let client = sandbox.operator(&worker);
    let post = "POST /api/runs?pipeline=item&name=in.csv";
    client.run(post, "sku,n\nA,1\n");
    let form = client.with("content-type", "application/x-www-form-urlencoded");
    assert_eq!(form.run("POST /api/runs/1/undo", "dry_run=true")["dry_run"], true);
    client.send("POST /api/runs/1/undo", r#"{"dry_run": true}"#).is(400).says("only options");
    client.send(&format!("{post}&prune="), "sku\nB\n").is(400).says("`prune` is no flag");
    client.send(&format!("{post}&param.brand=M%FCller"), "sku\nB\n").is(400).says("not UTF-8");

    assert_eq!(client.run(&format!("{post}&dry_run&prune"), "sku,n\nA,5\n")["run"], 3);
    client.run("POST /api/runs/3/confirm", "");
    client.send("POST /api/runs/3/confirm?overwrite_newer=true", "").is(409).says("confirmed as run 4");

    let part = |name: &str, sku: &str| {
        format!("--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\nsku\n{sku}\n\r\n")
    };
    let multipart = client.with("content-type", "multipart/form-data; boundary=b");
    let report =
        multipart.run("POST /api/runs?pipeline=item", &format!("{}{}--b--\r\n", part("a.csv", "B"), part("", "C")));
    assert_eq!(report["records"]["inserted"], 2);

    client
        .send(
            "POST /api/entries?unit=north",
            r#"{"id": "1", "type": "item", "key": "Z", "unit": "", "data": {"sku": "Z"}}"#,
        )
        .is(202);
    assert_eq!(client.get("/api/entries/1?unit=north").json["unit"], "north");
}
