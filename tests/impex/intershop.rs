use crate::support::{Ran, Sandbox, on_all, on_both, sample};

fn run(sandbox: &Sandbox, pipeline: &str, options: &str, records: &str) -> Ran {
    sandbox.write("in.xml", format!("<enfinity xmlns:dt='dt'>{records}</enfinity>"));
    sandbox.impex(&format!("run {pipeline} in.xml --json --mode {options}"))
}

fn load_samples(sandbox: &Sandbox, mode: &str) -> [Ran; 4] {
    let runs = [("categories --unit tea-shop", "categories"), ("products", "products"), ("price-lists", "price-lists")];
    let [a, b, c] = runs
        .map(|(pipeline, file)| sandbox.impex(&format!("run {pipeline} {}.xml --json --mode {mode}", sample(file))));
    [a, b, c, sandbox.impex(&format!("run products {} --json --mode UPDATE", sample("product-categories.xml")))]
}

#[test]
fn the_samples_load_whole_and_a_second_run_writes_no_row() {
    on_all(|sandbox| {
        for ran in load_samples(sandbox, "INITIAL") {
            assert_eq!((ran.exit, &ran.json["unread"]), (0, &serde_json::json!({})), "{}", ran.stderr);
        }
        for table in sandbox.tables().iter().filter(|table| !table.starts_with("impex_")) {
            for event in ["INSERT", "UPDATE", "DELETE"] {
                sandbox.execute(&match sandbox.is_postgres() {
                    _ if sandbox.is_mysql() => format!("CREATE TRIGGER no_{event}_{table} BEFORE {event} ON {table} FOR EACH ROW SIGNAL SQLSTATE '45000'"),
                    true => format!("CREATE OR REPLACE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''written''; END'; CREATE TRIGGER no_{event} BEFORE {event} ON {table} EXECUTE FUNCTION stop()"),
                    false => format!("CREATE TRIGGER no_{event}_{table} BEFORE {event} ON {table} BEGIN SELECT RAISE(ABORT, 'written'); END"),
                });
            }
        }
        for ran in ["UPDATE", "REPLACE"].into_iter().flat_map(|mode| load_samples(sandbox, mode)) {
            let read = ran.json["records"]["read"].clone();
            ran.is(0, &format!("{read} unchanged"));
        }
    });
}

#[test]
fn category_assignments_survive_replace_unless_the_file_gives_the_list() {
    on_both(|sandbox| {
        run(sandbox, "categories", "UPDATE", "<category name='C1'/><category name='C2'/>");
        let assign = |mode: &str, links: &str| {
            assert_eq!(run(sandbox, "products", mode, &format!("<product sku='A'>{links}</product>")).exit, 0);
            sandbox.rows("SELECT name FROM product_category JOIN category ON category.id = category_id")
        };
        assign("UPDATE", "<category-links><category-link name='C1'/></category-links>");
        assert_eq!(assign("UPDATE", "<category-links><category-link name='C2'/></category-links>"), ["C1", "C2"]);
        assert_eq!(assign("REPLACE", ""), ["C1", "C2"]);
        assert_eq!(
            assign("UPDATE", "<category-links import-mode='REPLACE'><category-link name='C2'/></category-links>"),
            ["C2"]
        );
        assert!(assign("REPLACE", "<category-links/>").is_empty());
    });
}

#[test]
fn deleting_a_category_frees_its_children_and_its_products() {
    on_both(|sandbox| {
        load_samples(sandbox, "UPDATE");
        run(sandbox, "categories", "DELETE --unit tea-shop", "<category name='tea'/>")
            .is(0, "1 deleted")
            .relations("1 removed");
        assert_eq!(sandbox.rows("SELECT name FROM category WHERE parent_id IS NULL"), ["green-tea", "tea-shop"]);
        assert_eq!(sandbox.rows("SELECT count(*) FROM product_category"), ["2"]);
    });
}

