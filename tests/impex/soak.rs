//! Night after night, each command is killed at random moments, while an application writes to the same rows.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Sandbox, on_all, size, wait_until};

/// So many items are in every file, and the application counts their visits.
const VISITED: u32 = 20;
/// A guarded run starts over each time, so one attempt has to be left alone.
const KILLS_PER_COMMAND: usize = 4;

const TABLE: &str =
    "CREATE TABLE item (id ID, sku varchar(20) UNIQUE, price integer, visits integer NOT NULL DEFAULT 0)";
const DESCRIPTOR: &str = "
settings = { DefaultImportMode = 'UPDATE', BatchSize = 20, CommitSize = 1 }
source.split.tags = '|'
[table.item]
key = ['sku']
fields = { sku = 'sku', price = { type = 'integer' } }
[table.tag]
parent = 'item'
at = 'tags'
key = ['name']
fields.name = '.'";
const FEED: &str = "[[step]]\nimport = 'items'\nfrom = 'in.csv'\nmode = 'REPLACE'";

/// `{}` stands for the latest run. Each is given with whether it gets a new file.
const NIGHT: [(&str, bool); 6] = [
    ("run items impex/in.csv --wait --set SortThreshold=0 --prune --max-prune 100%", true),
    ("run items impex/in.csv --wait --guard max_rejects=50%", true),
    ("undo {} --wait", false),
    ("run items impex/in.csv --wait --guard max_changes=1", true),
    ("approve {} --wait", false),
    ("feed run night --wait", true),
];

fn prepare(sandbox: &Sandbox) {
    sandbox.execute(TABLE);
    sandbox.write("impex/config/items.toml", DESCRIPTOR);
    sandbox.write("impex/impex.toml", "service.settle_seconds = 0");
    sandbox.write("impex/config/feeds/night.toml", FEED);
    sandbox.write("impex/in.csv", file(&mut Rng::with_seed(0)));
    sandbox.impex("run items impex/in.csv");
}

fn file(random: &mut Rng) -> String {
    let mut skus: Vec<u32> = (0..200).filter(|&sku| sku < VISITED || random.u8(..10) > 0).collect();
    random.shuffle(&mut skus);
    let row = |sku: u32| {
        let price = if sku >= VISITED && random.u8(..40) == 0 { "free".into() } else { random.u8(..3).to_string() };
        format!("S{sku},{price},t{}|u{}\n", random.u8(..3), random.u8(..3))
    };
    format!("sku,price,tags\n{}", skus.into_iter().map(row).collect::<String>())
}

fn latest(sandbox: &Sandbox) -> Value {
    let mut report = Value::Null;
    wait_until("the run is no longer running", || {
        report = sandbox.impex("runs --json --limit 1").json[0].take();
        report["status"] != "running"
    });
    report
}

/// All that a kill must not change.
fn outcome(sandbox: &Sandbox) -> Value {
    let report = latest(sandbox);
    let rows = sandbox.rows("SELECT sku, price, name FROM item LEFT JOIN tag ON item_id = item.id");
    let counts = ["status", "records", "pruned", "tables"].map(|name| &report[name]);
    json!([counts, rows])
}

/// Takes a command to its end as its user would, and tells how often it was killed.
fn run_with_kills(sandbox: &Sandbox, command: &str, duration: Duration, random: &mut Rng) -> usize {
    let before = latest(sandbox)["run"].take();
    let first_line = command.replace("{}", &before.to_string());
    let mut line = first_line.clone();
    let mut kills = 0;
    loop {
        let mut child = sandbox.command(&line).spawn().unwrap();
        if kills < KILLS_PER_COMMAND {
            std::thread::sleep(duration.mul_f64(random.f64()));
            child.kill().unwrap();
        }
        let ran = sandbox.wait(child);
        if ran.exit != -1 {
            assert!(matches!(ran.exit, 0 | 3 | 4), "{line}: {}", ran.stderr);
            return kills;
        }
        kills += 1;
        let report = latest(sandbox);
        line = match report["status"].as_str() {
            _ if report["run"] == before || command.starts_with("feed") => first_line.clone(),
            Some("crashed") => format!("resume {} --wait", report["run"]),
            _ => return kills,
        };
    }
}

/// Tells how many visits it has committed.
fn visit(sandbox: &Sandbox, has_ended: &AtomicBool) -> u64 {
    let mut connection = sandbox.application();
    let mut visits = 0;
    while !has_ended.load(Relaxed) {
        let sql = format!("UPDATE item SET visits = visits + 1 WHERE sku = 'S{}'", fastrand::u32(..VISITED));
        visits += u64::from(connection.batch_execute(&sql).is_ok());
        std::thread::sleep(Duration::from_millis(20));
    }
    visits
}

#[test]
fn killed_commands_end_as_undisturbed_ones_beside_a_second_writer() {
    on_all(|sandbox| {
        let undisturbed = sandbox.sibling();
        prepare(sandbox);
        prepare(&undisturbed);
        let (mut random, mut kills, mut commands) = (Rng::with_seed(23), [0; NIGHT.len()], 0);
        let mut night = || {
            for ((command, has_file), kills) in NIGHT.into_iter().zip(&mut kills) {
                let text = file(&mut random);
                [sandbox, &undisturbed].iter().filter(|_| has_file).for_each(|it| it.write("impex/in.csv", &text));
                let line = command.replace("{}", &latest(&undisturbed)["run"].to_string());
                let started = Instant::now();
                undisturbed.impex(&line);
                *kills += run_with_kills(sandbox, command, started.elapsed(), &mut random);
                assert_eq!(outcome(sandbox), outcome(&undisturbed), "{command}");
                commands += 1;
            }
            kills.iter().sum::<usize>()
        };
        let has_ended = AtomicBool::new(false);
        let visits = std::thread::scope(|scope| {
            let application = scope.spawn(|| visit(sandbox, &has_ended));
            let nights = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| while night() < size(1, 334) {}));
            has_ended.store(true, Relaxed);
            nights.unwrap();
            application.join().unwrap()
        });
        assert_eq!(sandbox.rows("SELECT sum(visits) FROM item"), [visits.to_string()]);
        let database = sandbox.choose("SQLite", "PostgreSQL", "MySQL");
        println!("{database}: {commands} commands, {visits} visits, kills by command {kills:?}");
    });
}
