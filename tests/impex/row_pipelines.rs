//! The shipped pipelines that read rows.

use crate::support::{on_both, sample};

#[test]
fn member_products_are_stamped_only_when_they_change_and_unmapped_lines_are_set_aside() {
    on_both(|sandbox| {
        let load = |pipeline: &str, file: &str, options: &str| {
            sandbox.impex(&format!("run {pipeline} {file} --json --mode UPDATE {options}"))
        };
        load("member-products", &sample("member-products.csv"), "").is(3, "3 unmapped");
        load("member-line-codes", &sample("member-line-codes.csv"), "").is(0, "2 inserted");
        load("member-products", &sample("member-products.csv"), "--param user=ann --param now=2027-01-01")
            .is(0, "3 inserted");
        assert_eq!(sandbox.rows("SELECT line_code FROM member_manufacturer"), ["CLP", "RNW"]);

        sandbox.write("in.csv", "LINE;part_no;QOH\nrnw;WB-18/2;41\nRNW;0072-KIT;3\nXXX;1;1\nRNW;;1\nRNW;\"2;1\n;3;1\n");
        let ran = load("member-products", "in.csv", "--param member=M100 --param user=bob")
            .is(3, "1 updated, 1 unchanged, 1 unmapped, 3 rejected");
        assert_eq!([ran.file("unmapped").lines().count(), ran.file("rejects").lines().count()], [2, 4]);
        let stored =
            "SELECT clean_part_number, brand, imported_by, imported_at = '2027-01-01T00:00:00Z' FROM member_product";
        assert_eq!(sandbox.rows(stored), ["0072KIT|ZXBA|ann|1", "18B|ZXBB|ann|1", "WB182|ZXBA|bob|0"]);
    });
}

#[test]
fn several_shopify_rows_make_one_product_which_is_refused_whole() {
    on_both(|sandbox| {
        let text = std::fs::read_to_string(sample("shopify-products.csv")).unwrap();
        let load = |mode: &str, text: &str| {
            sandbox.write("in.csv", text);
            sandbox.impex(&format!("run shopify-products in.csv --json --mode {mode}"))
        };
        let ran = load("UPDATE", &text.replace("POT-SAND,34.90", "POT-SAND,dear")).is(3, "1 inserted, 1 rejected");
        assert_eq!(ran.errors(), ["3|shopify_variant|default/teapot|price|dear|invalid_value"]);
        load("UPDATE", &ran.file("rejects").replace(",dear,", ",34.90,")).is(0, "1 inserted");
        load("REPLACE", &text).is(0, "2 unchanged");
        load("UPDATE", &text.replace("kitchen, gift", "gift")).is(0, "1 updated, 1 unchanged");
        assert_eq!(sandbox.rows("SELECT title FROM shopify_product"), ["Sencha, 100 g", "Stoneware teapot"]);
        assert_eq!(sandbox.rows("SELECT sku FROM shopify_variant"), ["00601", "POT-BLUE", "POT-SAND"]);
        assert_eq!(sandbox.rows("SELECT position FROM shopify_image"), ["1", "2", "3"]);
        assert_eq!(sandbox.rows("SELECT tag FROM shopify_tag"), ["gift", "tea"]);
    });
}

#[test]
fn a_price_list_in_csv_fills_the_same_tables_as_one_in_xml() {
    on_both(|sandbox| {
        let load = |file: &str, options: &str| {
            sandbox.impex(&format!("run price-lists {} --json --mode REPLACE {options}", sample(file)))
        };
        assert_eq!(load("price-lists.csv", "").is(0, "3 inserted").json["unread"], serde_json::json!({}));
        let steps = "SELECT sku, currency, kind, quantity, value FROM price_scale_step
                     JOIN price_scale ON price_scale.id = price_scale_id JOIN price_list_entry e ON e.id = price_list_entry_id";
        let expected = [
            "00601|EUR|fixed-price-entry|1|7.5",
            "00601|EUR|fixed-price-entry|24|6.8",
            "00601|USD|fixed-price-entry|1|8.1",
            "POT-BLUE|EUR|relative-price-entry|6|10",
        ];
        assert_eq!(sandbox.rows(steps), expected);
        load("price-lists.xml", "").is(0, "4 inserted");
        load("price-lists.csv", "--set BatchSize=1").is(0, "3 unchanged");
        assert_eq!(sandbox.rows("SELECT customer FROM price_list_customer"), ["C-1042", "C-2001"]);
    });
}
