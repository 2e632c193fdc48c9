//! The commands of the README, the tutorial and the guides, taken from those files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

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

fn pages(folder: &str) -> Vec<(PathBuf, String)> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let files = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    files.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn all_pages() -> Vec<(PathBuf, String)> {
    ["", "docs", "docs/guides", "docs/reference"].into_iter().flat_map(pages).collect()
}

/// Each with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

#[test]
fn the_guides_work_as_written() {
    pages("docs/guides").iter().for_each(|(_, page)| follow(page));
}

/// Those of the other pages need servers and files that only their reader has.
#[test]
fn every_command_of_the_manual_has_the_flags_that_it_is_shown_with() {
    let sandbox = Sandbox::sqlite();
    let mut tried = BTreeSet::new();
    for (_, page) in all_pages() {
        for line in blocks(&page).flat_map(|(_, block)| block.lines()) {
            let Some(line) = line.trim_start_matches("$ ").strip_prefix("impex ") else { continue };
            let words: Vec<&str> = line.split(' ').take_while(|word| !["--", "#"].contains(word)).collect();
            let command = words[..if ["feed", "token"].contains(&words[0]) { 2 } else { 1 }].join(" ");
            tried.extend(
                words.iter().filter(|word| word.starts_with("--")).map(|flag| (command.clone(), flag.to_string())),
            );
        }
    }
    assert!(tried.len() > 20);
    for (command, flag) in tried {
        assert!(sandbox.impex(&format!("{command} --help")).succeeds().stdout.contains(&flag), "{command} {flag}");
    }
}

/// A section that is shown alone gets a table. Single keys and fields are left out.
#[test]
fn the_descriptors_of_the_manual_have_no_mistakes() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("xsd/bmecat_2005_1.xsd", "<schema xmlns='http://www.w3.org/2001/XMLSchema'/>");
    let mut checked = 0;
    for (_, page) in all_pages() {
        for (_, block) in blocks(&page).filter(|(language, _)| *language == "toml") {
            let starts_with = |starts: &[&str]| starts.iter().any(|start| block.starts_with(start));
            let text = match () {
                () if starts_with(&["description", "extends"]) => block.into(),
                () if starts_with(&["[source]", "[export]", "[locks]", "[entries]"]) => {
                    format!("{block}\n[table.t]\nkey = ['k']\nfields.k = 'k'")
                }
                () => continue,
            };
            sandbox.write("p.toml", text);
            sandbox.impex("check p.toml").succeeds();
            checked += 1;
        }
    }
    assert!(checked >= 8);
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in all_pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name("").join(&found[1]) };
            let text = String::from_utf8_lossy(&std::fs::read(target).expect(&found[0])).into_owned();
            let mut anchors =
                text.lines().filter(|line| line.starts_with('#')).map(|line| anchor(line.trim_start_matches('#')));
            assert!(
                found.get(2).is_none_or(|wanted| anchors.any(|it| it == wanted.as_str())),
                "{path:?}: {}",
                &found[0]
            );
        }
    }
}

/// A `sh` block is run, and a `text` block after it holds lines of its output.
fn follow(page: &str) {
    on_both(|sandbox| {
        let (mut output, mut commands) = (String::new(), 0);
        let path = format!("{}:/usr/bin:/bin", crate::support::binary().parent().unwrap().display());
        for (language, block) in blocks(page) {
            if language == "sh" {
                let mut shell = std::process::Command::new("sh");
                let script = format!(
                    "impex() {{ command impex \"$@\" || case $? in 3|4) ;; *) return 1;; esac; }}\nexec 2>&1\n{block}"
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
