//! The pipelines for other systems' formats, and telling which one reads a file.

use crate::support::{Ran, Sandbox, on_all, on_both, sample};

fn load_sample(sandbox: &Sandbox, pipeline: &str, extension: &str) -> Ran {
    sandbox.impex(&format!("run {pipeline} {} --json", sample(&format!("{pipeline}.{extension}"))))
}

fn load(sandbox: &Sandbox, pipeline: &str, file: &str, text: &str) -> Ran {
    sandbox.write(file, text);
    sandbox.impex(&format!("run {pipeline} {file} --mode UPDATE --json"))
}

fn bmecat_1_2(transaction: &str, body: &str) -> String {
    let header = "<HEADER><CATALOG><LANGUAGE>deu</LANGUAGE><CURRENCY>CHF</CURRENCY></CATALOG></HEADER>";
    format!("<BMECAT version='1.2'>{header}<{transaction} prev_version='0'>{body}</{transaction}></BMECAT>")
}

#[test]
fn each_bmecat_transaction_has_its_own_mode() {
    const PRICES: &str = "SELECT code, amount, currency, lower_bound, valid_to FROM bmecat_price JOIN bmecat_product p ON p.id = bmecat_product_id";
    const TEXTS: &str = "SELECT language, short_description FROM bmecat_text";
    on_all(|sandbox| {
        load_sample(sandbox, "bmecat", "xml").is(0, "5 inserted");
        assert_eq!(
            sandbox.rows(PRICES)[1..],
            ["SAW-300|11.5|EUR|10|2026-12-31T23:59:59Z", "SAW-300|12.9|EUR|1|2026-12-31T23:59:59Z"]
        );
        let price = |code: &str| {
            format!(
                "<ARTICLE mode='update'><SUPPLIER_AID>{code}</SUPPLIER_AID><ARTICLE_PRICE_DETAILS>
                 <DATETIME type='valid_end_date'><DATE>2027-06-30</DATE><TIME>12:00:00</TIME><TIMEZONE>+02:00</TIMEZONE></DATETIME>
                 <ARTICLE_PRICE price_type='net_list'><PRICE_AMOUNT>14</PRICE_AMOUNT></ARTICLE_PRICE>
                 </ARTICLE_PRICE_DETAILS></ARTICLE>"
            )
        };
        let prices = bmecat_1_2("T_UPDATE_PRICES", &(price("SAW-300") + &price("UNKNOWN")));
        load(sandbox, "bmecat", "prices.xml", &prices).is(3, "1 updated, 1 rejected").says("cannot add a product");
        assert_eq!(sandbox.rows(PRICES), ["BLADE-300|4.2|EUR|-|-", "SAW-300|14|CHF|-|2027-06-30T10:00:00Z"]);
        assert_eq!(sandbox.rows(TEXTS), ["deu|Bügelsäge", "deu|Sägeblatt", "eng|Hacksaw"]);

        let products = bmecat_1_2(
            "T_UPDATE_PRODUCTS",
            "<ARTICLE mode='update'><SUPPLIER_AID>SAW-300</SUPPLIER_AID><ARTICLE_DETAILS><DESCRIPTION_SHORT>Säge</DESCRIPTION_SHORT></ARTICLE_DETAILS></ARTICLE>
             <ARTICLE mode='delete'><SUPPLIER_AID>BLADE-300</SUPPLIER_AID></ARTICLE>
             <ARTICLE mode='new'><SUPPLIER_AID>FILE-8</SUPPLIER_AID></ARTICLE>
             <ARTICLE_TO_CATALOGGROUP_MAP mode='delete'><ART_ID>SAW-300</ART_ID><CATALOG_GROUP_ID>10</CATALOG_GROUP_ID></ARTICLE_TO_CATALOGGROUP_MAP>
             <ARTICLE_TO_CATALOGGROUP_MAP mode='new'><ART_ID>FILE-8</ART_ID><CATALOG_GROUP_ID>10</CATALOG_GROUP_ID></ARTICLE_TO_CATALOGGROUP_MAP>",
        );
        load(sandbox, "bmecat", "products.xml", &products).is(0, "2 inserted, 1 updated, 2 deleted");
        assert_eq!(sandbox.rows(TEXTS), ["deu|Säge"]);
        let mapped = "SELECT code, group_code FROM bmecat_product_group JOIN bmecat_product p ON p.id = product_id";
        assert_eq!(sandbox.rows(mapped), ["FILE-8|10"]);
    });
}

