//! `impex changes`: a reader that keeps its cursor misses nothing, and sees nothing twice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Sandbox, on_all, sample, wait_until};

const ITEM: &str = "[table.item]\nkey = ['sku']\nfields = { sku = 'sku', n = 'n' }\n";

struct Reader<'a> {
    sandbox: &'a Sandbox,
    pipeline: &'a str,
    cursor: Option<String>,
}

impl<'a> Reader<'a> {
    fn new(sandbox: &'a Sandbox, pipeline: &'a str) -> Self {
        Self { sandbox, pipeline, cursor: None }
    }

    fn line(&self, options: &str) -> String {
        format!(
            "changes {} {options} {}",
            self.pipeline,
            self.cursor.as_ref().map_or(String::new(), |it| format!("--after {it}"))
        )
    }

    fn read(&mut self, options: &str) -> Vec<Value> {
        let output = self.sandbox.impex(&self.line(options)).succeeds().stdout;
        let changes: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        self.cursor = changes.last().map(|last| last["cursor"].as_str().unwrap().into()).or(self.cursor.take());
        changes
    }

    /// As in `2 updated A`.
    fn brief(&mut self, options: &str) -> Vec<String> {
        let brief = |change: &Value| {
            format!("{} {} {}", change["run"], change["change"], change["key"]["sku"]).replace('"', "")
        };
        self.read(options).iter().map(brief).collect()
    }
}

#[test]
fn imports_prunes_and_undos_come_in_their_order_also_page_by_page() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        let mut reader = Reader::new(sandbox, "p.toml");
        assert_eq!(reader.brief(""), [""; 0]);
        let one = "--set Bulker.NumberThreads=1";
        sandbox.load(&format!("UPDATE {one}"), "sku,n\nA,1\nB,1\nC,1\n").succeeds();
        sandbox.load("UPDATE --guard max_changes=0", "sku,n\nA,9\n").fails(4, "");
        sandbox.load("UPDATE --prune --max-prune 1", "sku,n\nA,2\nB,1\n").succeeds();
        sandbox.impex("undo 3").succeeds();
        let all = [
            "1 inserted A",
            "1 inserted B",
            "1 inserted C",
            "3 updated A",
            "3 deleted C",
            "4 inserted C",
            "4 updated A",
        ];
        assert_eq!([(); 5].map(|()| reader.brief("--limit 2")).concat(), all);
        assert_eq!(Reader::new(sandbox, "p.toml").brief(""), all);
        sandbox.impex("changes p.toml --after tomorrow").fails(2, "give the `cursor` of a change");
    });
}

#[test]
fn a_reader_beside_overlapping_runs_with_several_bulkers_sees_each_change_once() {
    on_all(|sandbox| {
        sandbox.write("p.toml", format!("locks.tables = 'shared'\n{ITEM}"));
        sandbox.load("UPDATE", "sku\nfirst\n").succeeds();
        let start = |(name, count): (&str, usize)| {
            sandbox.write(name, format!("sku\n{}", (0..count).map(|n| format!("{name}{n}\n")).collect::<String>()));
            let small = "--set BatchSize=5 --set CommitSize=2 --set Bulker.NumberThreads=3";
            sandbox.command(&format!("run p.toml {name} --mode UPDATE --source format=csv {small}")).spawn().unwrap()
        };
        let mut runs = [("a", 900), ("b", 300), ("c", 100)].map(start);
        let mut reader = Reader::new(sandbox, "p.toml");
        let mut seen = Vec::new();
        while runs.iter_mut().any(|run| run.try_wait().unwrap().is_none()) {
            seen.extend(reader.brief("--limit 70"));
        }
        seen.extend(reader.brief(""));
        assert_eq!((seen.len(), BTreeSet::from_iter(&seen).len()), (1301, 1301));
    });
}

