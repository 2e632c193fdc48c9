//! What is particular to MariaDB and MySQL. Their test server has a lax mode and packets of 1 MB.

use std::process::Command;

use crate::support::mysql::{SHARED, Server};
use crate::support::{Sandbox, installed, on_path, wait_until};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name' }\n";

fn with_items() -> Option<Sandbox> {
    Sandbox::mysql().inspect(|sandbox| sandbox.write("p.toml", ITEM))
}

#[test]
fn impexs_own_tables_compare_keys_exactly_whatever_the_databases_collation() {
    let Some(sandbox) = with_items() else { return };
    sandbox.execute("ALTER DATABASE COLLATE latin1_swedish_ci");
    sandbox.load("UPDATE", "sku,name\nb,4\n").is(0, "1 inserted");
    // A file's texts are trimmed.
    sandbox.execute("UPDATE item SET sku = 'a '");
    let long = "x".repeat(700);
    let file = format!("sku,name\na,1\nA,2\nä,3\n😀,5\n😁,6\n{long}1,7\n{long}2{long},8\n");
    for expected in ["7 inserted", "7 unchanged"] {
        sandbox.load("UPDATE", &file).is(0, expected);
    }
    sandbox.load("DELETE", "sku\nA\n😁\n").is(0, "2 deleted");
    assert_eq!(sandbox.rows("SELECT name FROM item"), ["1", "3", "4", "5", "7", "8"]);
}

#[test]
fn a_users_collation_decides_and_only_keys_that_it_may_equate_keep_the_files_order() {
    let Some(sandbox) = with_items() else { return };
    sandbox.execute("CREATE TABLE item (id ID, sku text COLLATE utf8mb4_general_ci UNIQUE, name text)");
    let options = "UPDATE --set SortThreshold=0";
    assert!(sandbox.load(options, "sku,name\nZ-1,1\nB-1,1\nZ-1,2\n").is(0, "2 inserted, 1 updated").was_sorted());
    for (first, second) in [("c", "C"), ("a", "ä")] {
        let file = format!("sku,name\n{first},1\n{second},2\n");
        sandbox.load(&format!("{options} --dry-run"), &file).is(0, "1 inserted, 1 updated");
        assert!(!sandbox.load(options, &file).is(0, "1 inserted, 1 updated").was_sorted());
    }
    assert_eq!(sandbox.rows("SELECT sku, name FROM item"), ["B-1|1", "Z-1|2", "a|2", "c|2"]);
}

#[test]
fn batches_history_and_files_stay_below_the_packet_limit() {
    let Some(sandbox) = with_items() else { return };
    let file = |letter: &str| {
        let rows: String = (0..100).map(|sku| format!("{sku},{}\n", letter.repeat(30_000))).collect();
        format!("sku,name\n{rows}huge,{}\n", letter.repeat(1_100_000))
    };
    sandbox.load("UPDATE", &file("a")).is(3, "100 inserted, 1 rejected").says("max_allowed_packet");
    sandbox.load("UPDATE --guard max_changes=1", &file("b")).is(4, "1 rejected, 100 held");
    sandbox.impex("approve 2 --json").is(3, "100 updated, 1 rejected");
    sandbox.impex("undo 3 --json").is(0, "100 updated");
    assert_eq!(sandbox.rows("SELECT DISTINCT name = repeat('a', 30000) FROM item"), ["1"]);
    sandbox.impex("purge --older-than 0s").succeeds();
    assert_eq!(sandbox.rows("SELECT count(*) FROM impex_block"), ["0"]);
}

#[test]
fn a_table_without_transactions_is_refused_unless_it_is_only_looked_up() {
    let Some(sandbox) = with_items() else { return };
    sandbox
        .execute("CREATE TABLE item (id ID, sku text, name text) ENGINE = MyISAM; INSERT INTO item (sku) VALUES ('A')");
    sandbox.load("UPDATE", "sku\nB\n").fails(2, "`item` is a MyISAM table, which has no transactions");
    let offer =
        "table.offer = { key = ['sku'], fields = { sku = 'sku', item_id = { lookup = 'item', match.sku = 'sku' } } }";
    sandbox.write("p.toml", offer);
    sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
    sandbox.write("p.toml", offer.replace("lookup =", "missing = 'create', lookup ="));
    sandbox.load("UPDATE", "sku\nB\n").fails(2, "ENGINE = InnoDB");
}

