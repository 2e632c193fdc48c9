use crate::support::{Sandbox, on_all, on_sqlite_and_postgres};

const ITEM: &str = "[table.item]\nkey = ['sku']\nmode = 'mode'\nfields = { sku = 'sku', v = 'v' }";

#[test]
fn rows_that_break_a_foreign_key_cost_no_others_at_any_batch_size() {
    for timing in ["", "DEFERRABLE INITIALLY DEFERRED"] {
        on_all(|sandbox| {
            sandbox.write("p.toml", ITEM);
            sandbox.execute("CREATE TABLE known (v text PRIMARY KEY); INSERT INTO known VALUES ('ok')");
            sandbox
                .execute(&format!("CREATE TABLE item (id ID, sku text UNIQUE, v text REFERENCES known (v) {timing})"));
            for size in [1, 2, 3, 100] {
                let ran = sandbox.load(&format!("INITIAL --set BatchSize={size}"), "sku,v\n1,ok\n2,no\n3,ok\n4,no\n");
                assert_eq!(
                    ran.is(3, "2 inserted, 2 rejected").errors(),
                    ["3|item|2|v|no|database", "5|item|4|v|no|database"]
                );
                assert_eq!(sandbox.rows("SELECT sku FROM item"), ["1", "3"]);
                sandbox.execute("DELETE FROM item");
            }
        });
    }
}

#[test]
fn each_refused_record_is_found_whatever_the_message_suggests() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.execute("CREATE TABLE known (v text PRIMARY KEY); INSERT INTO known VALUES ('ok')");
        sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, v text REFERENCES known (v), CHECK (v <> 'no'))");
        sandbox.load("INITIAL", "sku,v\n500,ok\n").succeeds();
        // A message about `v` quotes the key of the next record.
        let value = |sku: usize| match (sku % 37, sku % 101) {
            (0, _) => "no".into(),
            (_, 0) => (sku + 1).to_string(),
            _ => "ok".into(),
        };
        let rows: String = (0..1000).map(|sku| format!("{sku},{}\n", value(sku))).collect();
        let refused = (0..1000).filter(|&sku| sku == 500 || value(sku) != "ok");
        let cause = |sku| if sku == 500 { "||exists".into() } else { format!("v|{}|database", value(sku)) };
        let error = |sku| format!("{}|item|{sku}|{}", sku + 2, cause(sku));
        let ran = sandbox.load("INITIAL --set BatchSize=200 --set CommitSize=2", &format!("sku,v\n{rows}"));
        assert_eq!(ran.is(3, "962 inserted, 38 rejected").errors(), refused.map(error).collect::<Vec<_>>());
        assert_eq!(sandbox.rows("SELECT count(*) FROM item"), ["963"]);
    });
}

#[test]
fn a_row_that_postgres_quotes_is_found_without_halving() {
    let Some(sandbox) = Sandbox::postgres() else { return };
    sandbox.write("p.toml", ITEM);
    sandbox.execute("CREATE SEQUENCE refusals");
    sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, v text CHECK (v = 'ok' OR nextval('refusals') < 0))");
    let rows: String = (0..4000).map(|n| format!("K{n:04},{}\n", if n % 200 == 99 { "no" } else { "ok" })).collect();
    sandbox.load("INITIAL --set Bulker.NumberThreads=1", &format!("sku,v\n{rows}")).is(3, "3980 inserted, 20 rejected");
    assert_eq!(sandbox.rows("SELECT last_value FROM refusals"), ["41"], "once in trust, then in a part and alone");
}

#[test]
fn a_trigger_refuses_one_record_however_it_does_so() {
    let postgres = |action: &str| {
        format!(
            "CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.v = 'no' THEN {action}; END IF; RETURN NEW; END $$;
             CREATE TRIGGER guard BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION guard()"
        )
    };
    let sqlite = |action: &str| {
        format!("CREATE TRIGGER guard BEFORE INSERT ON item WHEN NEW.v = 'no' BEGIN SELECT RAISE({action}); END")
    };
    let mysql = |state: &str, message: &str| {
        format!(
            "CREATE TRIGGER guard BEFORE INSERT ON item FOR EACH ROW
             IF NEW.v = 'no' THEN SIGNAL SQLSTATE '{state}' SET MESSAGE_TEXT = '{message}'; END IF"
        )
    };
    let cases = [
        ("ABORT, 'cannot sell that'", "RAISE 'cannot sell that'", "45000", "cannot sell that"),
        ("ROLLBACK, 'not today'", "RAISE 'not today' USING ERRCODE = 'U0001'", "U0001", "not today"),
        ("IGNORE", "RETURN NULL", "02000", "passed over a row"),
    ];
    for (on_sqlite, on_postgres, state, message) in cases {
        on_all(|sandbox| {
            sandbox.write("p.toml", ITEM);
            sandbox.execute("CREATE TABLE item (id ID, sku text UNIQUE, v text)");
            sandbox.execute(&sandbox.choose(sqlite(on_sqlite), postgres(on_postgres), mysql(state, message)));
            sandbox.load("UPDATE", "sku,v\nZ,ok\nB,no\nA,ok\n").is(3, "2 inserted, 1 rejected").says(message);
            assert_eq!(sandbox.rows("SELECT sku FROM item WHERE id = (SELECT min(id) FROM item)"), ["Z"], "file order");
        });
    }
}