#[test]
fn the_manual_s_query_finds_the_parts_that_fit_and_an_application_is_deleted_by_what_it_says() {
    let manual = include_str!("../../docs/reference/standards.md");
    let query = manual.split("```sql\n").nth(1).unwrap().split(";\n```").next().unwrap();
    on_all(|sandbox| {
        load_sample(sandbox, "pies", "xml").succeeds();
        load_sample(sandbox, "aces", "xml").is(0, "2 inserted");
        assert_eq!(sandbox.rows(query), ["ZXBA|wb-18/2|1684|22|1"]);
        assert_eq!(sandbox.rows(&query.replace("310", "311")), [""; 0]);
        let added = std::fs::read_to_string(sample("aces.xml")).unwrap();
        let deleted = added.replace(r#"action="A" id="1""#, r#"action="D" id="9""#);
        load(sandbox, "aces", "update.xml", &deleted).is(0, "1 unchanged, 1 deleted");
        assert_eq!(sandbox.rows(query), [""; 0]);
    });
}

#[test]
fn a_google_feed_is_the_same_as_rss_atom_or_a_table() {
    let fields = "<g:id>A-1</g:id><g:price>12.50 EUR</g:price><g:additional_image_link>a.jpg</g:additional_image_link>
                  <g:additional_image_link>b.jpg</g:additional_image_link>";
    let rss = format!(
        "<rss xmlns:g='g'><channel><item><title>Pot</title><link>https://tea.example/a</link>{fields}</item></channel></rss>"
    );
    let atom = format!(
        "<feed xmlns:g='g'><entry><id>tag:tea.example,2026:1</id><title>Pot</title><link href='https://tea.example/a'/>{fields}</entry></feed>"
    );
    let table =
        "id\ttitle\tlink\tprice\tadditional image link\nA-1\tPot\thttps://tea.example/a\t12.50 EUR\ta.jpg,b.jpg\n";
    on_both(|sandbox| {
        load(sandbox, "google-merchant", "rss.xml", &rss).is(0, "1 inserted");
        assert_eq!(sandbox.rows("SELECT offer_id, price, currency FROM google_product"), ["A-1|12.5|EUR"]);
        load(sandbox, "google-merchant", "atom.xml", &atom).is(0, "1 unchanged");
        load(sandbox, "google-merchant", "table.tsv", table).is(0, "1 unchanged");
    });
}

#[test]
fn the_shops_cells_are_read_as_those_shops_mean_them() {
    let sandbox = Sandbox::sqlite();
    let load =
        |pipeline: &str| sandbox.impex(&format!("run {pipeline} {} --mode UPDATE", sample(&format!("{pipeline}.csv"))));
    load("magento-products").succeeds();
    assert!(sandbox.rows("SELECT path FROM magento_category").contains(&"Root/Tableware/Pots, jugs".into()));
    assert_eq!(sandbox.rows("SELECT sku, options FROM magento_variation"), ["POT-L|size=L", "POT-S|size=S"]);
    assert_eq!(
        sandbox.rows("SELECT store_view, name FROM magento_product WHERE sku = 'POT'"),
        ["-|Teapot", "de|Teekanne"]
    );
    let care = "SELECT additional_attributes ->> 'care' FROM magento_product WHERE sku = 'POT-S'";
    assert_eq!(sandbox.rows(care), ["Rinse, then dry"]);
    load("woocommerce-products").succeeds();
    assert_eq!(
        sandbox.rows("SELECT code, published, stock, has_parents_stock FROM woocommerce_product"),
        ["POT-BLUE|1|-|1", "POT|1|20|0", "id:13|-1|-2|0"]
    );
    load("akeneo-products").succeeds();
    let values = sandbox.rows("SELECT attribute, locale, channel, currency, part FROM akeneo_value");
    for expected in
        ["description|en_US|print|-|-", "release_date|-|ecommerce|-|-", "price|-|-|EUR|-", "weight|-|-|-|unit"]
    {
        assert!(values.contains(&expected.into()), "{values:?}");
    }
}

#[test]
fn no_password_reaches_the_database() {
    let sandbox = Sandbox::sqlite();
    for pipeline in ["users", "customers"] {
        assert!(std::fs::read_to_string(sample(&format!("{pipeline}.xml"))).unwrap().contains("never-stored"));
        sandbox.impex(&format!("run {pipeline} {} --mode UPDATE", sample(&format!("{pipeline}.xml")))).succeeds();
    }
    let stored = format!("{:?}", sandbox.data());
    assert!(stored.contains("buyer@cafe.example") && !stored.contains("never-stored"));
}

#[test]
fn a_draft_extends_the_pipeline_that_reads_the_file() {
    let sandbox = Sandbox::sqlite();
    for file in
        ["aces.xml", "bmecat.xml", "pies.xml", "products.xml", "users.xml", "orders.json", "magento-products.csv"]
    {
        let draft = sandbox.impex(&format!("init {}", sample(file))).succeeds().stdout;
        assert!(draft.contains(&format!("extends = \"{}\"", file.split('.').next().unwrap())), "{draft}");
        sandbox.write("p.toml", draft);
        sandbox.impex(&format!("run p.toml {}", sample(file))).succeeds();
    }
    assert!(
        !sandbox.impex(&format!("init {} --from-scratch", sample("aces.xml"))).succeeds().stdout.contains("extends")
    );
    sandbox.write("own.csv", "sku,name,price\nA,Pot,2\n");
    assert!(!sandbox.impex("init own.csv").succeeds().stdout.contains("extends"));
}

#[test]
fn a_run_that_finds_no_record_says_which_pipeline_fits() {
    let sandbox = Sandbox::sqlite();
    for (tried, file) in [
        ("pies", "aces.xml"),
        ("promotions", "orders.json"),
        ("products", "bmecat.xml"),
        ("shopify-products", "magento-products.csv"),
    ] {
        let ran = sandbox.impex(&format!("run {tried} {} --mode UPDATE", sample(file)));
        ran.says(&format!("the pipeline `{}` fits this file", file.split('.').next().unwrap()));
    }
}

#[test]
fn an_extension_of_a_pipeline_that_leaves_rows_to_another_is_told_so() {
    let sandbox = Sandbox::sqlite();
    let file = sample("price-lists.csv");
    sandbox.write("p.toml", "extends = 'price-lists'");
    sandbox.impex(&format!("run p.toml {file} --mode OMIT")).says("what `p` adds does not apply");
    sandbox.write("p.toml", sandbox.impex(&format!("init {file}")).succeeds().stdout);
    sandbox.impex(&format!("run p.toml {file} --json")).is(0, "3 inserted");
}
