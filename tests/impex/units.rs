//! A prune stays within its unit, and the token of one unit neither changes nor sees another's data.

use serde_json::json;

use crate::support::{Sandbox, on_both, wait_until};

const SHOP: &str = "shop_id = { lookup = 'shop', match.code = { param = 'unit' }, missing = 'create' }";

#[test]
fn a_prune_spares_other_units_however_the_unit_is_mapped() {
    let cases = [
        ("key = ['sku']", SHOP),
        ("key = ['sku']\nprune_scope = ['shop_id']", SHOP),
        ("key = ['shop', 'sku']", "shop = { value = 'unit | upper' }"),
        ("key = ['sku']", "own = { param = 'unit', store = false }\nfields.shop = { value = \"'s-' ~ own\" }"),
        ("key = ['shop', 'sku']\nprune_scope = []", "shop = { param = 'unit' }"),
    ];
    on_both(|sandbox| {
        for (keys, field) in cases {
            sandbox.execute("DROP TABLE IF EXISTS item");
            sandbox.write("p.toml", format!("[table.item]\n{keys}\nfields.sku = 'sku'\nfields.{field}"));
            sandbox.load("UPDATE --unit north", "sku\nA\nB\n").succeeds();
            sandbox.load("UPDATE --unit south", "sku\nC\n").succeeds();
            for options in ["--dry-run", ""] {
                let ran = sandbox.load(&format!("UPDATE --unit north --prune --max-prune 50% {options}"), "sku\nA\n");
                assert_eq!(ran.succeeds().json["pruned"], 1, "{keys} {field}");
            }
            assert_eq!(sandbox.rows("SELECT sku FROM item"), ["A", "C"]);
            assert_eq!(sandbox.impex("export p.toml --unit south --format jsonl").stdout.lines().count(), 1, "{field}");
        }
        sandbox.write("p.toml", "table.mixed = { key = ['code'], fields.code = { value = 'unit ~ code' } }");
        sandbox.load("UPDATE --prune", "code\nA\n").fails(2, "no scope that spares other units");
    });
}

#[test]
fn a_prune_of_links_removes_those_of_its_unit() {
    on_both(|sandbox| {
        sandbox.execute("CREATE TABLE item (id ID, shop text, sku text); INSERT INTO item (shop, sku) VALUES ('n', 'A'), ('n', 'B'), ('s', 'A')");
        let lookup =
            |from: &str| format!("{{ lookup = 'item', match = {{ shop = {{ param = 'unit' }}, sku = '{from}' }} }}");
        sandbox.write(
            "p.toml",
            format!("[table.link]\nkey = ['a', 'b']\nfields = {{ a = {}, b = {} }}", lookup("a"), lookup("b")),
        );
        sandbox.load("UPDATE --unit n", "a,b\nA,A\nA,B\n").succeeds();
        sandbox.load("UPDATE --unit s", "a,b\nA,A\n").succeeds();
        sandbox.load("UPDATE --unit n --prune --max-prune 1", "a,b\nA,B\n").succeeds();
        assert_eq!(sandbox.rows("SELECT a, b FROM link"), ["1|2", "3|3"]);
    });
}

const ITEMS: &str = "
    settings.DefaultImportMode = 'UPDATE'
    [table.item]
    key = ['shop', 'sku']
    fields = { shop = { from = 'shop', param = 'unit' }, sku = 'sku', price = 'price' }
    [table.part]
    parent = 'item'
    key = ['part_id']
    fields.part_id = { ref = 'item', match = { shop = 'part_shop', sku = 'part' } }";

