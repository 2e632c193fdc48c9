//! `impex feed`: steps in order, each file once.

use std::fs;

use serde_json::Value;

use crate::support::web_server::{WebServer, answer};
use crate::support::{Ran, Sandbox, on_all};

/// Its steps take their files from the home's `in`.
pub const CHAIN: &str = "
[[step]]
import = 'item'
from = 'in/item-*.csv'
guard.max_changes = 1
on_partial = 'stop'

[[step]]
import = 'other'
from = 'in/other-*.csv'
prune = true
max_prune = '100%'

[[step]]
export = 'item'
to = 'export/items.csv'
";

/// The pipelines `item` and `other`, and no wait for files to settle.
pub fn prepare(sandbox: &Sandbox) {
    for name in ["item", "other"] {
        let table = format!("[table.{name}]\nkey = ['sku']\nfields = {{ sku = 'sku', n.type = 'integer' }}");
        sandbox.write(&format!("impex/config/{name}.toml"), format!("settings.DefaultImportMode = 'UPDATE'\n{table}"));
    }
    sandbox.write("impex/impex.toml", "service.settle_seconds = 0\n");
    fs::create_dir_all(sandbox.path("impex/in")).unwrap();
}

pub fn feed(sandbox: &Sandbox, text: &str) {
    sandbox.write("new-feed", text);
    fs::create_dir_all(sandbox.path("impex/config/feeds")).unwrap();
    fs::rename(sandbox.path("new-feed"), sandbox.path("impex/config/feeds/f.toml")).unwrap();
}

/// It appears whole, since a worker may be looking.
pub fn deliver(sandbox: &Sandbox, name: &str, rows: &str) {
    sandbox.write("new-file", format!("sku,n\n{}\n", rows.replace(' ', "\n")));
    fs::rename(sandbox.path("new-file"), sandbox.path(&format!("impex/in/{name}.csv"))).unwrap();
}

pub fn skus(sandbox: &Sandbox) -> Vec<String> {
    sandbox.rows("SELECT sku, n FROM item")
}

/// `expected` has each step's status and the number of its reports, as in `success 2, skipped`.
#[track_caller]
pub fn run(sandbox: &Sandbox, environment: &str, exit: i32, expected: &str) -> Ran {
    let ran = sandbox.impex(&format!("{environment} feed run f --json"));
    let step =
        |step: &Value| format!("{} {}", step["status"].as_str().unwrap(), step["reports"].as_array().unwrap().len());
    let steps: Vec<String> = ran.json["steps"].as_array().into_iter().flatten().map(step).collect();
    assert_eq!((ran.exit, steps.join(", ").replace(" 0", "").as_str()), (exit, expected), "{}", ran.stderr);
    ran
}

#[test]
fn files_are_taken_in_the_order_of_their_names_and_each_only_once() {
    on_all(|sandbox| {
        prepare(sandbox);
        feed(sandbox, CHAIN);
        deliver(sandbox, "item-2", "A,2");
        deliver(sandbox, "item-1", "A,1 B,1");
        sandbox.write("impex/in/item-3.csv.part", "sku,n\nA,");
        let first = run(sandbox, "", 0, "success 2, skipped, success 1").json;
        assert_eq!([&first["feed"], &first["status"], &first["steps"][2]["reports"][0]["feed"]], ["f", "success", "f"]);
        assert_eq!(sandbox.read("impex/export/items.csv").lines().collect::<Vec<_>>(), ["sku,n", "A,2", "B,1"]);

        deliver(sandbox, "item-1", "A,1 B,1");
        sandbox.impex("purge --older-than 0s").succeeds();
        assert_eq!(run(sandbox, "", 0, "skipped, skipped, skipped").json["status"], "skipped");
        deliver(sandbox, "item-2", "B,2");
        run(sandbox, "", 0, "success 1, skipped, success 1");
        assert_eq!(skus(sandbox), ["A|2", "B|2"]);

        feed(sandbox, "step = [{ import = 'item', from = 'in/item-*.csv', latest = true }]");
        sandbox.execute("DELETE FROM item");
        run(sandbox, "", 0, "skipped");
        sandbox.impex("feed run f --force").succeeds();
        fs::remove_file(sandbox.path("impex/in/item-2.csv")).unwrap();
        deliver(sandbox, "item-1", "B,1");
        run(sandbox, "", 0, "skipped").says("item-1.csv comes before item-2.csv");
        assert_eq!(skus(sandbox), ["B|2"]);
    });
}

