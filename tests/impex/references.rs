use crate::support::on_both;

const TREE: &str = r#"
[table.node]
key = ["code"]
mode = "mode"
fields = { code = "code", parent_id = { ref = "node", match = { code = "parent" } } }
"#;

const PARENTS: &str = "SELECT node.code, parent.code FROM node LEFT JOIN node parent ON parent.id = node.parent_id";

fn with_brand(missing: &str) -> String {
    format!(
        "[table.item]\nkey = ['sku']\n[table.item.fields]\nsku = 'sku'\nbrand_id = {{ lookup = 'brand', match = {{ code = 'brand' }}, missing = '{missing}' }}"
    )
}

#[test]
fn forward_references_and_rings_resolve() {
    on_both(|sandbox| {
        sandbox.write("p.toml", TREE);
        sandbox.load("INITIAL", "code,parent\nB,A\nA,\nX,Y\nY,X\n").is(0, "4 inserted").relations("3 added");
        assert_eq!(sandbox.rows(PARENTS), ["A|-", "B|A", "X|Y", "Y|X"]);
        sandbox
            .load("UPDATE", "code,parent\nB,X\nX,\nY,X\n")
            .is(0, "2 updated, 1 unchanged")
            .relations("1 updated, 1 removed");
    });
}

#[test]
fn equal_values_find_each_reference_its_own_target_in_every_batch() {
    on_both(|sandbox| {
        let descriptor = r#"
            [table.node]
            key = ["code"]
            [table.node.fields]
            code = "code"
            alias = "alias"
            parent_id = { ref = "node", match = { code = { value = "alias | upper" } } }
            namesake_id = { ref = "node", match = { alias = "namesake" } }
        "#;
        sandbox.write("p.toml", descriptor);
        let file = "code,alias,namesake\nA,B,A\nB,A,A\nC,a,B\nD,b,A\n";
        sandbox.load("UPDATE --set BatchSize=1", file).is(0, "4 inserted").relations("8 added");
        assert_eq!(sandbox.rows(PARENTS), ["A|B", "B|A", "C|A", "D|B"]);
        assert_eq!(sandbox.rows(&PARENTS.replace("parent_id", "namesake_id")), ["A|B", "B|B", "C|A", "D|B"]);
    });
}

#[test]
fn a_target_that_a_refused_record_created_is_not_found_again() {
    on_both(|sandbox| {
        let descriptor = r#"
            [table.node]
            key = ["code"]
            fields.code = "code"
            [table.edge]
            parent = "node"
            key = ["to_id"]
            fields.to_id = { ref = "node", match = { code = "to" } }
            fields.via_id = { lookup = "node", match = { code = "via" }, missing = "create" }
            fields.n = "n"
        "#;
        sandbox.write("p.toml", descriptor);
        sandbox.execute(
            "CREATE TABLE edge (id ID, node_id bigint, to_id bigint, via_id bigint, n text CHECK (n <> 'no'))",
        );
        let ran = sandbox.load("UPDATE", "code,to,via,n\nA,N,N,no\nB,N,,\nC,B,N,no\n");
        assert_eq!(sandbox.rows("SELECT code FROM node"), ["A", "B", "C"]);
        assert!(sandbox.rows("SELECT to_id FROM edge").is_empty(), "{:?}", ran.errors());
    });
}

#[test]
fn every_data_pass_comes_before_any_relation_pass() {
    on_both(|sandbox| {
        sandbox.write("p.toml", TREE);
        sandbox.write("1.csv", "code,parent\nB,A\n");
        sandbox.write("2.csv", "code\nA\n");
        sandbox.impex("run p.toml 1.csv 2.csv --mode UPDATE --json").is(0, "2 inserted").relations("1 added");
    });
}

#[test]
fn an_unresolved_reference_keeps_what_is_stored_and_the_relation_pass_mends_it() {
    on_both(|sandbox| {
        sandbox.write("p.toml", TREE);
        sandbox.load("UPDATE", "code,parent\nB,A\nA,\n");
        let ran = sandbox.load("REPLACE", "code,parent\nB,Z\n").is(3, "1 unchanged").relations("1 unresolved");
        assert_eq!(ran.errors(), ["2|node|B|parent_id|Z|unresolved"]);
        sandbox.load("UPDATE --pass data", "code,parent\nZ,A\n").is(0, "1 inserted").relations("");
        assert_eq!(sandbox.rows(PARENTS), ["A|-", "B|A", "Z|-"]);
        let ran = sandbox.load("UPDATE --pass relations", "code,parent\nB,Z\nN,A\n").is(3, "1 updated, 1 rejected");
        assert_eq!(ran.errors(), ["3|node|N|||not_stored"]);
        assert_eq!(sandbox.rows(PARENTS), ["A|-", "B|Z", "Z|-"]);
    });
}