#[test]
fn a_second_unique_constraint_is_met_in_file_order() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.execute(
            "CREATE TABLE item (id ID, sku text UNIQUE, v text UNIQUE); INSERT INTO item (sku, v) VALUES ('M', '1')",
        );
        sandbox.load("UPDATE", "sku,v\nZ,1\nM,2\nY,1\nA,1\n").is(3, "1 inserted, 1 updated, 2 rejected");
        assert_eq!(sandbox.rows("SELECT sku, v FROM item"), ["M|2", "Y|1"]);
    });
}

#[test]
fn keys_that_a_collation_equates_are_one_record() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", ITEM);
    sandbox.execute("CREATE TABLE item (id ID, sku text COLLATE NOCASE UNIQUE, v text)");
    sandbox.load("UPDATE", "sku,v\na,1\nA,2\n").is(0, "1 inserted, 1 updated");
    sandbox.load("UPDATE", "sku,v\na,3\nA,2\n").is(0, "2 updated");
    assert_eq!(sandbox.rows("SELECT sku, v FROM item"), ["a|2"]);
}

#[test]
fn initial_looks_for_the_record_where_no_index_would_refuse_it() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.execute("CREATE TABLE item (id ID, sku text, v text); INSERT INTO item (sku) VALUES ('A')");
        sandbox.load("INITIAL", "sku\nA\nB\nB\n").is(3, "1 inserted, 2 rejected").says("has no index on (sku)");
    });
}

#[test]
fn defaults_and_other_columns_stay_in_force() {
    on_all(|sandbox| {
        sandbox.write(
            "p.toml",
            "[table.item]\nkey = ['sku']\nid = false\nfields = { sku = 'sku', v = 'v', day = { type = 'date' } }",
        );
        sandbox.execute("CREATE TABLE item (sku text PRIMARY KEY, v text DEFAULT 'plain', day date DEFAULT (CURRENT_DATE), own integer DEFAULT 4)");
        sandbox.load("UPDATE", "sku\nA\n").is(0, "1 inserted");
        sandbox.load("UPDATE", "sku,v\nA,fancy\n").is(0, "1 updated");
        sandbox.execute("UPDATE item SET own = own + 1");
        sandbox.load("REPLACE", "sku\nA\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT v, own FROM item WHERE day IS NOT NULL"), ["plain|5"]);
    });
}

#[test]
fn nothing_is_rounded_cut_or_retyped_to_fit_a_column() {
    on_all(|sandbox| {
        sandbox.write(
            "p.toml",
            "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', price = { type = 'decimal' }, zip = 'zip' }",
        );
        sandbox.execute("CREATE TABLE item (id ID, sku varchar(3) UNIQUE, price numeric(5,2), zip integer)");
        let ran = sandbox
            .load("UPDATE", "sku,price,zip\nA,1.50,601\nLONG,1,1\nB,1.505,1\nC,1000,1\nD,1,00601\n")
            .is(3, "1 inserted, 4 rejected");
        let expected = [
            "3|item||sku|LONG|too_long",
            "4|item|B|price|1.505|does_not_fit",
            "5|item|C|price|1000|does_not_fit",
            "6|item|D|zip|00601|does_not_fit",
        ];
        assert_eq!(ran.errors(), expected);
    });
}

#[test]
fn every_mismatch_is_named_before_anything_is_written() {
    on_all(|sandbox| {
        sandbox.write(
            "p.toml",
            "[table.item]\nkey = ['sku']\n[table.item.fields]\nsku = 'sku'\nnam = 'name'\nday = { type = 'date' }",
        );
        sandbox.execute("CREATE TABLE item (sku text PRIMARY KEY, name text, day integer)");
        for ran in [sandbox.load("UPDATE", "sku\nA\n"), sandbox.impex("check p.toml")] {
            ran.fails(2, "p.toml:1: `item` has no column `id`")
                .says("p.toml:5: `item` has no column `nam`")
                .says("p.toml:6: `day` does not fit");
        }
        assert_eq!(
            sandbox.tables().into_iter().filter(|table| !table.starts_with("impex_")).collect::<Vec<_>>(),
            ["item"]
        );
    });
}

