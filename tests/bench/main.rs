//! `cargo bench [NAME...]` times pairs of commands in turns. `docs/performance.md` has the method.

mod cases;
mod workloads;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use cases::{Case, Side};

struct Measured {
    seconds: f64,
    megabytes: f64,
    /// What the database held afterwards.
    outcome: String,
}

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let is_wanted = |case: &&Case| names.is_empty() || names.iter().any(|name| case.name.contains(name));
    let (folder, mut exit) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench"), ExitCode::SUCCESS);
    println!("| Case | Ratio | Seconds | MB | Against | Seconds | MB |\n|---|---|---|---|---|---|---|");
    for case in cases::all().iter().filter(is_wanted) {
        match compare(case, &folder.join(setting("IMPEX_BENCH_SCALE", 1.0).to_string())) {
            Ok(row) => println!("| {} | {row} |", case.name),
            Err(error) => {
                eprintln!("{}: {error}", case.name);
                exit = ExitCode::FAILURE;
            }
        }
    }
    exit
}

fn setting(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

fn compare(case: &Case, folder: &Path) -> Result<String, String> {
    let scripts = [&case.own, &case.other].map(|side| format!("{} {}", side.prepare, side.command)).join(" ");
    workloads::write_needed(&scripts, folder, setting("IMPEX_BENCH_SCALE", 1.0)).map_err(|error| error.to_string())?;
    if let Some((_, need, _)) =
        cases::NEEDS.iter().find(|(word, _, test)| scripts.contains(word) && shell(test, folder).is_err())
    {
        return Ok(format!("skipped for want of {need}"));
    }
    let pair = |_| Ok([measure(&case.own, case, folder)?, measure(&case.other, case, folder)?]);
    let pairs: Vec<_> = (0..setting("IMPEX_BENCH_RUNS", 3.0) as usize).map(pair).collect::<Result<_, String>>()?;
    if let Some([own, other]) = pairs.iter().find(|[own, other]| own.outcome != other.outcome) {
        return Err(format!("impex left {}, and the other {}", own.outcome, other.outcome));
    }
    let median = |of: &dyn Fn(&[Measured; 2]) -> f64| {
        let mut all: Vec<f64> = pairs.iter().map(of).collect();
        all.sort_by(f64::total_cmp);
        all[all.len() / 2]
    };
    let [own, other] = [0, 1]
        .map(|side| format!("{:.3} | {:.0}", median(&|pair| pair[side].seconds), median(&|pair| pair[side].megabytes)));
    Ok(format!("{:.2} | {own} | {} | {other}", median(&|[own, other]| own.seconds / other.seconds), case.against))
}

fn measure(side: &Side, case: &Case, folder: &Path) -> Result<Measured, String> {
    shell(&format!("rm -rf db* impex; {}; sync", side.prepare), folder)?;
    let started = Instant::now();
    let output = shell(&format!("env time -qf %M -o memory {} || [ $? = 3 ]", side.command), folder)?;
    let own =
        |pass: usize| serde_json::from_str::<serde_json::Value>(&output).ok()?["passes"][pass]["seconds"].as_f64();
    Ok(Measured {
        seconds: side.pass.and_then(own).unwrap_or(started.elapsed().as_secs_f64()),
        megabytes: shell("cat memory", folder)?.trim().parse().unwrap_or(0.0) / 1024.0,
        outcome: shell(case.outcome, folder)?,
    })
}

fn shell(script: &str, folder: &Path) -> Result<String, String> {
    let mut shell = Command::new("sh");
    shell.env("IMPEX", env!("CARGO_BIN_EXE_impex")).env("HERE", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench"));
    let output = shell.args(["-ec", script]).current_dir(folder).output().map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!("`{script}` failed: {}", String::from_utf8_lossy(&output.stderr))),
    }
}