#[test]
fn a_full_sync_takes_all_its_files_and_waits_for_one_that_is_being_written() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    feed(sandbox, "step = [{ import = 'item', from = 'in/*.csv', prune = true, max_prune = 1, set.RetrySeconds = 0 }]");
    deliver(sandbox, "1", "A,1 B,1");
    deliver(sandbox, "2", "C,1");
    run(sandbox, "", 0, "success 1");
    deliver(sandbox, "1", "A,2");
    sandbox.write("impex/in/3.csv.filepart", "");
    run(sandbox, "", 1, "failed").says("3.csv.filepart is still being written");
    fs::remove_file(sandbox.path("impex/in/3.csv.filepart")).unwrap();
    let open = fs::File::options().append(true).open(sandbox.path("impex/in/2.csv")).unwrap();
    run(sandbox, "", 1, "failed").says("2.csv is still being written");
    drop(open);
    std::os::unix::fs::symlink("../impex.toml", sandbox.path("impex/in/3.csv")).unwrap();
    run(sandbox, "", 1, "failed").says("3.csv is a link that leads out of its folder");
    fs::remove_file(sandbox.path("impex/in/3.csv")).unwrap();
    assert_eq!(run(sandbox, "", 0, "success 1").json["steps"][0]["reports"][0]["pruned"], 1);
    assert_eq!(skus(sandbox), ["A|2", "C|1"]);
}

#[test]
fn a_failed_held_or_partial_step_stops_the_rest_until_it_is_mended_or_decided() {
    on_all(|sandbox| {
        prepare(sandbox);
        feed(sandbox, CHAIN);
        sandbox.write("impex/in/item-1.csv", "<html>");
        deliver(sandbox, "other-1", "X,1");
        for _ in 0..2 {
            run(sandbox, "", 1, "failed 1, skipped, skipped").says("step 1 (import item): ");
            assert_eq!(sandbox.rows("SELECT id, status FROM impex_run"), ["1|failed"]);
        }
        deliver(sandbox, "item-1", "A,1 B,1 C,x");
        run(sandbox, "", 3, "partial 1, skipped, skipped");
        run(sandbox, "", 0, "skipped, success 1, success 1");

        deliver(sandbox, "item-2", "A,2 B,2");
        deliver(sandbox, "item-3", "A,3");
        for _ in 0..2 {
            run(sandbox, "", 4, "held 1, skipped, skipped").says("`impex review 5`");
        }
        sandbox.impex("approve 5").succeeds().says("`impex feed run f`");
        run(sandbox, "", 0, "success 2, skipped, success 1");
        assert_eq!(skus(sandbox), ["A|3", "B|2"]);

        deliver(sandbox, "item-4", "A,4 B,4");
        run(sandbox, "", 4, "held 1, skipped, skipped");
        deliver(sandbox, "item-4", "A,5 B,5");
        run(sandbox, "", 4, "held 1, skipped, skipped");
        sandbox.impex("discard 10").succeeds();
        run(sandbox, "", 0, "skipped, skipped, skipped");
        assert_eq!(skus(sandbox), ["A|3", "B|2"]);
    });
}

#[test]
fn a_file_is_taken_again_once_its_step_can_apply_it() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let step = "[[step]]\nimport = 'p.toml'\nfrom = 'in/a.csv'\n";
    sandbox.write("impex/p.toml", "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', n.type = 'integer' }");
    deliver(sandbox, "a", "A,1 B,x");
    feed(sandbox, &format!("{step}mode = 'OMIT'\non_partial = 'stop'\n{step}mode = 'UPDATE'"));
    for _ in 0..2 {
        run(sandbox, "", 3, "partial 1, skipped");
    }
    feed(sandbox, step);
    run(sandbox, "", 3, "partial 1");
    feed(sandbox, &format!("{step}mode = 'UPDATE'\nsource.delimiter = ';'"));
    run(sandbox, "", 1, "failed 1");
    feed(sandbox, &format!("{step}mode = 'UPDATE'"));
    run(sandbox, "", 3, "partial 1");
    assert_eq!(skus(sandbox), ["A|1"]);
}