#[test]
fn a_run_that_is_killed_while_it_creates_its_tables_leaves_them_whole() {
    for point in 0..6 {
        let Some(sandbox) = with_items() else { return };
        sandbox.write("in.csv", "sku\nA\n");
        sandbox.impex(&format!("IMPEX_KILL_AT={point} run p.toml in.csv --mode UPDATE"));
        sandbox.impex("runs").succeeds();
        sandbox.load("UPDATE --wait", "sku,name\nB,1\n").is(0, "1 inserted").has_no_notice();
    }
}

/// One test, since a server takes seconds to start.
#[test]
fn a_server_with_its_own_settings_and_a_user_with_few_rights() {
    let Some(openssl) = installed("OpenSSL", on_path("openssl")) else { return };
    let keys = Sandbox::sqlite();
    for name in ["server", "other"] {
        let line = format!("req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout {name}.key -out {name}.crt");
        assert!(
            Command::new(&openssl).args(line.split(' ')).current_dir(keys.path("")).output().unwrap().status.success()
        );
    }
    let folder = keys.path("").display().to_string();
    let options = format!(
        "--ssl-cert={folder}server.crt --ssl-key={folder}server.key --auto-increment-increment=7 --innodb-lock-wait-timeout=1"
    );
    let Some(server) = Server::start(&options) else { return };
    let owner = Sandbox::at(server.new_database());
    owner.execute(
        "CREATE USER loader@'127.0.0.1' identified BY 's3cret@' REQUIRE SSL;
         GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON test0.* TO loader@'127.0.0.1'",
    );
    let mut sandbox = Sandbox::at(owner.db.replace("root@", "loader:s3cret%40@"));
    ids_with_gaps_get_their_own_children(&sandbox, &owner);
    a_lock_timeout_rejects_nothing(&sandbox, &owner);

    let url = sandbox.db.clone();
    let socket = format!("mariadb://root@localhost/test0?socket={}/socket", server.folder.display());
    for (db, failure) in [
        (format!("{url}?ssl-ca={folder}server.crt&ssl-mode=VERIFY_CA"), None),
        (format!("{url}?ssl-ca={folder}other.crt&ssl-mode=verify_ca"), Some("certificate")),
        (format!("{url}?ssl-ca={folder}server.crt"), Some("certificate")),
        (format!("{url}?ssl-mode=disabled"), Some("Access denied")),
        (format!("{url}?sslmode=require"), Some("impex knows socket, ssl-mode")),
        (socket, None),
    ] {
        sandbox.db = db;
        let ran = sandbox
            .load("UPDATE --set LogLevel=TRACE", "sku\nA\n")
            .fails(failure.is_some().into(), failure.unwrap_or(""));
        assert!(!format!("{}{}", ran.stdout, ran.stderr).contains("s3cret"));
    }
}

fn ids_with_gaps_get_their_own_children(sandbox: &Sandbox, owner: &Sandbox) {
    sandbox.write(
        "p.toml",
        "table.manual = { at = 'manual', key = ['sku'], fields.sku = '@sku' }
         table.chapter = { parent = 'manual', at = 'chapter', fields.title = '@title' }
         table.step = { parent = 'chapter', at = 'step', key = ['name'], fields.name = '.' }",
    );
    let chapters =
        ["a", "b", "c"].map(|title| format!("<chapter title='{title}'><step>{title}</step></chapter>")).concat();
    sandbox.load("UPDATE", &format!("<all><manual sku='A'>{chapters}</manual></all>")).is(0, "1 inserted");
    let steps = "SELECT title, name, chapter.id FROM step JOIN chapter ON chapter.id = chapter_id";
    assert_eq!(owner.rows(steps), ["a|a|1", "b|b|8", "c|c|15"]);
}

fn a_lock_timeout_rejects_nothing(sandbox: &Sandbox, owner: &Sandbox) {
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,name\nA,1\n").is(0, "1 inserted");
    let mut application = owner.application();
    application.batch_execute("BEGIN; UPDATE item SET name = 'held'").unwrap();
    let ran = sandbox.load("UPDATE --set RetrySeconds=1", "sku,name\nA,2\n").is(1, "").says("Lock wait timeout");
    drop(application);
    sandbox.impex(&format!("resume {} --json", ran.json["run"])).is(0, "1 updated");
}

