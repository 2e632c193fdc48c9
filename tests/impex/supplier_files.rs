//! Tables with other headings, rows that are no records, and values as people write them.

use crate::support::{Ran, Sandbox};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', name = 'name', price = { type = 'decimal' } }";
const ROWS: &str = "SELECT sku, name, price FROM item";

fn sandbox_with(source: &str) -> Sandbox {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", format!("[source]\n{source}\n{ITEM}"));
    sandbox
}

fn run_rejects(sandbox: &Sandbox, ran: &Ran, mend: (&str, &str)) -> Ran {
    sandbox.load("UPDATE", &ran.file("rejects").replace(mend.0, mend.1))
}

#[test]
fn each_way_of_writing_a_table_gives_the_same_rows_and_no_notice() {
    let files = [
        ("", "sku;name;price\nA;Lamp, \"red\";12,50 €;\nB;Desk;7- €;\n"),
        ("", "sku, name, price\r\nA, \"Lamp, \"\"red\"\"\", 12.5\r\nB, \"Desk\", '-7\x1a"),
        ("escape = '\\'", "sku,name,price\nA,\"Lamp, \\\"red\\\"\",12.5\nB,Desk,-7\n"),
        ("headings = ['name', 'sku', 'price']", "Lamp, \"red\"|A|12.5\nDesk|B|-7\n"),
        (
            "heading_rows = 2\nrename = { 'price net' = 'price' }\nignore = 'price gross'",
            "March\nsku;name;price;\n;;net;gross\nA;Lamp, \"red\";12.5;1\nB;Desk;-7;1\n",
        ),
        ("skip_last = 2", "sku;name;price\nA;Lamp, \"red\";12.5\nB;Desk;-7\n\nTotal;;9\nEND\n"),
        (
            "rename = { 'Art.-Nr.' = 'sku' }\nignore = 'sku'",
            "sku;ART.-NR.;name;price\n1;A;Lamp, \"red\";12.5\n2;B;Desk;-7\n",
        ),
    ];
    for (source, file) in files {
        let sandbox = sandbox_with(source);
        sandbox.load("UPDATE", file).is(0, "2 inserted").has_no_notice();
        assert_eq!(sandbox.rows(ROWS), ["A|Lamp, \"red\"|12.5", "B|Desk|-7"], "{file}");
        for export in ["out.csv", "out.xlsx"] {
            sandbox.impex(&format!("export p.toml -o {export}")).succeeds();
            sandbox.impex(&format!("run p.toml {export} --mode REPLACE --json")).is(0, "2 unchanged").has_no_notice();
        }
        let ran = sandbox.load("UPDATE", &file.replace("Desk", "D\0")).is(3, "1 unchanged, 1 rejected");
        run_rejects(&sandbox, &ran, ("D\0", "Desk")).is(0, "1 unchanged").has_no_notice();
    }
}

#[test]
fn the_command_line_takes_lists_and_pairs() {
    let sandbox = sandbox_with("");
    let options =
        "--source headings=id,name,cost --source rename=id=sku,cost=price --source null=N/A,\\N --source skip_last=1";
    sandbox.load(&format!("UPDATE {options}"), "A,\\N,N/A\nEND,,\n").is(0, "1 inserted").has_no_notice();
    assert_eq!(sandbox.rows(ROWS), ["A|-|-"]);
    sandbox.load("UPDATE", "sku,name,price\nA,x,N/A\n").is(3, "1 rejected").says("source.null");
}

