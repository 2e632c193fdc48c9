//! A rule with `level = "hold"` sets its record aside for review.

use serde_json::json;

use crate::support::{Sandbox, on_all};

pub const ITEM: &str = r#"
[table.item]
key = ["shop", "sku"]
rules = [
  { check = "stored is none or price >= stored.price / 2", level = "hold", message = "the price has halved" },
  { check = "price < 1000", level = "hold", message = "the price is high" },
]

[table.item.fields]
shop = { param = "unit" }
sku = "sku"
price = { type = "decimal" }
stock = { type = "integer" }
seen = { value = "params.now", stamp = true }
brand_id = { lookup = "brand", match.name = "brand", missing = "create" }
next_id = { ref = "item", match = { shop.param = "unit", sku = "next" } }
"#;

fn start(sandbox: &Sandbox) {
    sandbox.execute("CREATE TABLE brand (id ID, name text UNIQUE)");
    sandbox.write("p.toml", ITEM);
    sandbox.load("UPDATE", "sku,price,brand\nA,10,Acme\nB,10,Acme\nC,10,Acme\n").is(0, "3 inserted");
}

fn prices(sandbox: &Sandbox) -> Vec<String> {
    sandbox.rows("SELECT sku, price FROM item")
}

#[test]
fn held_records_are_shown_and_decided_one_by_one() {
    on_all(|sandbox| {
        start(sandbox);
        let file = "sku,price,brand,next\nA,4,Other,C\nB,1,Acme,\nC,9,Acme,\nD,2000,Acme,A\n";
        assert_eq!(sandbox.load("UPDATE --prune --dry-run", file).is(3, "1 updated, 3 held").json["pruned"], 0);
        let ran = sandbox.load("UPDATE --prune", file).is(3, "1 updated, 3 held").says("`impex review 2`");
        assert_eq!(ran.errors()[0], "2|item|default/A|price|4|rule");
        assert_eq!(
            (prices(sandbox), sandbox.rows("SELECT name FROM brand")),
            (vec!["A|10".into(), "B|10".into(), "C|9".into()], vec!["Acme".into()])
        );
        std::fs::remove_file(sandbox.path("in.csv")).unwrap();
        sandbox.impex("purge --older-than 0s").succeeds();

        let text = sandbox.impex("review 2").stdout;
        for line in [
            "waiting: 3 records",
            "price: '10' → '4'",
            "brand_id: 'Acme' → ",
            "! the price has halved",
            "+ item default/D",
        ] {
            assert!(text.contains(line), "`{line}` is not in: {text}");
        }
        assert_eq!(
            sandbox.impex("review 2 --json").json["moves"][0],
            json!({"field": "item.price", "key": "default/B", "old": "10", "new": "1", "percent": -90.0})
        );
        sandbox.impex("approve 2 --key A --key Z").fails(1, "no record `Z` waits in run 2");
        sandbox.impex("approve 2 --key A --key default/D --json").is(0, "1 inserted, 1 updated").relations("2 added");
        assert_eq!(prices(sandbox), ["A|4", "B|10", "C|9", "D|2000"]);
        assert_eq!(sandbox.impex("discard 2").stdout, "Discarded 1 record of run 2.\n");
        sandbox.impex("approve 2").fails(1, "1 record discarded by");

        sandbox.impex("purge --older-than 0s").succeeds();
        let again = sandbox.load("UPDATE", file).is(0, "3 unchanged, 1 ignored");
        assert!(again.notices().contains("1 record ignored, since the same was discarded"));
        sandbox.load("UPDATE", "sku,price,stock\nD,2000,5\nB,2,\n").is(3, "1 updated, 1 held");
        sandbox.impex("approve 5 --json").is(0, "1 updated");
        sandbox.impex("undo 6").succeeds();
        assert_eq!(prices(sandbox)[1], "B|10");
    });
}

#[test]
fn a_record_waits_once_until_a_later_run_applies_it() {
    on_all(|sandbox| {
        start(sandbox);
        let waiting = || sandbox.rows("SELECT run_id, record FROM impex_hold WHERE status = 'waiting'");
        let file = "sku,price\nA,4\nB,4\nC,4\n";
        assert_eq!(sandbox.load("UPDATE", file).is(3, "3 held").json["review"]["new"], 3);
        assert_eq!(sandbox.load("UPDATE", file).is(3, "3 held").json["review"]["new"], 0);
        sandbox.impex("approve 3").fails(1, "waited already");
        sandbox.load("UPDATE", "sku,price\nA,10\nB,3\n").is(3, "1 unchanged, 1 held");
        assert_eq!(waiting(), ["2|2", "4|1"]);
        sandbox.impex("approve 2 --key A").fails(1, "no record `A` waits");

        sandbox.write("stock.toml", "table.item = { key = ['shop', 'sku'], fields = { shop.param = 'unit', sku = 'sku', stock.type = 'integer' } }");
        sandbox.write("stock.csv", "sku,stock\nB,\nC,7\n");
        sandbox.impex("run stock.toml stock.csv --mode UPDATE --json").is(0, "1 updated, 1 unchanged");
        assert_eq!(waiting(), ["4|1"]);
    });
}

