//! PostgreSQL's connections: lost, stale and encrypted.

use std::process::Child;

use diesel::PgConnection;
use diesel::connection::SimpleConnection;

use crate::support::postgres::Server;
use crate::support::{Sandbox, installed, on_path, wait_until};

const ITEM: &str = r#"
[table.item]
key = ["sku"]
[table.item.fields]
sku = "sku"
brand_id = { lookup = "brand", match = { code = "brand" } }
twin_id = { ref = "item", match = { sku = "sku" } }
"#;

/// Starts a run that commits two records and then waits, inside a transaction, until the connection is dropped.
pub fn held_run(sandbox: &Sandbox, options: &str) -> (Child, PgConnection) {
    sandbox.write("p.toml", ITEM);
    sandbox.write("in.csv", "sku,brand\nA,b\nB,b\nheld,b\nC,b\n");
    sandbox.execute(
        "CREATE TABLE brand (id ID, code text); INSERT INTO brand (code) VALUES ('b');
         CREATE TABLE item (id ID, sku text UNIQUE, brand_id bigint, twin_id bigint);
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 
             'BEGIN PERFORM pg_advisory_xact_lock(7); PERFORM pg_advisory_xact_lock(8); RETURN NEW; END';
         CREATE TRIGGER hold BEFORE INSERT ON item FOR EACH ROW WHEN (NEW.sku = 'held') EXECUTE FUNCTION hold()",
    );
    let mut holder = sandbox.connect();
    holder.batch_execute("SELECT pg_advisory_lock(7)").unwrap();
    let line = format!("run p.toml in.csv --mode UPDATE --json --set BatchSize=2 --set CommitSize=1 {options}");
    let child = sandbox.command(&line).spawn().unwrap();
    wait_until("the run waits", || {
        !sandbox
            .rows("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'")
            .is_empty()
    });
    (child, holder)
}

#[test]
fn a_database_that_goes_away_ends_the_run_and_rejects_nothing() {
    let Some(server) = Server::start() else { return };
    let sandbox = Sandbox::on(&server);
    let (child, _holder) = held_run(&sandbox, "--set RetrySeconds=1");
    server.control("stop");
    sandbox.wait(child).is(1, "2 inserted").says("error: cannot open the database");
    sandbox.impex("run p.toml in.csv --mode UPDATE").fails(1, "cannot open the database postgres://127.0.0.1");
    server.control("start");
    sandbox.impex("resume 1 --json").is(0, "4 inserted").relations("4 added");
}

#[test]
fn a_run_waits_out_a_restart_of_postgresql() {
    let Some(server) = Server::start() else { return };
    let sandbox = Sandbox::on(&server);
    let (child, _holder) = held_run(&sandbox, "");
    server.control("restart");
    sandbox.wait(child).is(0, "4 inserted").relations("4 added").says("trying again");
    assert_eq!(sandbox.rows("SELECT sku FROM item WHERE twin_id = id"), ["A", "B", "C", "held"]);
}

#[test]
fn a_deadlock_is_retried() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    let (child, mut holder) = held_run(&sandbox, "--set LogLevel=DEBUG");
    // The run gets 7 and then waits for 8, while this session has 8 and waits for 7.
    let cross = "SELECT pg_advisory_lock(8); SELECT pg_advisory_unlock(7); SELECT pg_advisory_lock(7)";
    holder.batch_execute(&format!("SET deadlock_timeout = '1min'; {cross}")).unwrap();
    drop(holder);
    sandbox.wait(child).is(0, "4 inserted").says("deadlock detected");
}

#[test]
fn a_connection_that_went_stale_while_idle_is_replaced() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    let (child, holder) = held_run(&sandbox, "");
    let idle =
        "FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle' AND query LIKE '%\"brand\"%'";
    assert_eq!(sandbox.rows(&format!("SELECT pg_terminate_backend(pid, 10000) {idle}")), ["1"]);
    drop(holder);
    sandbox.wait(child).is(0, "4 inserted").relations("4 added");
}

#[test]
fn tls_is_used_and_the_certificate_checked_on_request() {
    let (Some(server), Some(openssl)) = (Server::start(), installed("OpenSSL", on_path("openssl"))) else { return };
    let mut sandbox = Sandbox::on(&server);
    for name in ["data/server", "other"] {
        let line = format!("req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout {name}.key -out {name}.crt");
        server.run(&openssl, &line.split(' ').collect::<Vec<_>>());
    }
    sandbox.execute("ALTER SYSTEM SET ssl = on");
    std::fs::write(server.folder.join("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
    server.control("restart");
    sandbox.write("p.toml", "[table.t]\nkey = ['k']\nfields = { k = 'k' }");
    let url = sandbox.db.replace("postgres@", "postgres:s3cret@");
    sandbox.db = format!("{url}?sslmode=verify-full&sslrootcert={}/data/server.crt", server.folder.display());
    let ran = sandbox.load("UPDATE --set LogLevel=TRACE", "k\n1\n").is(0, "1 inserted");
    assert!(!format!("{}{}{}", ran.stdout, ran.stderr, ran.file("log")).contains("s3cret"));
    sandbox.db = sandbox.db.replace("data/server", "other");
    sandbox.load("UPDATE", "k\n1\n").is(1, "").says("certificate verify failed");
}