#[test]
fn a_run_that_is_left_behind_is_named_and_blocks_nothing() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    feed(sandbox, CHAIN);
    for name in ["item-1", "other-2"] {
        sandbox.write(&format!("impex/in/{name}.csv"), "<html>");
    }
    deliver(sandbox, "item-2", "A,1 B,1");
    deliver(sandbox, "other-1", "X,1");
    run(sandbox, "", 1, "failed 1, skipped, skipped");
    feed(sandbox, "step = [{ import = 'item', from = 'in/none-*' }]");
    run(sandbox, "", 0, "skipped");
    feed(sandbox, CHAIN);
    let home = format!("IMPEX_HOME={}", sandbox.path("impex").display());
    assert_eq!(run(sandbox, &home, 1, "failed 1, skipped, skipped").json["steps"][0]["reports"][0]["run"], 1);
    sandbox.impex("feed run f --skip-failed").fails(1, "step 2");
    fs::remove_file(sandbox.path("impex/in/other-2.csv")).unwrap();
    run(sandbox, "", 0, "skipped, success 1, success 1").says("a file of the failed run 3 is gone");

    deliver(sandbox, "item-3", "A,2 B,2");
    run(sandbox, "", 4, "held 1, skipped, skipped");
    sandbox.impex("run item impex/in/item-2.csv").succeeds();
    run(sandbox, "", 0, "skipped, skipped, skipped").says("run 7 has superseded the held run 6");
}

#[test]
fn a_feed_that_is_killed_anywhere_ends_as_an_undisturbed_one() {
    on_all(|first| {
        let stride = if first.is_server() { crate::support::size(7, 1) } else { crate::support::size(2, 1) };
        for point in (0..).step_by(stride) {
            let sandbox = &first.sibling();
            prepare(sandbox);
            // INITIAL would refuse a record that comes twice.
            feed(
                sandbox,
                &CHAIN.replace("guard.max_changes = 1", "mode = 'INITIAL'\nset = { BatchSize = 1, CommitSize = 1 }"),
            );
            deliver(sandbox, "item-1", "A,1 B,1");
            deliver(sandbox, "item-2", "C,1");
            deliver(sandbox, "other-1", "X,1");
            if sandbox.impex(&format!("IMPEX_KILL_AT={point} feed run f")).exit == 0 {
                return assert!(point > 30);
            }
            sandbox.impex("feed run f --wait").succeeds();
            let imports = "SELECT pipeline, status FROM impex_run WHERE job LIKE '%\"task\":{\"Import%'";
            assert_eq!(sandbox.rows(imports), ["item|success", "item|success", "other|success"], "at {point}");
            assert_eq!(sandbox.read("impex/export/items.csv").lines().count(), 4);
            assert_eq!(sandbox.rows("SELECT sku FROM other"), ["X"]);
        }
    });
}

#[test]
fn lateness_and_recovery_are_told_once_and_so_is_each_failure_to_fetch() {
    let (sandbox, hook) = (&Sandbox::sqlite(), WebServer::plain());
    prepare(sandbox);
    sandbox.write(
        "impex/impex.toml",
        format!("service.settle_seconds = 0\nwebhook = {{ url = '{}', on = ['failed'] }}", hook.url),
    );
    feed(sandbox, "late_after = '26h'\nstep = [{ import = 'item', from = 'in/*.csv' }]");
    let told = |exit, status| {
        run(sandbox, "IMPEX_WEBHOOK_SECRET=s", exit, status);
        let body = |request: &String| serde_json::from_str::<Value>(request.split_once("\r\n\r\n").unwrap().1).unwrap();
        hook.requests()
            .iter()
            .map(body)
            .map(|body| format!("{} {}", body["feed"], body.get("event").unwrap_or(&body["status"])))
            .collect::<String>()
            .replace('"', "")
    };
    assert_eq!(told(0, "skipped"), "");
    sandbox.execute("UPDATE impex_feed SET state = json_set(state, '$.fresh_at', unixepoch() - 27 * 3600)");
    assert_eq!([told(0, "skipped"), told(0, "skipped")], ["f late", ""]);
    assert!(sandbox.impex("feed list").stdout.ends_with(" late\n"));
    deliver(sandbox, "a", "A,1");
    assert_eq!([told(0, "success 1"), told(0, "skipped")], ["f recovered", ""]);
    fs::remove_dir_all(sandbox.path("impex/in")).unwrap();
    assert_eq!(told(1, "failed"), "f failed");
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_a_secret() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let step = "[[step]]\nimport = 'item'\nfrom = 'https://127.0.0.1/a.csv'\n";
    let cases = [
        (format!("\nschedule = '61 * * * *'\n{step}"), "f.toml:2: `schedule`: "),
        (format!("schedule = '0 0 30 2 *'\n{step}"), "that time never comes"),
        (format!("timezone = 'Mars'\n{step}"), "f.toml:1: `timezone`: use a name"),
        (format!("late_after = '26'\n{step}"), "give a number and a unit"),
        ("unit = 'a'".into(), "there is no step"),
        (format!("{step}{step}prunes = true"), "f.toml:4: step 2: unknown field `prunes`"),
        (format!("{step}mode = 'MERGE'"), "`mode` cannot be `MERGE`"),
        (format!("{step}password = 'hush'"), "a secret is the name of a variable"),
        (format!("{step}headers.Authorization = 'hush'"), "`Authorization`: a secret is the name of a variable"),
        (format!("{step}query = 'key=hush'"), "`query` is a table"),
        (format!("{step}identity_file = 'key'"), "`identity_file` means nothing for https://127.0.0.1/a.csv"),
        (format!("{step}guard.max_changes = '120%'"), "step 1 (import item): the guard max_changes=120%"),
        (step.replace("//", "//ann:hush@"), "`from`: leave out the password"),
        (step.replace("item", "itme"), "did you mean `item`?"),
    ];
    for (text, message) in cases {
        feed(sandbox, &text);
        for command in ["check", "run"] {
            assert!(!sandbox.impex(&format!("feed {command} f")).fails(2, message).stderr.contains("hush"));
        }
    }
    sandbox.impex("feed run ../item").fails(2, "there is no feed `../item`");
    feed(sandbox, &CHAIN.replace("in/other", "none/other").replace("export/", "in/"));
    let checked = sandbox.impex("feed check f").fails(1, "step 2 (import other): cannot fetch impex/none/other-*.csv");
    assert_eq!(checked.stdout.lines().count(), 2);
    assert!(!sandbox.path("test.db").exists() && !sandbox.path("impex/temp").exists());
}

