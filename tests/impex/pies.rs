use serde_json::json;

use crate::support::{Ran, Sandbox, on_both, sample};

pub fn run(sandbox: &Sandbox, options: &str, items: &str) -> Ran {
    sandbox.write("in.xml", format!("<PIES><Items>{items}</Items></PIES>"));
    sandbox.impex(&format!("run pies in.xml --json {options}"))
}

pub fn item(brand: &str, number: &str, rest: &str) -> String {
    format!("<Item><PartNumber>{number}</PartNumber><BrandAAIAID>{brand}</BrandAAIAID>{rest}</Item>\n")
}

fn descriptions(rows: &[(&str, &str)]) -> String {
    let row = |(flag, code): &(&str, &str)| {
        format!("<Description MaintenanceType='{flag}' DescriptionCode='{code}'>text</Description>")
    };
    format!("<Descriptions>{}</Descriptions>", rows.iter().map(row).collect::<String>())
}

#[test]
fn the_sample_loads_strictly_once_the_reference_tables_are_there() {
    on_both(|sandbox| {
        let load = |pipeline: &str, file: &str| {
            sandbox.impex(&format!("run {pipeline} {} --json --mode REPLACE", sample(file)))
        };
        let ran = load("pies --param strict=true", "pies.xml").is(3, "2 inserted, 2 rejected").says("pies-brands");
        assert_eq!(ran.json["scorecard"]["rejects"], json!({"not_found": 2}));
        load("pies-brands", "pies-brands.csv").is(0, "2 inserted");
        load("pies-terminologies", "pies-terminologies.csv").is(0, "2 inserted");
        let ran = load("pies --param strict=true", "pies.xml").is(0, "2 inserted, 2 unchanged");
        assert_eq!([&ran.json["unread"], &ran.json["warnings"]], [&json!({}), &json!(0)]);
        load("pies", "pies.xml").is(0, "4 unchanged");
        assert_eq!(
            sandbox.rows("SELECT clean_part_number, part_number, alliance_product_id FROM pies_item"),
            ["0072KIT|0072-KIT|-", "WB182|wb-18/2|AP-7731"]
        );
        assert_eq!(sandbox.rows("SELECT language FROM pies_description"), ["EN", "FR"]);
        assert_eq!(sandbox.rows("SELECT currency, price FROM pies_price"), ["USD|12.49"]);
        run(sandbox, "", &item("ZXBA", "new", "")).is(0, "1 inserted");
        let ran = run(sandbox, "--param strict=true", &item("ZXBA", "new", "")).is(3, "1 rejected");
        assert_eq!(ran.errors(), ["1|pies_item|ZXBA/NEW|terminology_id||missing"]);
    });
}

#[test]
fn an_item_is_found_by_its_cleaned_number_and_by_sub_brand_only_for_alliance_brands() {
    on_both(|sandbox| {
        let sub = |code: &str| format!("<SubBrandID>{code}</SubBrandID>");
        let items = [
            item("ZXBA", "a-1", &sub("S1")),
            item("ZXBA", "A 1", &sub("S2")),
            item("DMKW", "A1", &sub("S1")),
            item("DMKW", "A1", &sub("S2")),
            item("DMKW", "A2", ""),
            item("ZXBA", "--", ""),
        ];
        let ran =
            run(sandbox, "", &items.concat()).is(3, "3 inserted, 1 updated, 2 rejected").says("needs a sub-brand");
        assert_eq!(ran.json["scorecard"]["changes"], json!({"B15": 1, "B27": 1}));
        assert_eq!(ran.json["scorecard"]["distributions"], json!({"brand": {"DMKW": 2, "ZXBA": 2}}));
    });
}

