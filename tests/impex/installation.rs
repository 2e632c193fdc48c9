//! What a stranger meets first, and what a later release has to open.

use std::process::Stdio;

use crate::support::{Sandbox, mysql, on_all, on_both, on_sqlite_and_postgres, sample};

#[test]
fn a_shipped_pipeline_is_copied_out_and_runs_on_its_sample() {
    let sandbox = Sandbox::sqlite();
    let said = sandbox.impex("pipelines --copy products").succeeds().stdout;
    let passes = sandbox
        .impex(&format!("{} --json", said.split_once("Try: impex ").unwrap().1))
        .is(0, "5 inserted")
        .json["passes"]
        .clone();
    let stages: Vec<_> = passes[0]["stages"].as_array().unwrap().iter().map(|stage| stage["stage"].clone()).collect();
    assert!(stages == ["parser", "validator", "bulker"] && stages.contains(&passes[0]["bottleneck"]));
    sandbox.impex("pipelines --copy products").fails(1, "is there already");
}

#[test]
fn each_command_has_an_example_a_man_page_and_completions() {
    let sandbox = Sandbox::sqlite();
    let (help, completions) = (sandbox.impex("--help").stdout, sandbox.impex("completions bash").stdout);
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    sandbox.impex("man pages").succeeds();
    for command in listed.filter_map(|line| line.split_whitespace().next()).filter(|command| *command != "help") {
        assert!(sandbox.impex(&format!("{command} --help")).stdout.contains(&format!("impex {command} ")), "{command}");
        assert!(
            sandbox.read(&format!("pages/impex-{command}.1")).contains("Example: ") && completions.contains(command),
            "{command}"
        );
        assert!(include_str!("../../docs/reference/commands.md").contains(&format!("`impex {command}")), "{command}");
    }
    assert!(
        sandbox.impex("CLICOLOR_FORCE=1 --help").stdout.contains('\x1b')
            && !sandbox.impex("CLICOLOR_FORCE=1 NO_COLOR=1 --help").stdout.contains('\x1b')
    );
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::sqlite();
    sandbox.impex(&format!("run products {} --mode UPDATE", sample("products.xml"))).succeeds();
    for line in ["pipelines", "runs --json", "completions zsh", "man", "export products --set LogLevel=WARN"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = sandbox.wait(sandbox.command(line).stdout(Stdio::from(writer)).spawn().unwrap());
        assert_eq!((ran.stderr.as_str(), ran.exit), ("", if line.starts_with("export") { 130 } else { 0 }), "{line}");
    }
}

#[test]
fn a_database_of_a_newer_impex_is_refused() {
    on_both(|sandbox| {
        sandbox.write("p.toml", "[table.t]\nkey = ['k']\nfields.k = 'k'");
        sandbox.load("UPDATE", "k\na\n").succeeds();
        sandbox.execute("INSERT INTO impex_migration VALUES ('9999')");
        for line in [
            "run p.toml in.csv --mode UPDATE",
            "run p.toml in.csv --mode UPDATE --dry-run",
            "runs",
            "undo 1",
            "export p.toml",
            "submit p.toml in.csv",
            "serve --drain",
        ] {
            sandbox.impex(line).fails(1, "a newer impex has written to this database");
        }
    });
}

/// `tests/fixtures/README.md` says what the dumps hold.
fn load_dump(sandbox: &Sandbox) {
    let dump = if sandbox.is_postgres() {
        include_str!("../fixtures/0.1-postgres.sql")
    } else {
        include_str!("../fixtures/0.1-sqlite.sql")
    };
    sandbox.execute(&dump.replace(" IDENTITY", " identity"));
}

#[test]
fn a_guard_compares_with_the_runs_of_a_release() {
    on_sqlite_and_postgres(|sandbox| {
        load_dump(sandbox);
        assert_eq!(sandbox.impex("review --json").json, serde_json::json!([]));
        sandbox.impex("review 2").fails(1, "has held nothing");
        sandbox.write("in.xml", "<enfinity><product sku='NEW'/></enfinity>");
        let line = "run products in.xml --mode UPDATE --guard min_records=50% --guard missing_fields=hold --json";
        sandbox.impex(&format!("{line} --dry-run")).fails(4, "has 1 record, and run 2 had 3");
        let held = sandbox.impex(line).is(4, "1 held").json;
        assert_eq!(held["guards"].as_array().unwrap().len(), 1);
        sandbox.impex(&format!("approve {} --json", held["run"])).is(0, "1 inserted");
    });
}