#[test]
fn relations_count_by_themselves_only_where_their_record_could_be_read_without_them() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM.replace("n = 'n'", "next_id = { ref = 'item', match.sku = 'next' }"));
        let mut reader = Reader::new(sandbox, "p.toml");
        sandbox.load("UPDATE", "sku,next\nA,A\n").succeeds();
        assert_eq!(reader.brief(""), ["1 inserted A"]);
        sandbox.write("in.csv", "sku,next\nB,A\n");
        let line = "run p.toml in.csv --mode UPDATE --wait";
        let mut seen = Vec::new();
        for point in 0.. {
            sandbox.impex(&format!("IMPEX_KILL_AT={point} {line}"));
            if sandbox.rows("SELECT sku FROM item").len() == 2 {
                break;
            }
        }
        assert_eq!(sandbox.rows("SELECT count(next_id) FROM item"), ["1"]);
        wait_until("the data is published", || {
            seen = reader.read("");
            !seen.is_empty()
        });
        let run = &seen[0]["run"];
        sandbox.impex(&format!("resume {run} --wait")).succeeds();
        assert_eq!((seen.len(), reader.brief("")), (1, vec![format!("{run} updated B")]));
    });
}

#[test]
fn a_cursor_that_history_has_lost_is_an_error() {
    on_all(|sandbox| {
        sandbox.write("p.toml", ITEM);
        sandbox.load("UPDATE --set Bulker.NumberThreads=1", "sku\nA\nB\n").succeeds();
        let [mut behind, mut current] = [(); 2].map(|()| Reader::new(sandbox, "p.toml"));
        behind.read("--limit 1");
        current.read("");
        sandbox.impex("purge --older-than 0s").succeeds();
        sandbox.load("UPDATE", "sku\nC\n").succeeds();
        sandbox.impex(&behind.line("")).fails(1, "run 1 has been purged");
        assert_eq!(current.brief(""), ["2 inserted C"]);

        sandbox
            .impex(&format!("run categories {} --mode UPDATE --set History=off", sample("categories.xml")))
            .succeeds();
        assert_eq!(current.brief(""), [""; 0]);
        sandbox.load("UPDATE --set History=off", "sku\nD\n").succeeds();
        sandbox.load("UPDATE", "sku\nE\n").succeeds();
        let refusal = sandbox.impex(&current.line("")).fails(1, "run 4 ran with History=off").stderr;
        current.cursor = refusal.split_whitespace().last().map(String::from);
        assert_eq!(current.brief(""), ["5 inserted E"]);
        assert_eq!(Reader::new(sandbox, "p.toml").brief(""), ["5 inserted E"]);
    });
}

#[test]
fn a_key_has_its_columns_as_they_are_stored_and_a_token_sees_only_its_unit() {
    on_all(|sandbox| {
        sandbox.execute("CREATE TABLE brand (id ID, name text UNIQUE)");
        let brand = "brand_id = { lookup = 'brand', match.name = 'brand', missing = 'create' }";
        let fields = format!("fields = {{ shop.param = 'unit', {brand}, size = 'size', sku = 'sku' }}");
        sandbox
            .write("impex/config/p.toml", format!("[table.item]\nkey = ['shop', 'brand_id', 'size', 'sku']\n{fields}"));
        let load = |options: &str, file: &str| {
            sandbox.write("in.csv", format!("brand,size,sku\n{file}"));
            sandbox.impex(&format!("run p in.csv --mode UPDATE {options}")).succeeds()
        };
        load("--unit a", "Acme,,X\n");
        load("--unit b", "Acme,M,Y\n");
        load("--unit a --prune --max-prune 1", "Acme,L,X\n");
        let key = json!({"shop": "a", "brand_id": 1, "size": null, "sku": "X"});
        let all = Reader::new(sandbox, "p").read("");
        assert_eq!([&all[0]["key"], &all[3]["key"], &all[3]["change"]], [&key, &key, &json!("deleted")]);

        let worker = sandbox.serve();
        let viewer = worker.client(&sandbox.token("vera", "--role viewer --unit b"));
        let page = viewer.get("/api/changes?pipeline=p").json;
        assert_eq!(page, json!({"changes": [all[1]], "next": all[1]["cursor"]}));
        let rest = viewer.get(&format!("/api/changes?pipeline=p&after={}", page["next"].as_str().unwrap())).json;
        assert_eq!(rest, json!({"changes": [], "next": page["next"]}));
    });
}