#[test]
fn maintenance_type_deletes_items_and_rows_and_replace_leaves_what_the_file_says() {
    on_both(|sandbox| {
        let codes = |mode: &str, rows: &[(&str, &str)]| {
            assert_eq!(run(sandbox, &format!("--mode {mode}"), &item("ZXBA", "1", &descriptions(rows))).exit, 0);
            sandbox.rows("SELECT code FROM pies_description")
        };
        codes("UPDATE", &[("A", "DES"), ("A", "EXT"), ("A", "MKT")]);
        assert_eq!(codes("UPDATE", &[("D", "DES"), ("C", "SHO")]), ["EXT", "MKT", "SHO"]);
        assert_eq!(codes("REPLACE", &[("N", "EXT"), ("D", "MKT")]), ["EXT"]);
        let gone = [item("ZXBA", "1", ""), item("ZXBA", "unknown", "")]
            .concat()
            .replace("<Item>", "<Item MaintenanceType='D'>");
        run(sandbox, "", &gone).is(0, "1 deleted, 1 ignored");
        assert!(sandbox.rows("SELECT code FROM pies_description").is_empty());
    });
}

#[test]
fn the_scorecard_counts_promotions_and_duplicates_and_is_kept_with_the_run() {
    on_both(|sandbox| {
        let gtin = |number: &str, gtin: &str| item("ZXBA", number, &format!("<ItemLevelGTIN>{gtin}</ItemLevelGTIN>"));
        run(sandbox, "--param source=INTC", &[gtin("1", "01"), gtin("2", "02")].concat());
        let ran = run(sandbox, "", &[gtin("1", "01"), gtin("3", "02"), gtin("4", "04"), gtin("5", "04")].concat())
            .is(0, "3 inserted, 1 updated");
        assert_eq!(ran.json["scorecard"]["counters"]["promoted_to_pies"], 1);
        assert_eq!(ran.json["scorecard"]["duplicates"], json!({"gtin": {"02": 2, "04": 2}}));
        assert!(sandbox.impex("runs 2").stdout.contains("promoted_to_pies      1"));
        run(sandbox, "--param source=INTC", &gtin("1", "01")).is(0, "1 unchanged");
        assert_eq!(sandbox.rows("SELECT part_number FROM pies_item WHERE source = 'INTC'"), ["2"]);
    });
}

#[test]
fn a_wrong_trailer_count_warns() {
    let sandbox = Sandbox::sqlite();
    sandbox.write(
        "in.xml",
        format!("<PIES><Items>{}</Items><Trailer><ItemCount>2</ItemCount></Trailer></PIES>", item("ZXBA", "1", "")),
    );
    assert_eq!(
        sandbox.impex("run pies in.xml --json").is(0, "1 inserted").says("says that it has 2 records").json["warnings"],
        1
    );
}

#[test]
fn only_writes_the_named_tables_of_stored_records() {
    on_both(|sandbox| {
        let asset = |name: &str| {
            format!(
                "<DigitalAssets><DigitalFileInformation><FileName>{name}</FileName></DigitalFileInformation></DigitalAssets>"
            )
        };
        run(
            sandbox,
            "",
            &item(
                "ZXBA",
                "1",
                &format!("<BrandLabel>kept</BrandLabel>{}{}", descriptions(&[("A", "DES")]), asset("old")),
            ),
        );
        let items = [
            item("ZXBA", "1", &format!("<AvailableDate>bad</AvailableDate>{}", asset("new"))),
            item("ZXBA", "2", &asset("x")),
        ];
        let ran = run(sandbox, "--mode REPLACE --only pies_asset", &items.concat()).is(3, "1 updated, 1 rejected");
        assert_eq!(ran.errors(), ["2|pies_item|ZXBA/2|||not_stored"]);
        let stored = "SELECT brand_label, code, file_name FROM pies_item, pies_description, pies_asset";
        assert_eq!(sandbox.rows(stored), ["kept|DES|new"]);
        run(sandbox, "--only pies_asset", &item("ZXBA", "1", "").replace("<Item>", "<Item MaintenanceType='D'>"))
            .is(0, "1 ignored");
        run(sandbox, "--only pies_asets", "").fails(2, "did you mean `pies_asset`?");
    });
}
