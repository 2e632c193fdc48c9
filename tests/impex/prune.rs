use crate::support::{Sandbox, on_both, sample};

const ITEM: &str = r#"
[table.item]
key = ["shop", "no"]
fields = { shop = { param = "unit" }, no = { type = "integer" }, n = { type = "integer" } }
"#;

fn file(numbers: std::ops::Range<u32>, rest: &str) -> String {
    format!("no,n\n{}{rest}", numbers.map(|no| format!("{no},1\n")).collect::<String>())
}

fn count(sandbox: &Sandbox) -> Vec<String> {
    sandbox.rows("SELECT shop, count(*) FROM item GROUP BY shop")
}

#[test]
fn pruning_deletes_what_the_files_do_not_name_within_the_unit() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE --unit other", &file(0..20, ""));
        sandbox.load("UPDATE", &file(0..20, ""));
        let before = sandbox.data();
        for options in ["--dry-run", ""] {
            assert_eq!(sandbox.data(), before);
            let ran = sandbox.load(&format!("UPDATE --prune {options}"), &file(3..20, "2,rejected\n"));
            assert_eq!(ran.is(3, "17 unchanged, 1 rejected").json["pruned"], 2);
        }
        assert_eq!(count(sandbox), ["default|18", "other|20"]);
        sandbox.impex("undo 3 --json").is(0, "2 inserted");
        assert_eq!(sandbox.data(), before);
    });
}

#[test]
fn pruning_refuses_whenever_the_files_may_be_incomplete() {
    on_both(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE", &file(0..20, ""));
        let cases = [
            (file(3..20, ""), "", "3 of 20 records of `item` would go, and --max-prune is 10%"),
            (file(2..20, ""), "--max-prune 1", "--max-prune is 1"),
            (file(1..20, "zero,1\n"), "", "the key at in.csv:21 cannot be read"),
            (file(1..20, "0,1,1\n"), "", "the key at in.csv:21 cannot be read"),
            (file(0..0, ""), "--max-prune 100%", "no records"),
            (file(0..0, ""), "--max-prune 100% --allow-empty", "the files have no records"),
        ];
        for (file, options, message) in cases {
            sandbox.load(&format!("UPDATE --prune {options}"), &file).fails(1, message);
            assert_eq!(count(sandbox), ["default|20"], "{message}");
        }
        sandbox.write("in.csv", file(3..20, ""));
        assert_eq!(sandbox.impex("resume 2 --max-prune 3 --json").is(0, "17 unchanged").json["pruned"], 3);
    });
}

#[test]
fn a_pies_file_prunes_only_its_own_brands() {
    on_both(|sandbox| {
        let item = |brand: &str, part: &str| {
            format!("<Item><PartNumber>{part}</PartNumber><BrandAAIAID>{brand}</BrandAAIAID></Item>")
        };
        let run = |items: &str, options: &str| {
            sandbox.write("in.xml", format!("<PIES><Items>{items}</Items></PIES>"));
            sandbox.impex(&format!("run pies in.xml --json {options}"))
        };
        sandbox.impex(&format!("run pies {}", sample("pies.xml")));
        run(&[item("AAAA", "1"), item("AAAA", "2"), item("CCCC", "2")].concat(), "").is(0, "3 inserted");
        assert_eq!(run(&item("AAAA", "1"), "--prune --max-prune 1").is(0, "1 unchanged").json["pruned"], 1);
        run("<Item><PartNumber>3", "--prune --max-prune 100%").fails(1, "in.xml");
        run(&[item("AAAA", "1"), item("CCCC", "2")].concat(), "").is(0, "2 unchanged");
    });
}