#[test]
fn a_held_run_whose_file_is_gone_outlasts_an_edit_of_the_feed() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let step = |limit: u32| format!("step = [{{ import = 'item', from = 'in/*.csv', guard.max_changes = {limit} }}]");
    feed(sandbox, &step(0));
    deliver(sandbox, "1", "A,1 B,1");
    deliver(sandbox, "2", "A,2 B,2");
    run(sandbox, "", 4, "held 2");
    fs::remove_file(sandbox.path("impex/in/2.csv")).unwrap();
    deliver(sandbox, "3", "A,3");
    feed(sandbox, &step(1));
    run(sandbox, "", 4, "held 1");
    sandbox.impex("approve 2").succeeds();
    run(sandbox, "", 0, "success 2");
    assert_eq!(skus(sandbox), ["A|3", "B|2"]);
}

#[test]
fn an_export_follows_an_approved_record_and_a_file_waits_for_its_mode() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let table = "[table.item]\nkey = 'sku'\nwhen = 'n > 0'\nfields = { sku = 'sku', n.type = 'integer' }";
    sandbox.write("impex/config/item.toml", format!("{table}\nrules = [{{ check = 'n < 100', level = 'hold' }}]"));
    let steps = |mode: &str| {
        format!("step = [{{ import = 'item', from = 'in/*.csv' {mode} }}, {{ export = 'item', to = 'out.csv' }}]")
    };
    feed(sandbox, &steps(""));
    deliver(sandbox, "1", "A,1 B,200 C,0");
    run(sandbox, "", 3, "partial 1, success 1");
    feed(sandbox, &steps(", mode = 'UPDATE'"));
    run(sandbox, "", 3, "partial 1, success 1");
    sandbox.impex("approve 3").succeeds();
    run(sandbox, "", 0, "skipped, success 1");
    assert_eq!(sandbox.read("impex/out.csv"), "sku,n\nA,1\nB,200\n");
}

#[test]
fn a_fetched_file_keeps_to_the_locks_of_its_rows_and_its_resume_spares_what_is_newer() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    let other = "settings.DefaultImportMode = 'UPDATE'\nsource.rows = 'item'\n[table.other]\nat = 'o'\nkey = 'k'\nfields.k = 'k'";
    sandbox.write("impex/config/other.toml", other);
    let server = WebServer::plain();
    server.answers(&[answer("200 OK", "sku,n\nA,1\n")]);
    let locked = format!("lock Database/item -- {} run other {}/a.csv", crate::support::binary().display(), server.url);
    sandbox.impex(&locked).fails(1, "Database/item");
    deliver(sandbox, "new", "A,2");
    sandbox.impex("run item impex/in/new.csv").succeeds();
    sandbox.impex("resume 1").fails(3, "the later run 2");
    assert_eq!(skus(sandbox), ["A|2"]);
}

#[test]
fn a_feed_has_a_limited_number_of_steps() {
    let sandbox = &Sandbox::sqlite();
    prepare(sandbox);
    feed(sandbox, &"[[step]]\nimport = 'item'\nfrom = 'in/*.csv'\n".repeat(201));
    sandbox.impex("feed run f").fails(2, "at most 200 steps");
}
