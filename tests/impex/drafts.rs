use crate::support::{Sandbox, on_both, sample};

fn draft(sandbox: &Sandbox, options: &str) -> String {
    let text = sandbox.impex(&format!("init {options}")).succeeds().stdout;
    sandbox.write("p.toml", &text);
    text
}

#[test]
fn a_draft_of_rows_has_a_key_and_cautious_types() {
    on_both(|sandbox| {
        sandbox.write("Price List.csv".replace(' ', "-").as_str(), "Prices of March\n\nGroup;Article No;ZIP;Stock;Price;Since;Note, long\nA;1;00601;5;1.50;2025-03-31;a, b, c, d\nA;2;10115;;2;2025-04-01;\n");
        let text = draft(sandbox, "Price-List.csv");
        for line in [
            "key = [\"article_no\"]",
            "zip = \"ZIP\"",
            "from = \"Stock\", type = \"integer\"",
            "from = \"Price\", type = \"decimal\"",
            "type = \"date\"",
        ] {
            assert!(text.contains(line), "{line}: {text}");
        }
        sandbox.impex("run p.toml Price-List.csv --json").is(0, "2 inserted");
        assert_eq!(
            sandbox.rows("SELECT article_no, zip, stock, price, note_long FROM price_list"),
            ["1|00601|5|1.5|a, b, c, d", "2|10115|-|2|-"]
        );
    });
}

#[test]
fn a_draft_of_a_document_has_its_records_and_their_lists_and_says_what_else_it_saw() {
    let sandbox = Sandbox::sqlite();
    let item = |id: u8| format!("<item id='{id}'><size unit='cm'>4</size><tags><tag>a</tag><tag>b</tag></tags></item>");
    sandbox.write("in.xml", format!("<shop><made>today</made><items>{}{}</items></shop>", item(1), item(2)));
    let text = draft(&sandbox, "in.xml");
    assert!(
        ["at = \"items/item\"", "at = \"tags/tag\"", "size_unit = \"size/@unit\"", "#   made (1)"]
            .iter()
            .all(|line| text.contains(line)),
        "{text}"
    );
    sandbox.impex("run p.toml in.xml --json").is(0, "2 inserted");
    assert_eq!(sandbox.rows("SELECT item_id, value FROM item_tag"), ["1|a", "1|b", "2|a", "2|b"]);
}

#[test]
fn a_draft_of_each_sample_loads_all_of_it() {
    for file in std::fs::read_dir(sample("")).unwrap().map(|entry| entry.unwrap().path().display().to_string()) {
        let sandbox = Sandbox::sqlite();
        let (text, report) = (
            draft(&sandbox, &format!("{file} --from-scratch")),
            sandbox.impex(&format!("run p.toml {file} --json")).succeeds().json,
        );
        assert_eq!(report["records"]["read"], report["records"]["inserted"], "{text}");
        assert!(
            report["unread"].as_object().unwrap().keys().all(|path| text.contains(&format!("#   {path} ("))),
            "{}: {text}",
            report["unread"]
        );
    }
}

#[test]
fn a_draft_can_map_a_file_onto_a_table_that_exists() {
    on_both(|sandbox| {
        sandbox.execute("CREATE TABLE goods (no ID, article_no text UNIQUE, unit_price numeric, colour text)");
        sandbox.write("in.csv", "ArticleNo,Unit Price,Weight\n007,1.5,3\n");
        let text = draft(sandbox, "in.csv --table goods");
        assert!(text.contains("# colour = ") && text.contains("#   Weight (1)"), "{text}");
        sandbox.impex("run p.toml in.csv --json").is(0, "1 inserted");
        assert_eq!(sandbox.rows("SELECT * FROM goods"), ["1|007|1.5|-"]);
        sandbox.impex("init in.csv --table other").fails(2, "has no table `other`");
    });
}

#[test]
fn schema_prints_the_sql_that_a_run_would_need() {
    on_both(|sandbox| {
        let descriptor = "[table.t]\nkey = ['k']\nfields.k = 'k'";
        sandbox.write("p.toml", descriptor);
        sandbox.execute(&sandbox.impex("schema p.toml").succeeds().stdout.replace("IDENTITY", "identity"));
        assert!(sandbox.impex("schema p.toml").stdout.starts_with("--"));
        sandbox.write("p.toml", format!("{descriptor}\nfields.v = 'v'"));
        let sql = sandbox.impex("schema p.toml").stdout;
        let start = if sandbox.is_mysql() {
            "ALTER TABLE `t` ADD `v` longtext "
        } else {
            "ALTER TABLE \"t\" ADD COLUMN \"v\" text;"
        };
        assert!(sql.starts_with(start) && sql.lines().count() == 1, "{sql}");
        assert_eq!(sandbox.tables(), ["t"]);
    });
}