#[test]
fn a_record_whose_stored_values_have_changed_waits_again() {
    on_all(|sandbox| {
        start(sandbox);
        sandbox.load("UPDATE", "sku,price\nA,4\nB,4\n").is(3, "2 held");
        sandbox.execute("UPDATE item SET price = 5 WHERE sku = 'A'; UPDATE item SET stock = 1");
        sandbox.impex("approve 2 --json").is(3, "1 updated, 1 held").says("have changed since run 2 showed them");
        assert_eq!(prices(sandbox), ["A|5", "B|4", "C|10"]);
        assert!(sandbox.impex("review 3").stdout.contains("price: '5' → '4'"));
        sandbox.impex("approve 2").fails(1, "1 record superseded by run 3");
        sandbox.impex("approve 3 --json").is(0, "1 updated");
    });
}

#[test]
fn a_list_row_holds_its_record_and_a_link_cannot() {
    let sandbox = Sandbox::sqlite();
    let tier =
        "[table.tier]\nparent = 'item'\nat = 'tier'\nkey = ['n']\nrules = [{ check = 'price > 0', level = 'hold' }]\n";
    let item = "[table.item]\nat = 'item'\nkey = ['sku']\nfields.sku = '@sku'\n";
    sandbox.write("p.toml", format!("{item}{tier}fields = {{ n = '@n', price = {{ from = '.', type = 'integer' }} }}"));
    sandbox.load("REPLACE", "<a><item sku='A'><tier n='1'>5</tier><tier n='2'>4</tier></item></a>").succeeds();
    sandbox.load("REPLACE", "<a><item sku='A'><tier n='1'>0</tier></item></a>").is(3, "1 held");
    let csv = sandbox.impex("review 2 --changes").stdout;
    assert!(csv.contains("tier,n=1,updated,price,5,0,") && csv.contains("tier,n=2,deleted,price,4,,"), "{csv}");
    sandbox.execute("INSERT INTO tier (item_id, n, price) VALUES (1, '3', 3)");
    sandbox.impex("approve 2 --json").is(3, "1 held");

    sandbox.write(
        "p.toml",
        format!("{item}{tier}fields = {{ n = {{ ref = 'item', match.sku = '@n' }}, price.type = 'integer' }}"),
    );
    sandbox.impex("check p.toml").fails(2, "a rule of a link table cannot hold a record");
}

#[test]
fn the_library_reviews_approves_and_discards() {
    let sandbox = Sandbox::sqlite();
    start(&sandbox);
    let engine = impex::Engine::new(sandbox.path("impex")).unwrap().database(&sandbox.db).unwrap();
    sandbox.write("in.csv", "sku,price\nA,4\nB,4\nC,9\n");
    let import =
        || engine.pipeline(sandbox.path("p.toml")).unwrap().import([sandbox.path("in.csv")]).mode(impex::Mode::Update);
    assert_eq!(import().guard("max_changes", "0").run().unwrap().status(), impex::Status::Held);
    assert_eq!(engine.approve(2).run().unwrap().records().held, 2);

    let [review] = &engine.reviews().unwrap()[..] else { panic!("one run is to wait") };
    assert_eq!((review.run(), review.waiting()), (3, 2));
    let mut csv = Vec::new();
    review.write_csv(&mut csv).unwrap();
    assert!(String::from_utf8(csv).unwrap().contains("price,10,4,the price has halved"));
    assert_eq!(engine.discard(3).key("A").run().unwrap(), 1);
    assert_eq!(engine.approve(3).key("B").run().unwrap().records().updated, 1);
    assert_eq!(
        (prices(&sandbox), engine.review(3).unwrap().waiting()),
        (vec!["A|10".into(), "B|4".into(), "C|9".into()], 0)
    );
}

#[test]
fn a_discard_covers_no_other_parameter() {
    let rule = "rules = [{ check = 'price > 5', level = 'hold' }]";
    let sandbox = Sandbox::with(&format!(
        "[table.t]\nkey = 'k'\n{rule}\nfields = {{ k = 'k', price.type = 'integer', cur.param = 'cur' }}"
    ));
    sandbox.load("UPDATE --param cur=JPY", "k,price\nA,2\n").is(3, "1 held");
    sandbox.impex("discard 1").succeeds();
    sandbox.load("UPDATE --param cur=JPY", "k,price\nA,2\n").is(0, "1 ignored");
    sandbox.load("UPDATE --param cur=EUR", "k,price\nA,2\n").is(3, "1 held");
}