#[test]
fn a_deleted_record_loses_the_relations_that_came_before() {
    on_both(|sandbox| {
        sandbox.write("p.toml", TREE);
        sandbox.load("UPDATE", "code,parent,mode\nX,,\nA,X,\nA,,DELETE\n").is(0, "2 inserted, 1 deleted").relations("");
        sandbox.load("UPDATE", "code,parent\nA,X\nB,A\n");
        sandbox.load("DELETE", "code\nA\n").is(0, "1 deleted");
        assert_eq!(sandbox.rows("SELECT code, parent_id FROM node"), ["B|-", "X|-"]);
    });
}

#[test]
fn a_lookup_that_finds_nothing_does_what_missing_says() {
    on_both(|sandbox| {
        sandbox.execute(
            "CREATE TABLE brand (id ID, code text); INSERT INTO brand (code) VALUES ('known'), ('twin'), ('twin')",
        );
        let load = |missing: &str, mode: &str, rows: &str| {
            sandbox.write("p.toml", with_brand(missing));
            sandbox.load(mode, &format!("sku,brand\n{rows}"))
        };
        let ran = load("reject", "UPDATE", "A,known\nB,new\nC,twin\nD,\n").is(3, "2 inserted, 2 rejected");
        assert_eq!(ran.errors(), ["3|item|B|brand_id|new|not_found", "4|item|C|brand_id|twin|ambiguous"]);
        assert!(load("unmapped", "UPDATE", "B,new\n").is(3, "1 unmapped").file("unmapped").contains("B,new"));
        load("null", "UPDATE", "B,new\n").is(0, "1 inserted");
        load("create", "IGNORE", "A,never\nE,new\nF,new\n").is(0, "2 inserted, 1 ignored");
        assert_eq!(sandbox.rows("SELECT code FROM brand"), ["known", "new", "twin", "twin"]);
        assert_eq!(sandbox.rows("SELECT sku, brand_id FROM item"), ["A|1", "B|-", "D|-", "E|4", "F|4"]);
    });
}

#[test]
fn a_lookup_sees_earlier_records_of_the_run_and_no_later_ones() {
    on_both(|sandbox| {
        sandbox.write("p.toml", TREE.replace("ref =", "lookup ="));
        let ran = sandbox
            .load("UPDATE --set Bulker.NumberThreads=3", "code,parent\nY,Z\nZ,\nB,Z\nA,B\n")
            .is(3, "3 inserted, 1 rejected");
        assert_eq!(ran.says("has one bulker").json["passes"][0]["bulkers"], 1);
        let ran = sandbox.load("DELETE", "code\nB\nA\nB\n").is(3, "2 deleted, 1 rejected");
        assert_eq!(ran.errors(), ["2|node|B|||still_needed"]);
    });
}

#[test]
fn a_record_that_another_pipeline_looks_up_cannot_be_deleted() {
    on_both(|sandbox| {
        sandbox.write("p.toml", with_brand("create"));
        sandbox.load("UPDATE", "sku,brand\nA,used\n").is(0, "1 inserted");
        sandbox.write("p.toml", "[table.brand]\nkey = ['code']\nfields = { code = 'code' }");
        sandbox.load("UPDATE", "code\nfree\n");
        sandbox
            .load("DELETE", "code\nused\nfree\n")
            .is(3, "1 deleted, 1 rejected")
            .says("`brand_id` of `item` still points at it");
    });
}

#[test]
fn a_lookup_finds_the_runs_own_rows_under_any_spelling_of_their_table() {
    on_both(|sandbox| {
        let spelling = sandbox.other_spelling("item");
        let fields = format!("fields = {{ k = 'k', up = {{ lookup = '{spelling}', match.k = 'up' }} }}");
        sandbox.write("p.toml", format!("[table.item]\nkey = ['k']\n{fields}"));
        sandbox.load("UPDATE", "k,up\na,\nb,a\n").is(0, "2 inserted");
        sandbox.load("UPDATE", "k,up\nc,b\nd,c\n").is(0, "2 inserted");
        assert_eq!(sandbox.rows("SELECT a.k, b.k FROM item a JOIN item b ON a.up = b.id"), ["b|a", "c|b", "d|c"]);
    });
}
