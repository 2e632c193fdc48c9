//! The README's commands, taken from the README.

use crate::support::{Sandbox, on_both};

#[test]
fn the_readmes_four_cases_work_as_written() {
    let commands: Vec<&str> = include_str!("../../README.md")
        .lines()
        .filter(|line| line.contains("impex run ") && !line.contains('`'))
        .collect();
    let [named, threads, omit, categories, relations] = commands[..] else {
        panic!("the README's commands are {commands:?}")
    };
    on_both(|sandbox: &Sandbox| {
        let samples = format!(" {}/pipelines/", env!("CARGO_MANIFEST_DIR"));
        let run = |line: &str| {
            sandbox.impex(&format!("{} --json", line.replace("impex run", "run").replace(" pipelines/", &samples)))
        };

        let dry = run(omit).is(0, "5 omitted");
        assert!(dry.json["dry_run"] == true && dry.json["run"].is_null());
        assert!(if sandbox.is_postgres() { sandbox.tables().is_empty() } else { !sandbox.path("test.db").exists() });

        run(named).is(0, "5 inserted").relations("6 added");
        let passes = &run(threads).is(0, "5 unchanged").json["passes"];
        assert_eq!([&passes[0]["validators"], &passes[0]["bulkers"], &passes[1]["bulkers"]], [2, 4, 1]);

        run(categories).is(0, "4 inserted");
        let alone = run(relations).is(0, "2 updated").relations("3 added");
        assert_eq!(alone.json["passes"].as_array().unwrap().len(), 1);
    });
}