#[test]
fn attributes_are_typed_and_their_values_edited_one_by_one_on_request() {
    on_both(|sandbox| {
        let attribute = |rest: &str| {
            run(
                sandbox,
                "products",
                "UPDATE",
                &format!(
                    "<product sku='A'><custom-attributes><custom-attribute name='x' {rest}</custom-attribute></custom-attributes></product>"
                ),
            )
        };
        let stored = || {
            sandbox.rows("SELECT a.value, integer_value, v.value FROM product_attribute a LEFT JOIN product_attribute_value v ON product_attribute_id = a.id")
        };
        attribute("dt:dt='int'>5").is(0, "1 inserted");
        assert_eq!(stored(), ["5|5|-"]);
        attribute("dt:dt='int'>five").is(3, "1 rejected");
        attribute("dt:dt='string'><value>a</value><value>b</value>").is(0, "1 updated");
        assert_eq!(stored(), ["-|-|a", "-|-|b"]);
        attribute("dt:dt='string'><value update-mode='DELETE'>a</value><value update-mode='ADD'>c</value>");
        assert_eq!(stored(), ["-|-|b", "-|-|c"]);
        attribute("dt:dt='string'>one");
        assert_eq!(stored(), ["one|-|-"]);
    });
}

#[test]
fn a_variation_has_one_master_and_replace_takes_it_over() {
    on_both(|sandbox| {
        let master = |sku: &str| {
            format!(
                "<product sku='{sku}'><variations><mastered-products><mastered-product sku='V'/></mastered-products></variations></product>"
            )
        };
        let masters = || sandbox.rows("SELECT sku FROM product_variation JOIN product ON product.id = product_id");
        let ran = run(
            sandbox,
            "products",
            "UPDATE --set Bulker.NumberThreads=1",
            &format!("{}{}<product sku='V'/>", master("M2"), master("M1")),
        );
        assert_eq!(
            ran.is(3, "3 inserted").relations("1 added, 1 rejected").errors(),
            ["1|product_variation|default/M1|variation_id||taken"]
        );
        run(sandbox, "products", "REPLACE", &master("M1")).relations("1 added, 1 removed");
        run(sandbox, "products", "REPLACE", "<product sku='M1'/>").is(0, "1 unchanged");
        assert_eq!(masters(), ["M1"]);
        run(sandbox, "products", "REPLACE", "<product sku='M1'><variations/></product>").is(0, "1 updated");
        assert!(masters().is_empty());
    });
}

#[test]
fn a_link_to_the_product_itself_fails_its_relations_even_in_omit() {
    let sandbox = Sandbox::sqlite();
    let product = "<product sku='A'><product-links><product-link sku='A'/></product-links></product>";
    run(&sandbox, "products", "OMIT", product).is(3, "1 omitted").relations("1 rejected");
    run(&sandbox, "products", "UPDATE", product)
        .is(3, "1 inserted")
        .relations("1 rejected")
        .says("cannot link to itself");
}

#[test]
fn price_list_entries_follow_their_list() {
    on_both(|sandbox| {
        load_samples(sandbox, "UPDATE");
        let list = |mode: &str, entries: &str| {
            format!("<product-price-list id='cafes' priceType='ES_SalePrice' {mode}>{entries}</product-price-list>")
        };
        let entry = "<product-price-list-entry sku='00601' import-mode='DELETE'/>";
        run(sandbox, "price-lists", "UPDATE", &list("", entry)).is(0, "1 unchanged, 1 deleted");
        assert_eq!(sandbox.rows("SELECT quantity, value FROM price_scale_step"), ["6|15"]);
        run(
            sandbox,
            "price-lists",
            "UPDATE",
            &list("import-mode='DELETE'", "<product-price-list-entry sku='POT-BLUE'/>"),
        )
        .is(0, "1 deleted, 1 ignored");
        assert_eq!(
            sandbox.rows("SELECT (SELECT count(*) FROM price_list_entry), count(*) FROM price_scale_step"),
            ["0|0"]
        );
    });
}