#[test]
fn a_run_that_waits_for_a_row_can_be_cancelled_and_outlives_the_end_of_its_connection() {
    let Some(sandbox) = with_items() else { return };
    sandbox.load("UPDATE", "sku,name\nA,1\nB,1\n").is(0, "2 inserted");
    let mut application = sandbox.application();
    application.batch_execute("BEGIN; UPDATE item SET name = 'held' WHERE sku = 'A'").unwrap();
    sandbox.load("UPDATE", "sku,name\nA,1\nB,2\n").is(0, "1 updated, 1 unchanged");

    sandbox.write("in.csv", "sku,name\nA,3\n");
    let child = sandbox.command("run p.toml in.csv --mode UPDATE --json").spawn().unwrap();
    wait_until("the run waits", || sandbox.has_waiting_statement());
    sandbox.impex("cancel 3").succeeds();
    sandbox.wait(child).is(130, "");

    let child = sandbox.command("resume 3 --json").spawn().unwrap();
    wait_until("the run waits", || sandbox.has_waiting_statement());
    let waiting =
        sandbox.rows("SELECT id FROM information_schema.processlist WHERE db = database() AND info LIKE '/* impex%'");
    sandbox.execute(&format!("KILL {}", waiting[0]));
    drop(application);
    sandbox.wait(child).is(0, "1 updated").says("trying again");
}

#[test]
fn a_long_transaction_of_one_run_holds_up_no_other() {
    let Some(sandbox) = with_items() else { return };
    sandbox.load("UPDATE", "sku,name\nA,1\nB,1\n").is(0, "2 inserted");
    let mut application = sandbox.application();
    application.batch_execute("BEGIN; UPDATE item SET name = 'held' WHERE sku = 'B'").unwrap();
    sandbox.write("slow.csv", "sku,name\nA,2\nB,2\n");
    let options = "--atomic --set BatchSize=1 --set CommitSize=1 --set Bulker.NumberThreads=1";
    let child = sandbox.command(&format!("run p.toml slow.csv --mode UPDATE --json {options}")).spawn().unwrap();
    wait_until("the run waits", || sandbox.has_waiting_statement());

    sandbox.write("other.toml", ITEM.replace("item", "other"));
    sandbox
        .impex("run other.toml in.csv --mode UPDATE --set BatchSize=1 --set CommitSize=1 --json")
        .is(0, "2 inserted");
    assert_eq!(sandbox.impex("changes other.toml").succeeds().stdout.lines().count(), 2);
    sandbox.impex("undo 3 --json").is(0, "2 deleted");
    assert!(sandbox.has_waiting_statement());
    drop(application);
    sandbox.wait(child).is(0, "2 updated");
}

#[test]
fn the_ledger_may_have_a_database_of_its_own() {
    let (Some(sandbox), Some(server)) = (Sandbox::mysql(), SHARED.as_ref()) else { return };
    let shop = Sandbox::at(server.new_database());
    sandbox.write("p.toml", format!("{ITEM}into = '{}'", shop.other_spelling("item")));
    sandbox.load("UPDATE --ledger-schema other", "sku\nA\n").fails(1, "name the ledger's database in the URL");
    sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
    assert_eq!(shop.tables(), ["item"]);
}

#[test]
fn a_myisam_table_behind_a_view_is_refused_too() {
    let Some(sandbox) = with_items() else { return };
    sandbox.execute(
        "CREATE TABLE hidden (id ID, sku varchar(9), name varchar(9) UNIQUE) ENGINE = MyISAM;
         CREATE VIEW item AS SELECT * FROM hidden",
    );
    sandbox.load("UPDATE", "sku,name\nA,1\nB,1\n").fails(2, "ENGINE = InnoDB");
}

#[test]
fn a_table_without_ids_left_stops_the_run() {
    let Some(sandbox) = with_items() else { return };
    sandbox.execute(
        "CREATE TABLE item (id tinyint AUTO_INCREMENT PRIMARY KEY, sku text UNIQUE, name text);
         INSERT INTO item VALUES (127, 'Z', '')",
    );
    sandbox.load("UPDATE", "sku\nA\n").is(1, "");
}

#[test]
fn an_own_table_that_a_foreign_key_points_from_gains_a_column() {
    let Some(sandbox) = with_items() else { return };
    let offer = "[table.offer]\nkey = ['sku']\n[table.offer.fields]\nsku = 'sku'\n\
                 item_id = { lookup = 'item', match.sku = 'sku' }\n";
    sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
    sandbox.write("p.toml", offer);
    sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
    sandbox.execute("ALTER TABLE offer ADD FOREIGN KEY (item_id) REFERENCES item (id) ON DELETE CASCADE");
    sandbox.write("p.toml", format!("{offer}name = 'name'"));
    sandbox.load("UPDATE", "sku,name\nA,1\n").is(0, "1 updated");
}
