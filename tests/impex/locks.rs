use std::process::{Child, Stdio};

use crate::support::{Sandbox, on_all, sample, wait_until};

/// Holds locks until the child's input is closed.
pub fn hold(sandbox: &Sandbox, resources: &str) -> Child {
    let child = sandbox.command(&format!("lock {resources} -- /bin/cat")).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the lock is held", || sandbox.impex("locks --json").json[0]["process"] == child.id());
    child
}

#[test]
fn a_lock_keeps_out_the_runs_below_it() {
    on_all(|sandbox| {
        let run =
            |options: &str| sandbox.impex(&format!("run products {} --mode UPDATE {options}", sample("products.xml")));
        let cases = [
            ("Import", "", 1),
            ("Database", "", 1),
            ("ProductImport --unit a", "--unit a", 1),
            ("ProductImport --unit a", "--unit b", 0),
            ("CategoryImport", "", 0),
            ("product_link", "", 1),
            ("Database", "--dry-run", 0),
            (&format!("File/{}", sample("products.xml")), "", 1),
        ];
        for (resources, options, exit) in cases {
            let holder = hold(sandbox, resources);
            run(options).fails(exit, if exit == 1 { "is locked by impex lock -- /bin/cat" } else { "" });
            assert_eq!(sandbox.wait(holder).exit, 0);
        }
        sandbox.impex("lock prodcut -- /bin/true").fails(2, "there is no table `prodcut`");
        assert_eq!(sandbox.impex("lock Import -- /bin/false").exit, 1);
    });
}

#[test]
fn a_table_is_locked_for_all_units_unless_the_unit_is_in_its_key() {
    on_all(|sandbox| {
        let holder = hold(sandbox, "Database --unit a");
        for (key, exit) in [("['sku']", 1), ("['shop', 'sku']", 0)] {
            sandbox.write(
                "p.toml",
                format!("[table.t]\nkey = {key}\nfields = {{ shop = {{ param = 'unit' }}, sku = 'sku' }}"),
            );
            assert_eq!(sandbox.load("UPDATE --unit b", "sku\nA\n").exit, exit, "{key}");
        }
        sandbox.wait(holder);
    });
}

#[test]
fn locks_go_when_their_holder_dies_and_a_waiting_run_then_starts() {
    on_all(|sandbox| {
        let mut holder = hold(sandbox, "Import");
        let line = format!("run products {} --mode UPDATE --wait --json", sample("products.xml"));
        let waiting = sandbox.command(&line).spawn().unwrap();
        let log = || {
            std::fs::read_to_string(
                std::fs::read_dir(sandbox.path("impex/log"))?
                    .flatten()
                    .map(|run| run.path().join("run.log"))
                    .collect::<std::path::PathBuf>(),
            )
        };
        wait_until("the run waits", || log().is_ok_and(|log| log.contains("waiting: Import is locked")));
        holder.kill().and_then(|()| holder.wait()).unwrap();
        sandbox.wait(waiting).is(0, "5 inserted");
        wait_until("no lock is held", || sandbox.impex("locks").stdout == "No locks are held.\n");
    });
}

#[test]
fn a_table_is_locked_by_its_path_with_a_schema_too() {
    let sandbox = Sandbox::with("[table.item]\nkey = 'k'\nfields.k = 'k'");
    sandbox.write("in.csv", "k\nA\n");
    let binary = crate::support::binary();
    sandbox
        .impex(&format!("lock Database/main.item -- {} run p.toml in.csv --mode UPDATE", binary.display()))
        .fails(1, "Database/item");
}