#[test]
fn a_kill_during_the_upgrade_loses_nothing() {
    on_sqlite_and_postgres(|sandbox| {
        load_dump(sandbox);
        let before = (sandbox.data(), sandbox.impex("runs --json").json);
        for point in 0.. {
            let exit = sandbox.impex(&format!("IMPEX_KILL_AT={point} token add new --role viewer")).exit;
            assert_eq!((sandbox.data(), sandbox.impex("runs --json").json), before, "killed at {point}");
            if exit != -1 {
                return assert!(point > 3, "it has passed only {point} fail points");
            }
        }
    });
}

#[test]
fn the_dump_of_format_0_1_opens_whole() {
    on_sqlite_and_postgres(|sandbox| {
        load_dump(sandbox);
        sandbox.impex("runs 2 --json").is(0, "1 updated, 1 deleted, 1 rejected");
        assert!(sandbox.impex("history products POT-BLUE").stdout.contains("'Stoneware teapot, blue' → 'Teapot'"));
        let changes = sandbox.impex("changes products").succeeds().stdout;
        assert!(
            changes.contains(
                r#""change":"updated","table":"product","key":{"domain":"default","sku":"POT-BLUE"},"run":2"#
            ),
            "{changes}"
        );
        sandbox.impex("serve --drain").succeeds();
        assert_eq!(sandbox.rows("SELECT count(*) FROM category"), ["4"]);
        sandbox.impex("runs 7 --json").is(0, "3 inserted, 1 deleted").relations("1 added");
        let worker = sandbox.serve();
        let operator = sandbox.operator(&worker);
        (1..=8).for_each(|run| drop(operator.get(&format!("/api/runs/{run}")).is(200)));
        let client = worker.client(include_str!("../fixtures/0.1-token.txt").trim());
        client.send("POST /api/entries/waiting/retry", r#"{"data": {"number": "2"}}"#).is(200);
        client.get("/api/runs/2/problems").says("invalid_value");
        client.get("/api/runs/2/files/rejects").says("soon");
        client
            .send("POST /api/entries", r#"{"id": "done", "type": "orders", "key": "1", "data": {"number": "1"}}"#)
            .is(202)
            .says("\"duplicates\":1");
        sandbox.impex("undo 2 --json").is(0, "1 inserted, 1 updated");
        sandbox.impex(&format!("run products {} --mode REPLACE --json", sample("products.xml"))).is(0, "5 unchanged");
    });
}

#[test]
fn the_dump_of_format_0_2_opens_whole() {
    on_all(|sandbox| {
        // MySQL lacks the dump's collation.
        if sandbox.is_mysql() && mysql::SHARED.iter().any(|server| !server.is_mariadb) {
            return;
        }
        let dump = sandbox.choose(
            include_str!("../fixtures/0.2-sqlite.sql"),
            include_str!("../fixtures/0.2-postgres.sql"),
            include_str!("../fixtures/0.2-mariadb.sql"),
        );
        sandbox.application().batch_execute(dump).unwrap();
        sandbox.write("impex/config/item.toml", include_str!("../fixtures/0.2-item.toml"));
        sandbox.write("impex/impex.toml", "service.settle_seconds = 0");
        sandbox.write("impex/config/feeds/acme.toml", "[[step]]\nimport = 'item'\nfrom = 'in/*.csv'");
        sandbox.write("impex/in/monday.csv", "sku,price\nA,4.90\nB,12.50\nC,7.00\n");
        assert!(sandbox.impex("feed run acme").succeeds().stdout.contains("nothing is new"));
        sandbox.impex("serve --drain").succeeds();
        sandbox.impex("runs 8 --json").is(0, "9 inserted");
        sandbox.impex("approve 3 --json").is(0, "2 updated");
        sandbox.impex("undo 9 --json").is(0, "2 updated");
        sandbox.impex("approve 2 --json").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT sku, price FROM item WHERE unit = 'default'"), ["A|0.49", "B|12.6", "C|7"]);
        let again = sandbox.impex(&format!("run bmecat {} --mode UPDATE --json", sample("bmecat.xml"))).succeeds().json;
        assert_eq!(again["records"]["read"], again["records"]["unchanged"]);
        let worker = sandbox.serve();
        let token = sandbox.token("vera", "--role operator");
        let client = worker.client(&token);
        client.get("/api/runs/6/changes").says("1.25");
        client.send("POST /api/entries/waiting/retry", r#"{"data": {"number": "2"}}"#).is(200);
        crate::console::sign_in(&worker, &token).0.get("/runs/5/options").says("olga has kept options");
    });
}
