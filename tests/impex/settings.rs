use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    let descriptor = "[passes]\ndata = 'Load'\nrelations = 'Link'\n[settings]\nBatchSize = 1\nLink.BatchSize = 2\n[table.t]\nkey = ['k']\nfields = { k = 'k' }";
    sandbox.write("impex/config/p.toml", descriptor);
    sandbox
}

#[test]
fn a_later_layer_beats_an_earlier_and_within_one_the_pass_beats_the_plain_key() {
    let sandbox = sandbox();
    let sizes = |line: &str| {
        let json = sandbox.impex(&format!("{line} --json")).json;
        let setting = |pass: usize| &json["passes"][pass]["settings"]["BatchSize"];
        [0, 1].map(|pass| {
            format!("{} {}", setting(pass)["value"].as_str().unwrap(), setting(pass)["origin"].as_str().unwrap())
        })
    };
    assert_eq!(sizes("config p"), ["1 descriptor impex/config/p.toml:5", "2 descriptor impex/config/p.toml:6"]);
    sandbox.write("impex/config/p.properties", "intershop.import.Load.BatchSize=4\nDictionaryString.BatchSize = 3\n");
    assert_eq!(
        sizes("config p"),
        ["4 properties impex/config/p.properties:1", "3 properties impex/config/p.properties:2"]
    );
    let environment = "INTERSHOP_IMPORT_LINK_BATCHSIZE=6 INTERSHOP_IMPORT_BATCHSIZE=5";
    assert_eq!(
        sizes(&format!("{environment} config p")),
        ["5 environment INTERSHOP_IMPORT_BATCHSIZE", "6 environment INTERSHOP_IMPORT_LINK_BATCHSIZE"]
    );
    assert_eq!(sizes(&format!("{environment} config p --set BatchSize=7")), ["7 command line --set BatchSize"; 2]);
}

#[test]
fn a_bad_value_names_its_origin_and_an_unknown_key_warns() {
    let sandbox = sandbox();
    sandbox
        .impex("INTERSHOP_IMPORT_BULKER_NUMBERTHREADS=0 config p")
        .fails(2, "environment INTERSHOP_IMPORT_BULKER_NUMBERTHREADS: Bulker.NumberThreads cannot be `0`");
    sandbox.impex("config p --set BachSize=3").fails(0, "did you mean `BatchSize`?");
}

#[test]
fn a_default_mode_of_none_leaves_records_their_own() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("p.toml", "[table.t]\nkey = ['k']\nmode = 'mode'\nfields.k = 'k'");
    sandbox.write("in.csv", "k,mode\na,UPDATE\nb,\n");
    sandbox.impex("run p.toml in.csv --json --set DefaultImportMode=none").is(3, "1 inserted, 1 omitted");
}
