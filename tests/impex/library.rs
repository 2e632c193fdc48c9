//! What the library's own examples leave open.

use impex::extension::{Extensions, Refusal, Service, Transaction, Written};
use impex::{Engine, Mode, Status};

use crate::queue::rows;
use crate::support::{on_both, wait_until};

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
    on_both(|sandbox| {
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
