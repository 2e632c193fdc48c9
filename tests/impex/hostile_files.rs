//! Each is refused under a cap of 1 GB of memory and 10 seconds of processor time.

use std::process::Command;

use crate::support::{Ran, Sandbox, binary, on_both};

const DESCRIPTOR: &str = "[table.t]\nat = 'item'\nkey = ['k']\nfields = { k = 'k', v = 'v' }";

fn capped(sandbox: &Sandbox, file: &str, content: impl AsRef<[u8]>) -> Ran {
    sandbox.write(file, content);
    let (plain, mut shell) = (sandbox.command(""), Command::new("sh"));
    shell
        .args(["-c", "ulimit -d 1048576; ulimit -t 10; exec \"$@\"", "sh"])
        .arg(binary())
        .args(["run", "p.toml", file, "--mode", "UPDATE", "--json"]);
    shell.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(sandbox.folder.path());
    sandbox.wait(shell.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap())
}

fn prepared() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", DESCRIPTOR);
    sandbox
}

#[test]
fn no_entity_is_nested_or_fetched() {
    let sandbox = prepared();
    sandbox.write("secret", "hush");
    let entities: String =
        (1..30).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10))).collect();
    let items = "<item><k>a</k><v>&e29;</v></item><item><k>b</k><v>&file;</v></item><item><k>c</k></item>";
    let ran = capped(
        &sandbox,
        "in.xml",
        format!("<!DOCTYPE r [<!ENTITY e0 'x'>{entities}<!ENTITY file SYSTEM 'secret'>]><r>{items}</r>"),
    );
    ran.is(3, "1 inserted, 2 rejected").says("an entity is expanded only if");
}

#[test]
fn nesting_and_columns_have_limits() {
    let sandbox = prepared();
    for (file, start, level) in [
        ("in.xml", "<r><item>", "<v>"),
        ("in.xml", "<r>", "<v>"),
        ("in.json", "{\"item\":", "{\"v\":"),
        ("in.json", "", "["),
    ] {
        capped(&sandbox, file, format!("{start}{}", level.repeat(100_000))).fails(1, "raise MaxDepth");
        sandbox.impex(&format!("init {file}")).fails(1, "deep");
    }
    capped(&sandbox, "in.csv", format!("k{}\n", ",v".repeat(100_000))).fails(1, "raise MaxColumns");
    sandbox.write("p.toml", format!("settings.MaxDepth = 1000\n{DESCRIPTOR}"));
    capped(
        &sandbox,
        "in.json",
        format!("{{\"item\":{{\"k\":1,\"v\":{}1{}}}}}", "{\"v\":".repeat(990), "}".repeat(990)),
    )
    .is(0, "1 inserted");
}

#[test]
fn a_value_that_never_ends_is_refused() {
    let (sandbox, endless) = (prepared(), "x".repeat(40 << 20));
    for (file, start) in [
        ("in.xml", "<r><item><k>"),
        ("in.xml", "<r><item k='"),
        ("in.xml", "<r><!--"),
        ("in.json", "{\"item\":{\"k\":\""),
        ("in.csv", "k\n"),
    ] {
        capped(&sandbox, file, format!("{start}{endless}")).fails(1, "raise MaxRecordSize");
    }
}

#[test]
fn an_unclosed_quote_in_a_large_file_costs_one_row() {
    let (sandbox, value) = (prepared(), "x".repeat(10_000));
    let rows: String = (0..2000).map(|k| format!("{k},{value}\n")).collect();
    capped(&sandbox, "in.csv", format!("k,v\na,\"open\n{rows}")).is(3, "2000 inserted, 1 rejected");
}

#[test]
fn a_nul_rejects_its_record() {
    on_both(|sandbox| {
        sandbox.write("p.toml", DESCRIPTOR);
        capped(sandbox, "in.csv", "k,v\na,x\0y\nb\0,z\nc,z\n").is(3, "1 inserted, 2 rejected").says("NUL");
        capped(sandbox, "in.json", r#"{"item": [{"k": "a", "v": "x\u0000", "\u0000": 1}, {"k": "c"}]}"#)
            .is(3, "1 unchanged, 1 rejected");
    });
}

#[test]
fn a_document_that_is_cut_off_at_any_byte_fails_and_stores_no_part_of_a_record() {
    let documents =
        [("in.xml", "<r><item><k>a</k><v>ä&amp;</v></item></r>"), ("in.json", r#"{"item":[{"k":"a","v":"ä&"}]}"#)];
    for (file, text) in documents {
        let sandbox = prepared();
        for end in 0..text.len() {
            capped(&sandbox, file, &text.as_bytes()[..end]).fails(1, file);
            assert!(sandbox.rows("SELECT k, v FROM t").iter().all(|row| row == "a|ä&"));
        }
    }
}

#[test]
fn a_runaway_expression_rejects_its_record() {
    let sandbox = Sandbox::sqlite();
    for expression in [
        "k * 9999999999",
        "range(999999999) | sum",
        "[k] * 9999999999 | length",
        "([k] * 999999999) | join",
        "range(99999) | map('string') | map('indent', 99999999, true) | join",
        "2 ** 99999999",
    ] {
        sandbox.write("p.toml", format!("[table.t]\nkey = ['k']\nfields = {{ k = 'k', v.value = \"{expression}\" }}"));
        let ran = capped(&sandbox, "in.csv", "k\na\n");
        assert_eq!((ran.exit, ran.counts("records").as_str()), (3, "1 rejected"), "{expression}: {}", ran.stderr);
    }
}

#[test]
fn a_schema_that_expands_without_end_is_refused() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", format!("source.schema = 's.xsd'\n{DESCRIPTOR}"));
    let repeats = format!("{}<element name='item'/>{}", "<sequence maxOccurs='16'>".repeat(8), "</sequence>".repeat(8));
    let doubling =
        |n| format!("<group name='g{n}'><sequence><group ref='g{0}'/><group ref='g{0}'/></sequence></group>", n + 1);
    let groups = (0..40).map(doubling).collect::<String>();
    for content in [format!("<complexType name='t'>{repeats}</complexType>"), groups] {
        sandbox.write("s.xsd", format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>{content}</schema>"));
        capped(&sandbox, "in.xml", "<r/>").fails(2, "expand to more than 8000 particles");
    }
}

#[test]
fn a_long_chain_of_extends_is_refused() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "extends = '0.toml'");
    (0..100).for_each(|n| sandbox.write(&format!("{n}.toml"), format!("extends = '{}.toml'", n + 1)));
    capped(&sandbox, "in.csv", "k\n1").fails(2, "more than 16 descriptors");
}

#[test]
fn a_path_that_goes_down_and_up_many_times_does_not_multiply_its_work() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", DESCRIPTOR.replace("v = 'v'", &format!("v = '{}v'", ".//*/..//".repeat(12))));
    capped(&sandbox, "in.xml", format!("<r><item><k>1</k>{}<v>x</v></item></r>", "<a><b/></a>".repeat(30)))
        .is(0, "1 inserted");
    assert_eq!(sandbox.rows("SELECT v FROM t"), ["x"]);
}
