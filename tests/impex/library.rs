//! What the library's own examples leave open.

use impex::extension::{Extensions, Refusal, Service, Transaction, Written};
use impex::{Engine, Mode, PruneLimit, Status};

use crate::queue::rows;
use crate::support::{Sandbox, on_all, wait_until};

struct Audit;

impl Service for Audit {
    fn call(&self, record: &Written<'_>, transaction: &mut Transaction<'_>) -> Result<(), Refusal> {
        let key = record.row.get("k").unwrap();
        transaction.execute("INSERT INTO audit VALUES ($1)", &[&key])?;
        if key == "b" { Err(Refusal::new("b is barred")) } else { Ok(()) }
    }
}

#[test]
fn a_service_shares_its_records_transaction_and_a_handle_cancels() {
    on_all(|sandbox| {
        sandbox.execute("CREATE TABLE audit (k text CHECK (k <> 'c'))");
        sandbox.write("p.toml", "stages.service = 'audit'\n[table.t]\nkey = ['k']\nfields.k = 'k'");
        sandbox.load("UPDATE", "k\na\nb\nc\nd\n").fails(2, "this program has no service `audit`");
        let engine = Engine::new(sandbox.path("impex"))
            .unwrap()
            .database(&sandbox.db)
            .unwrap()
            .extensions(Extensions::default().service("audit", Audit));
        let pipeline = engine.pipeline(sandbox.path("p.toml")).unwrap();
        let report = pipeline.import([sandbox.path("in.csv")]).mode(Mode::Update).run().unwrap();
        assert_eq!((report.status(), report.records().rejected), (Status::Partial, 2));
        assert_eq!([sandbox.rows("SELECT k FROM t"), sandbox.rows("SELECT k FROM audit")], [["a", "d"]; 2]);

        sandbox.write("in.csv", rows("", 100_000));
        let import =
            pipeline.import([sandbox.path("in.csv")]).mode(Mode::Update).set("BatchSize", "1").set("CommitSize", "1");
        let (handle, error) = (
            import.handle(),
            std::thread::scope(|scope| {
                let (handle, run) = (import.handle(), scope.spawn(|| import.run()));
                wait_until("it has begun", || handle.progress().is_some_and(|progress| progress.records > 5));
                handle.cancel();
                run.join().unwrap().unwrap_err()
            }),
        );
        let report = error.report().unwrap();
        assert!(report.status() == Status::Cancelled && handle.progress().unwrap().fraction < 1.0);
        assert_eq!(sandbox.rows("SELECT count(*) FROM audit"), [(report.records().inserted + 2).to_string()]);
    });
}

#[test]
fn a_program_prunes_exports_and_undoes() {
    on_all(|sandbox| {
        sandbox.write("p.toml", "[table.t]\nkey = ['k']\nfields = { k = 'k', v = 'v' }\nprune_scope = []");
        sandbox.load("UPDATE", "k,v\na,1\nb,2\nc,3\n").is(0, "3 inserted");
        sandbox.write("in.csv", "k,v\na,9\nb,2\n");
        let engine = Engine::new(sandbox.path("impex")).unwrap().database(&sandbox.db).unwrap();
        let pipeline = engine.pipeline(sandbox.path("p.toml")).unwrap();

        let import = pipeline.import([sandbox.path("in.csv")]).mode(Mode::Update);
        let failed = import.prune(PruneLimit::Records(0)).run().unwrap_err();
        let run = failed.report().unwrap().run().unwrap();
        let report = engine.resume(run).unwrap().max_prune(PruneLimit::Percent(50.0)).run().unwrap();
        assert_eq!((report.run(), report.status()), (Some(run), Status::Success));
        assert_eq!(sandbox.rows("SELECT k, v FROM t"), ["a|9", "b|2"]);

        pipeline.export(sandbox.path("out.csv")).unwrap().filter("v", "9").run().unwrap();
        assert_eq!(sandbox.read("out.csv").lines().collect::<Vec<_>>(), ["k,v", "a,9"]);

        assert_eq!(engine.undo(run).run().unwrap().status(), Status::Success);
        assert_eq!(sandbox.rows("SELECT k, v FROM t"), ["a|1", "b|2", "c|3"]);
        assert!(engine.resume(run).err().unwrap().to_string().contains("nothing to resume"));
    });
}

#[test]
fn a_run_with_relative_paths_resumes_from_another_folder() {
    for pipeline in ["p", "pipelines/p.toml"] {
        let sandbox = Sandbox::sqlite();
        let fields = "fields = { k = 'k', n.type = 'integer', image = { from = 'image', fetch = true } }";
        sandbox.write("pipelines/p.toml", format!("[table.t]\nkey = ['k']\n{fields}"));
        sandbox.write("in.csv", "k,n,image\na,x,\nb,x,\nc,1,c.png\n");
        sandbox.write("images/c.png", "picture");
        let settings = "MaxErrors=0\nBatchSize=1\nCommitSize=1\nAssets.Source=images\nAssets.Target=copies";
        sandbox.write("p.properties", settings);
        sandbox.impex(&format!("run {pipeline} in.csv --mode UPDATE --properties p.properties")).fails(1, "MaxErrors");

        let folder = std::env::current_dir().unwrap();
        let engine = Engine::new(sandbox.path("other")).unwrap().database(&sandbox.db).unwrap();
        let report = engine.resume(1).unwrap().set("MaxErrors", "none").run().unwrap();
        assert_eq!((report.records().inserted, report.records().rejected), (1, 2));
        assert_eq!((sandbox.read("copies/c.png"), std::env::current_dir().unwrap()), ("picture".into(), folder));
    }
}