#[test]
fn a_units_token_reaches_no_row_of_another_unit() {
    on_both(|sandbox| {
        sandbox.write("impex/config/items.toml", ITEMS);
        sandbox.write(
            "impex/config/prices.toml",
            "table.item = { key = ['sku'], fields = { sku = 'sku', price = 'price' } }",
        );
        sandbox.write("in.csv", "shop,sku,price,part_shop,part\nnorth,TEA,1,,\nsouth,SET,SECRET,north,TEA\n");
        sandbox.impex("run items in.csv --unit north").succeeds();
        let before = sandbox.data();
        let worker = sandbox.serve();
        let north = worker.client(&sandbox.token("nora", "--role operator --unit north"));
        let attempts = [
            ("items", "shop,sku,price\nsouth,SET,0\n"),
            ("items", "shop,sku,price\nsouth,NEW,0\n"),
            ("items", "sku,part_shop,part\nTEA,south,SET\n"),
            ("items&mode=DELETE", "sku\nTEA\n"),
            ("items&prune=true&max_prune=9", "shop,sku\nsouth,OTHER\n"),
            ("prices&mode=UPDATE", "sku,price\nSET,0\n"),
        ];
        for (options, text) in attempts {
            for dry_run in [true, false] {
                let report =
                    north.run(&format!("POST /api/runs?name=in.csv&dry_run={dry_run}&pipeline={options}"), text);
                assert_eq!(report["status"], "partial", "{options} {text}: {report}");
                for content in report["contents"].as_array().unwrap() {
                    assert!(!north.get(content["url"].as_str().unwrap()).text.contains("SECRET"));
                }
            }
        }
        let entry =
            json!({"id": "1", "type": "items", "key": "SET", "data": {"shop": "south", "sku": "SET", "price": 0}});
        north.send("POST /api/entries", &entry.to_string()).is(202);
        wait_until("the entry has failed", || north.get("/api/entries/1").json["status"] == "error");
        assert_eq!(north.run("POST /api/runs/1/undo", "")["status"], "failed");
        assert_eq!(north.run("POST /api/exports?pipeline=prices&format=csv", "")["exported"], 1);
        assert_eq!(sandbox.data(), before);
        assert_eq!(
            north.run("POST /api/runs?name=in.csv&pipeline=prices&mode=UPDATE", "sku,price\nTEA,2\n")["status"],
            "success"
        );
    });
}

#[test]
fn a_table_without_a_unit_is_open_until_another_unit_loads_it_and_once_it_is_shared() {
    on_both(|sandbox: &Sandbox| {
        sandbox.write(
            "impex/config/p.toml",
            "settings.DefaultImportMode = 'UPDATE'\ntable.brand = { key = ['code'], fields.code = 'code' }",
        );
        let worker = sandbox.serve();
        let north = worker.client(&sandbox.token("nora", "--role operator --unit north"));
        let statuses = |id: &str| {
            north
                .send("POST /api/entries", &json!({"id": id, "type": "p", "key": id, "data": {"code": id}}).to_string())
                .is(202);
            let entry = || north.get(&format!("/api/entries/{id}")).json["status"].clone();
            wait_until("the entry is done", || entry() != "initial");
            json!([
                entry(),
                north.run("POST /api/runs?pipeline=p&name=in.csv", "code\nA\n")["status"],
                north.run("POST /api/exports?pipeline=p", "")["status"],
                north.send("GET /api/history?pipeline=p&key=A", "").status,
            ])
        };
        let (open, closed) =
            (json!(["processed", "success", "success", 200]), json!(["error", "failed", "failed", 409]));
        assert_eq!(statuses("1"), open);
        sandbox.write("in.csv", "code\nB\n");
        sandbox.impex("run p in.csv --unit south --wait").succeeds();
        assert_eq!(statuses("2"), closed);
        sandbox.impex("share brand").succeeds();
        assert_eq!(statuses("3"), open);
        sandbox.impex("share brand --revoke").succeeds();
        assert_eq!(statuses("4"), closed);
    });
}

#[test]
fn a_command_for_one_unit_touches_no_run_of_another() {
    let sandbox = Sandbox::with("[table.t]\nkey = ['shop', 'k']\nfields = { shop.param = 'unit', k = 'k' }");
    sandbox.load("UPDATE --unit north", "k\nA\n").succeeds();
    sandbox.impex("undo 1 --unit south").fails(1, "is of the unit north");
    sandbox.impex("cancel 1 --unit south").fails(1, "is of the unit north");
    sandbox.impex("purge --older-than 0s --unit south").fails(2, "all units");
    sandbox.impex("undo 1 --unit north").succeeds();
}
