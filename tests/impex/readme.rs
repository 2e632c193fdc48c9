//! The commands of the README, the tutorial and the guides, taken from those files.

use crate::support::{Sandbox, on_both};

#[test]
fn the_readmes_four_cases_work_as_written() {
    let commands: Vec<&str> = include_str!("../../README.md")
        .lines()
        .filter(|line| line.contains("impex run ") && line.contains("samples/"))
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

#[test]
fn the_tutorial_works_as_written() {
    follow(include_str!("../../docs/tutorial.md"));
}

#[test]
fn the_guides_work_as_written() {
    follow(include_str!("../../docs/applications.md"));
    follow(include_str!("../../docs/review.md"));
    follow(include_str!("../../docs/feeds.md"));
}

/// A `sh` block is run, and a `text` block after it holds lines of its output.
fn follow(page: &str) {
    on_both(|sandbox| {
        let (mut output, mut commands) = (String::new(), 0);
        let path = format!("{}:/usr/bin:/bin", crate::support::binary().parent().unwrap().display());
        for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if language == "sh" {
                let mut shell = std::process::Command::new("sh");
                let script = format!(
                    "impex() {{ command impex \"$@\" || case $? in 3|4) ;; *) exit 1;; esac; }}\nexec 2>&1\n{block}"
                );
                let ran = shell
                    .args(["-ec", &script])
                    .env_clear()
                    .envs([("PATH", &path), ("IMPEX_DB", &sandbox.db)])
                    .current_dir(sandbox.folder.path())
                    .output()
                    .unwrap();
                (output, commands) = (String::from_utf8(ran.stdout).unwrap(), commands + 1);
                assert!(ran.status.success(), "{block}{output}");
            }
            block
                .lines()
                .filter(|_| language == "text")
                .for_each(|line| assert!(output.contains(line), "`{line}` is not in: {output}"));
        }
        assert!(commands > 0);
    });
}