#[test]
fn headings_that_are_unread_repeated_or_lacking_are_told() {
    let sandbox = sandbox_with("");
    let ran = sandbox.load("UPDATE", "sku,name,amount,colour\nA,x,1,red\n").succeeds();
    ran.says("there is no heading `price`; if `amount` is meant").says("the columns `amount`, `colour` are not read");
    sandbox.load("UPDATE", "sku,name,price,Price\nA,x,1,2\n").says("`Price` is not read");
    sandbox.load("UPDATE", "sku,name,price,price\nA,x,1,2\n").says("`price` is repeated over 2 columns");
    sandbox.load("UPDATE", "sku,name\nA,x\n").says("there is no heading `price`");
    sandbox.load("UPDATE --source optional=price", "sku,name\nA,x\n").has_no_notice();
    sandbox.load("UPDATE --source optional=*", "sku,name,prize\nA,x,1\n").says("if `prize` is meant");
    sandbox.load("DELETE", "sku\nA\n").is(0, "1 deleted").has_no_notice();
    sandbox.write("p.toml", ITEM.replace("name = 'name'", "name = 'price[2]'"));
    sandbox.load("UPDATE", "sku,price,price\nA,1,2\n").has_no_notice();
    assert_eq!(sandbox.rows(ROWS), ["A|2|1"]);
}

#[test]
fn totals_are_left_out_where_they_add_up_and_refused_where_they_do_not() {
    let sandbox = sandbox_with("");
    let file = "sku;name;price\nA;x;1,10\nB;x;2,20\nSumme Lampen;;3,30\nTOTAL;Oil;4\nGesamt:;;7,30\n";
    sandbox.load("UPDATE --prune", file).is(0, "3 inserted").says("2 rows from line 4 on are left out as totals");
    sandbox.load("UPDATE", "sku,price\nTOTAL,4\nA,1.1\nSum,99\n").is(3, "2 unchanged, 1 rejected").says("skip_last=1");
}

#[test]
fn files_that_were_joined_load_only_while_their_headings_agree() {
    let sandbox = sandbox_with("");
    let first = "sku,name,price\nA,x,1\n";
    sandbox
        .load("UPDATE", &format!("{first}\u{feff}\"SKU\",name,price\nname,y,2\n"))
        .is(0, "2 inserted")
        .says("come again");
    sandbox
        .load("UPDATE", &format!("{first}name,sku,price\ny,B,2\n"))
        .is(1, "1 unchanged")
        .says("other headings start here");
    let above = "sku,name,cost\nB,y,2\nC,z,3\nsku,name,price\nA,x,1\n";
    sandbox.load("UPDATE --prune --max-prune 5", above).fails(1, "2 rows above the headings look like records");
}

#[test]
fn a_dot_beside_semicolons_needs_proof_and_its_reject_file_keeps_the_verdict() {
    let sandbox = sandbox_with("");
    sandbox
        .load("UPDATE", "sku;name;price\nA;x;980\nB;x;1.250\n")
        .is(3, "1 inserted, 1 rejected")
        .says("source.decimal");
    let ran = sandbox.load("UPDATE", "sku;name;price\nA;x;9.5\nB;\0;1.250\n").is(3, "1 updated, 1 rejected");
    run_rejects(&sandbox, &ran, ("\0", "x")).is(0, "1 inserted");
    assert_eq!(sandbox.rows(ROWS), ["A|x|9.5", "B|x|1.25"]);
    let ran =
        sandbox.load("UPDATE", "sku,name,price\nA,x,\"9,50 $\"\nC,Kühler,1.250\n").is(3, "1 unchanged, 1 rejected");
    assert!(ran.file("rejects").starts_with('\u{feff}'));
    run_rejects(&sandbox, &ran, ("ü", "ue")).is(3, "1 rejected").says("source.decimal");
}

#[test]
fn amounts_in_different_currencies_are_not_stored_as_alike() {
    let ran = sandbox_with("").load("UPDATE", "sku,name,price\nA,x,12.50 €\nB,x,$3\nC,x,4\n");
    ran.is(3, "1 inserted, 2 rejected").says("different currencies");
}

#[test]
fn a_byte_that_the_named_encoding_lacks_refuses_its_row() {
    let sandbox = sandbox_with("encoding = 'shift_jis'");
    sandbox.write("in.csv", b"sku,name,price\nA,\xff,1\nB,\x82\xa0,2\n");
    sandbox.impex("run p.toml in.csv --mode UPDATE --json").is(3, "1 inserted, 1 rejected").says("source.encoding");
    assert_eq!(sandbox.rows(ROWS), ["B|あ|2"]);
}
