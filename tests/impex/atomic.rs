use crate::model::Scenario;
use crate::model::items::Items;
use crate::support::on_both;

#[test]
fn anything_short_of_success_takes_back_all_files_and_both_passes() {
    on_both(|sandbox| {
        Items::CreatedBrands.prepare(sandbox);
        sandbox
            .write("first.xml", "<r><item sku='A'><name>a</name><brand>x</brand><successor>B</successor></item></r>");
        let run = |second: &str| {
            sandbox.write("second.xml", format!("<r><item sku='B'><name>b</name>{second}</r>"));
            sandbox.impex(
                "run p.toml first.xml second.xml --mode UPDATE --atomic --json --set BatchSize=1 --set CommitSize=1",
            )
        };
        let refused = run("<stock>13</stock></item>").is(1, "1 omitted, 1 rejected");
        assert!(refused.json["rolled_back"] == true && refused.file("rejects").contains("13"));
        assert_eq!(
            run("<successor>C</successor></item>").is(1, "2 omitted").errors(),
            ["1|item|B|successor_id|C|unresolved"]
        );
        run("").is(1, "1 omitted").says("second.xml");
        assert!(Items::CreatedBrands.stored(sandbox).iter().all(Vec::is_empty));
        run("</item>").is(0, "2 inserted").relations("1 added");
    });
}

#[test]
fn a_killed_atomic_run_has_written_nothing() {
    on_both(|sandbox| {
        Items::CreatedBrands.prepare(sandbox);
        let items: String = (0..20).map(|sku| format!("<item sku='{sku}'><name>a</name></item>")).collect();
        sandbox.write("in.xml", format!("<r>{items}</r>"));
        let line = "IMPEX_KILL_AT=15 run p.toml in.xml --mode INITIAL --atomic --set BatchSize=1 --set CommitSize=1";
        assert_eq!(sandbox.impex(line).exit, -1);
        crate::support::wait_until("it shows", || sandbox.impex("runs 1 --json").json["status"] == "crashed");
        assert!(Items::CreatedBrands.stored(sandbox).iter().all(Vec::is_empty));
        sandbox.impex("resume 1 --json").is(0, "20 inserted");
    });
}