#[test]
fn a_draft_takes_any_names_and_versions_stay_text() {
    on_both(|sandbox| {
        sandbox.write("größen.csv", "Größe,Цена,xmin,Release\nS,1,2,1.1\nM,2,2,1.10\n");
        draft(sandbox, "größen.csv");
        sandbox.impex("run p.toml größen.csv --json").is(0, "2 inserted");
        assert_eq!(sandbox.rows("SELECT größe, цена, xmin_2, \"release\" FROM größen"), ["M|2|2|1.10", "S|1|2|1.1"]);
        let by_key: serde_json::Map<_, _> =
            (0..60).map(|k| (format!("SKU {k}"), serde_json::json!({"stock": 1, "": 2}))).collect();
        sandbox.write("stock.json", serde_json::to_string(&by_key).unwrap());
        assert!(draft(sandbox, "stock.json").contains("name = \"name()\""));
        sandbox.impex("run p.toml stock.json --json").is(0, "60 inserted");
    });
}

#[test]
fn a_draft_also_loads_the_next_file() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("in.csv", "brand_id;sku;price;weight;active\nNOR;A-1;12;0,5 ;WAHR\nVIK;B-2;80;1,25;FALSCH\n");
    assert!(draft(&sandbox, "in.csv").contains("a guess: all are whole"));
    sandbox
        .load("UPDATE", "brand_id;sku;price;weight;active\nNOR;A-1;12,50;1.250;WAHR\nNOR;B-2;80;2;FALSCH\n")
        .succeeds();
    assert_eq!(sandbox.rows("SELECT sku, price, weight, active FROM \"in\""), ["A-1|12.5|1250|1", "B-2|80|2|0"]);
}

#[test]
fn a_draft_keeps_to_the_sku_when_one_comes_twice() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("in.csv", "sku,name,price\nA,Lamp,1\nB,Desk,2\nC,Shelf,3\nA,Light,4\n");
    assert!(draft(&sandbox, "in.csv").contains("key = [\"sku\"]  # a guess by its name: 1 records repeat it"));
}

#[test]
fn a_draft_notices_a_missing_row_of_headings() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("in.csv", "A-1001;Lamp;12.50\nB-1002;Desk;80\n");
    let text = sandbox.impex("init in.csv").says("seems to have no headings").stdout;
    sandbox.write("p.toml", text);
    sandbox.impex("run p.toml in.csv --json").is(0, "2 inserted").has_no_notice();
    sandbox.write("in.csv", "sku,2024,2025\nA-1,12,13\nB-2,80,81\n");
    assert!(!draft(&sandbox, "in.csv").contains("headings = "));
}

#[test]
fn a_draft_for_an_applications_table_is_what_its_owner_would_write() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE brand (id ID, name text UNIQUE); INSERT INTO brand (name) VALUES ('Acme');
             CREATE TABLE item (id uuid PRIMARY KEY NOT NULL, sku text UNIQUE, title text, slug text NOT NULL, kind text NOT NULL,
                 brand_id bigint REFERENCES brand (id), created_at timestamptz NOT NULL, deleted_at timestamptz)",
        );
        let file = "SKU,Title,Brand\nA,Desk lamp,Acme\n";
        sandbox.write("in.csv", file);
        let draft = sandbox.impex("init in.csv --table item").fails(0, "`kind` is required").stdout;
        let completed =
            draft.replace("# kind = \"?\"", "kind.value = \"'lamp'\"").replace("# soft_delete", "soft_delete");
        sandbox.write("p.toml", completed);
        sandbox.load("UPDATE", file).is(0, "1 inserted");
        let stored = "SELECT item.id, created_at, slug, name FROM item JOIN brand ON brand.id = brand_id";
        let first = sandbox.rows(stored);
        assert!(first[0].ends_with("|desk-lamp|Acme"), "{first:?}");
        sandbox.load("UPDATE", &file.replace("Desk", "Table")).is(0, "1 updated");
        sandbox.load("DELETE", file).is(0, "1 deleted");
        assert_eq!(sandbox.rows(stored), first);
    });
}

#[test]
fn records_on_one_line_do_not_get_their_line_for_a_key() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("a.json", r#"[{"c":"red","s":"M"},{"c":"red","s":"M"},{"c":"blue","s":"L"},{"c":"green","s":"S"}]"#);
    sandbox.write("p.toml", sandbox.impex("init a.json").succeeds().stdout);
    sandbox.impex("run p.toml a.json --mode UPDATE --json").is(0, "3 inserted, 1 unchanged");
}
