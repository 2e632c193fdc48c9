//! A pass that goes through a spool has the result of one that reads the files.

use crate::support::{Ran, Sandbox, on_both};

const ITEM: &str = r#"
[table.item]
key = ["sku"]
rules = [{ check = "price is none or stock is none or price * stock < 900", level = "warn" }]

[table.item.fields]
sku = "sku"
price = { type = "decimal" }
stock = { type = "integer" }
seen = { type = "timestamp" }
weight = { type = "float" }
since = { type = "date" }
online = { type = "boolean" }
worth = { from = "factor", type = "decimal", value = "worth * price * stock if stock and price else 0" }
next_id = { ref = "item", match = { sku = "next" } }
"#;

/// Segments of ten records.
const SMALL: &str = "--set BatchSize=5 --set CommitSize=2 --set Validator.NumberThreads=2";

/// Each key comes once or twice, in no order. Some prices are no numbers, and some targets are missing.
fn shuffled(count: usize) -> String {
    let row = |n: usize| {
        let sku = format!("a-long-start-that-all-keys-share-{:03}", n * 37 % 150);
        let price = match n % 11 {
            0 => "free".into(),
            1 => String::new(),
            2 => format!("{n}.5"),
            _ => format!("{}.25", n % 40),
        };
        let next = format!("a-long-start-that-all-keys-share-{:03}", n % 155);
        format!("{sku},{price},{n},2025-03-31T14:30:0{}Z,0.{n}1,2025-01-{:02},{},{next}\n", n % 10, 1 + n % 28, n % 2)
    };
    format!("sku,price,stock,seen,weight,since,online,next\n{}", (0..count).map(row).collect::<String>())
}

/// Its expression and its rule wait for the stored stock.
fn prices() -> String {
    let row = |n: usize| format!("a-long-start-that-all-keys-share-{:03},{n}.75,1.{n}5\n", n * 7 % 160);
    format!("sku,price,factor\n{}last,free,1\n", (0..99).map(row).collect::<String>())
}

fn result(sandbox: &Sandbox, ran: &Ran) -> Vec<String> {
    let columns = "a.sku, a.price, a.stock, a.seen, a.weight, a.since, a.online, a.worth, b.sku AS next";
    let mut all = sandbox.rows(&format!("SELECT {columns} FROM item a LEFT JOIN item b ON b.id = a.next_id"));
    all.extend(["status", "records", "relations", "tables", "scorecard"].map(|name| ran.json[name].to_string()));
    all.extend(ran.errors());
    all.push(ran.file("warnings"));
    all
}

fn load_both_files(sandbox: &Sandbox, options: &str) -> (Ran, Vec<String>) {
    sandbox.write("p.toml", ITEM);
    let first = sandbox.load(&format!("UPDATE {options}"), &shuffled(200));
    let mut all = result(sandbox, &first);
    all.push(first.file("rejects"));
    let second = sandbox.load(&format!("UPDATE {options}"), &prices());
    all.extend(result(sandbox, &second));
    (first, all)
}

#[test]
fn a_sorted_pass_writes_in_key_order_and_reports_in_file_order() {
    on_both(|sandbox| {
        let (unsorted, expected) = load_both_files(&sandbox.sibling(), "--set SortThreshold=none");
        let options = format!("{SMALL} --set SortThreshold=0 --set Bulker.NumberThreads=1");
        let (sorted, found) = load_both_files(sandbox, &options);
        assert!(sorted.was_sorted() && !unsorted.was_sorted());
        assert_eq!((sorted.exit, sorted.notices(), found), (3, unsorted.notices(), expected));
        let out_of_order =
            "SELECT count(*) FROM item a, item b WHERE a.stock >= 0 AND b.stock >= 0 AND a.sku < b.sku AND a.id > b.id";
        assert_eq!(sandbox.rows(out_of_order), ["0"]);
        assert_eq!(std::fs::read_dir(sandbox.path("impex/temp")).unwrap().count(), 0);
    });
}

#[test]
fn without_room_for_a_spool_a_pass_reads_the_files() {
    on_both(|sandbox| {
        let (_, expected) = load_both_files(&sandbox.sibling(), "--set SortThreshold=none");
        // Not even root can make a file there.
        std::fs::create_dir(sandbox.path("impex")).unwrap();
        std::os::unix::fs::symlink("/proc", sandbox.path("impex/temp")).unwrap();
        let (ran, found) = load_both_files(sandbox, &format!("{SMALL} --set SortThreshold=0"));
        assert_eq!(found, expected);
        let notices = ran.notices();
        assert!(notices.contains("Data is not sorted by key, and so may take longer: cannot write into"), "{notices}");
        assert!(notices.contains("Relations reads the files again"), "{notices}");
        assert_eq!(notices.matches("records have the same key").count(), 1, "{notices}");
    });
}

#[test]
fn the_records_before_a_break_are_sorted_and_stored_with_their_relations() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM.replace("key =", "at = 'item'\nkey ="));
        let text = "<all><item><sku>B</sku><next>A</next></item><item><sku>A</sku></item><item><sku>C";
        let ran = sandbox.load("UPDATE --set SortThreshold=0", text).is(1, "2 inserted").relations("1 added");
        assert!(ran.says("breaks off").was_sorted());
    });
}

#[test]
fn a_pass_is_sorted_only_where_that_is_safe_and_likely_to_pay() {
    on_both(|sandbox| {
        sandbox.write("p.toml", "table.item = { key = ['sku'], fields = { sku = 'sku', ean = 'ean' } }");
        let file = |step: usize| {
            format!("sku,ean\n{}", (0..500).map(|n| format!("S{:03},{n}\n", n * step % 500)).collect::<String>())
        };
        let sorts = |options: &str, step| {
            sandbox.load(&format!("{options} --set Bulker.NumberThreads=1"), &file(step)).was_sorted()
        };
        let empty = || sandbox.execute("DROP TABLE item; CREATE TABLE item (id ID, sku text UNIQUE, ean text)");

        assert!(!sorts("UPDATE --set SortThreshold=1000", 241), "too few records");
        empty();
        assert!(!sorts("UPDATE --set SortThreshold=400", 1), "the file is in key order");
        assert!(sorts("UPDATE --set SortThreshold=400 --dry-run", 241), "the table is in key order");
        assert!(!sorts("INITIAL --set SortThreshold=400", 241), "all will be rejected");
        empty();
        assert!(!sorts("UPDATE --set SortThreshold=0 --set MaxErrors=5 --set BatchSize=1 --set CommitSize=1", 241));
        assert!(!sorts("UPDATE --set SortThreshold=400", 241), "the table is in file order");
        assert!(sorts("UPDATE --set SortThreshold=400", 217));
        sandbox.execute("CREATE UNIQUE INDEX second ON item (ean)");
        assert!(!sorts("UPDATE --set SortThreshold=0", 217), "records can collide");
    });
}