#[test]
fn a_table_that_impex_made_gains_fields_and_children_and_loses_nothing() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", "sku,v\nA,kept\n");
        let grown = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', n = { type = 'integer' } }\n[table.tag]\nparent = 'item'\nat = 'tag'\nfields = { tag = '.' }";
        sandbox.write("p.toml", grown);
        sandbox.load("REPLACE --dry-run", "sku,n,tag\nA,1,new\n").is(0, "1 updated");
        sandbox.load("REPLACE", "sku,n,tag\nA,1,new\n").is(0, "1 updated");
        assert_eq!(sandbox.rows("SELECT v, n, tag FROM item JOIN tag ON item_id = item.id"), ["kept|1|new"]);
    });
}

#[test]
fn awkward_names_and_values_stay_text_by_either_insert_method() {
    on_all(|sandbox| {
        sandbox.write(
            "p.toml",
            "[table.item]\ninto = 'shop.or\"der'\nkey = ['select']\nfields = { select = 'k', 'a \"b\" ?' = 'v' }",
        );
        let table = if sandbox.is_server() { r#"shop."or""der""# } else { r#""shop.or""der""# };
        let value = "\\N\t'); DROP TABLE x; --\r\n\\.\n{é,NULL}";
        for method in ["copy", "insert"] {
            let file = format!("k,v\n{method},\"{value}\"\n");
            sandbox.load(&format!("UPDATE --set InsertMethod={method}"), &file).is(0, "1 inserted");
            sandbox.load("UPDATE", &file).is(0, "1 unchanged");
        }
        assert_eq!(sandbox.rows(&format!(r#"SELECT "a ""b"" ?" FROM {table}"#)), [value; 2]);
    });
}

#[test]
fn every_type_comes_back_unchanged_in_any_time_zone() {
    let types = ["text", "integer", "decimal", "float", "boolean", "date", "timestamp"];
    let fields: String =
        types.iter().map(|kind| format!("a_{kind} = {{ from = '{kind}', type = '{kind}' }}\n")).collect();
    let key: Vec<String> = types.iter().map(|kind| format!("a_{kind}")).collect();
    on_all(|sandbox| {
        sandbox.write("p.toml", format!("[table.item]\nkey = {key:?}\n[table.item.fields]\n{fields}"));
        sandbox.write(
            "in.csv",
            format!(
                "{}\n603E709,-9007199254740993,0.000075,0.1,Y,2022-03-25,2022-03-25T01:30:00+02:00\n",
                types.join(",")
            ),
        );
        sandbox.impex("TZ=Asia/Calcutta run p.toml in.csv --mode UPDATE --json").is(0, "1 inserted");
        sandbox.impex("TZ=America/Lima run p.toml in.csv --mode UPDATE --json").is(0, "1 unchanged");
        assert_eq!(
            sandbox.rows("SELECT * FROM item"),
            ["1|603E709|-9007199254740993|0.000075|0.1|1|2022-03-25|2022-03-24T23:30:00Z"]
        );
    });
}

#[test]
fn statistics_are_refreshed_while_a_table_fills() {
    on_sqlite_and_postgres(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let rows: String = (0..12_000).map(|number| format!("{number}\n")).collect();
        sandbox.load("INITIAL --set CommitSize=1", &format!("sku\n{rows}")).is(0, "12000 inserted");
        let sql = if sandbox.is_postgres() {
            "SELECT 1 FROM pg_stats WHERE tablename = 'item' AND attname = 'sku'"
        } else {
            "SELECT 1 FROM sqlite_stat1 WHERE tbl = 'item'"
        };
        assert_eq!(sandbox.rows(sql), ["1"]);
    });
}

#[test]
fn sqlite_tables_are_read_as_they_are_declared() {
    let sandbox = Sandbox::with("[table.p]\nid = false\nkey = ['a', 'b']\nfields = { a = 'a', b = 'b' }");
    sandbox.execute(
        "CREATE TABLE p (a int, b int, PRIMARY KEY (b, a)); INSERT INTO p VALUES (1, 2), (2, 1);
         CREATE TABLE c (pb int, pa int, FOREIGN KEY (pb, pa) REFERENCES p ON DELETE CASCADE); INSERT INTO c VALUES (2, 1), (1, 2)",
    );
    sandbox.load("DELETE", "a,b\n1,2\n").is(0, "1 deleted");
    assert_eq!(sandbox.rows("SELECT pa, pb FROM c"), ["2|1"]);

    let sandbox = Sandbox::with("[table.p]\nkey = 'sku'\nfields = { sku = 'sku', brand = 'brand' }");
    sandbox.execute(
        "CREATE TABLE p (id ID, sku text UNIQUE, brand text, conflict_minerals text); CREATE INDEX s ON p (sku COLLATE NOCASE);
         CREATE TABLE b (n text UNIQUE); CREATE TRIGGER t AFTER INSERT ON p BEGIN INSERT OR IGNORE INTO b VALUES (new.brand); END",
    );
    for options in ["UPDATE --dry-run", "UPDATE"] {
        sandbox.load(options, "sku,brand\nab,x\nAB,x\n").is(0, "2 inserted");
    }
}
