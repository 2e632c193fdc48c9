//! What programs were written against in each release keeps working. Additions are free.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use impex::extension::{self, Draft, Entry, Extensions, Refusal, Row, Transaction, Written};
use impex::{Engine, Handle, Import, Mode, Outcome, Pipeline, Progress, Records, Report, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::{Background, Sandbox, sample};

/// `IMPEX_WRITE_SURFACE` names a file for the surface of `IMPEX_TEST_BINARY`, which is how a release is pinned.
#[test]
fn the_released_commands_settings_descriptor_keys_routes_and_json_keys_are_there() {
    let sandbox = Sandbox::sqlite();
    let mut surface = Surface::default();
    surface.add_command(&sandbox, "");
    surface.add_descriptor_keys("descriptor ", &sandbox.impex("schema --descriptor").json);
    surface.add_reports(&sandbox);
    surface.add_api(&sandbox);
    if let Some(path) = std::env::var_os("IMPEX_WRITE_SURFACE") {
        std::fs::write(path, surface.0.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let released = include_str!("../fixtures/0.1-surface.txt").lines();
    let gone: Vec<&str> = released.filter(|line| !surface.0.contains(*line)).collect();
    assert!(gone.is_empty(), "released, and now gone:\n{}", gone.join("\n"));
}

/// One line for each thing that a program can rely on.
#[derive(Default)]
struct Surface(BTreeSet<String>);

impl Surface {
    fn add_command(&mut self, sandbox: &Sandbox, command: &str) {
        let help = sandbox.impex(&format!("{command} --help")).succeeds().stdout;
        let flags = regex::Regex::new(r"(?m)^ +((?:-\w, )?--[\w-]+(?: [<\[]\S+)?)").unwrap();
        self.0.insert(format!("command{command}"));
        self.0.extend(flags.captures_iter(&help).map(|flag| format!("command{command} {}", &flag[1])));
        let Some((_, listed)) = help.split_once("Commands:\n") else { return };
        let names = listed.lines().map_while(|line| line.split_whitespace().next());
        for name in names.filter(|name| *name != "help") {
            self.add_command(sandbox, &format!("{command} {name}"));
        }
    }

    /// The keys and words of a JSON Schema. Those of `[settings]` are the settings.
    fn add_descriptor_keys(&mut self, path: &str, schema: &Value) {
        for (key, inner) in members(&schema["properties"]) {
            self.0.insert(format!("{path}{key}"));
            self.add_descriptor_keys(&format!("{path}{key}."), inner);
        }
        self.0.extend(items(&schema["enum"]).map(|word| format!("{path} = {word}")));
        for inner in items(&schema["anyOf"]) {
            self.add_descriptor_keys(path, inner);
        }
        for inner in [&schema["additionalProperties"], &schema["items"]].into_iter().filter(|inner| inner.is_object()) {
            self.add_descriptor_keys(&format!("{path}*."), inner);
        }
    }

    /// Each path into a value, with the type found there.
    fn add_json(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        self.0.insert(format!("json {path}: {kind}"));
        for (key, inner) in members(value) {
            self.add_json(&format!("{path}.{key}"), inner);
        }
        for inner in items(value) {
            self.add_json(&format!("{path}[]"), inner);
        }
    }

    fn add_reports(&mut self, sandbox: &Sandbox) {
        sandbox.write("impex/config/t.toml", DESCRIPTOR);
        sandbox.write("1.csv", "k,n,extra\na,1,x\nb,bad,\n");
        sandbox.write("2.csv", "k,n\na,2\n");
        sandbox.token("vic", "--role viewer --unit shop");
        for line in [
            "run t 1.csv",
            "run t 2.csv --dry-run --diff",
            "run t 2.csv",
            "undo 2",
            "export t",
            "runs",
            "runs 1",
            "history t a",
            "config t",
            "pipelines",
            "token list",
            "purge --older-than 0s --dry-run",
            "submit t 2.csv",
            "cancel 5",
        ] {
            let printed = sandbox.impex(&format!("{line} --json")).stdout;
            for value in serde_json::Deserializer::from_str(&printed).into_iter() {
                self.add_json(&format!("`{line}`"), &value.unwrap());
            }
        }
        let binary = crate::support::binary();
        let locks = sandbox.impex(&format!("lock Import -- {} locks --json", binary.display()));
        self.add_json("`locks`", &locks.json);
        self.add_json("`products`", &sandbox.impex(&format!("run products {} --json", sample("products.xml"))).json);
    }

    fn add_api(&mut self, sandbox: &Sandbox) {
        let worker = sandbox.serve();
        let client = sandbox.operator(&worker);
        let description = client.get("/api/openapi.json").json;
        for (path, methods) in members(&description["paths"]) {
            for (method, operation) in members(methods) {
                let route = format!("route {method} {path}");
                self.0.insert(format!("{route} is {}", operation["operationId"]));
                self.0
                    .extend(items(&operation["parameters"]).map(|option| format!("{route} takes {}", option["name"])));
                self.0.extend(members(&operation["responses"]).map(|(status, _)| format!("{route} gives {status}")));
            }
        }
        let run = client.run("POST /api/runs?pipeline=t&param=p=1", "k,n\na,3\nc,bad\n");
        self.add_json("POST /api/runs", &run);
        let entry = r#"{"id": "e", "type": "t", "key": "a", "data": {"k": "a", "n": "bad"}}"#;
        self.add_json("POST /api/entries", &client.send("POST /api/entries", entry).json);
        self.add_json("POST /api/entries, refused", &client.send("POST /api/entries", r#"{"id": "f"}"#).json);
        crate::support::wait_until("it is in error", || client.get("/api/entries/e").json["status"] == "error");
        for path in [
            "/healthz",
            "/api/pipelines",
            "/api/pipelines/t",
            "/api/runs?limit=1&status=partial",
            "/api/runs/1/problems",
            "/api/runs/99",
            "/api/entries",
            "/api/entries/e",
            "/api/history?pipeline=t&key=a",
        ] {
            self.add_json(path, &client.send(&format!("GET {path}"), "").json);
        }
        // A lock keeps a job waiting, so that the queue has something to show.
        let _lock = Background(crate::locks::hold(sandbox, "Import"));
        client.send("POST /api/runs?pipeline=t", "k\nd\n").is(202);
        for path in ["/api/queue", "/api/locks"] {
            self.add_json(path, &client.get(path).json);
        }
        let metrics = client.get("/metrics").text;
        self.0.extend(
            metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(|name| format!("metric {name}")),
        );
    }
}

const DESCRIPTOR: &str = "
settings.DefaultImportMode = 'UPDATE'
params.p = 0
[table.t]
key = ['k']
fields = { k = 'k', n = { type = 'integer' } }
rules = [{ check = 'n > 0' }]
";

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

type Fallible<T> = Result<T, impex::Error>;

/// The compiler does most of this: each function has to fit its released signature.
#[test]
fn the_released_rust_items_are_there() {
    let _: fn(PathBuf) -> Fallible<Engine> = Engine::new;
    let _: fn(Engine, &str) -> Fallible<Engine> = Engine::database;
    let _: fn(Engine, Extensions) -> Engine = Engine::extensions;
    let _: fn(&'static Engine, PathBuf) -> Fallible<Pipeline<'static>> = Engine::pipeline;
    let _: fn(&Pipeline<'static>, [PathBuf; 1]) -> Import<'static> = Pipeline::import;
    let _: fn(&Pipeline<'static>, [Entry; 1]) -> Fallible<usize> = Pipeline::post;
    let _: fn(&Pipeline<'static>, &str) -> Fallible<Records> = Pipeline::apply_entries;

    let _: fn(Import<'static>, Mode) -> Import<'static> = Import::mode;
    let _: fn(Import<'static>, &str) -> Import<'static> = Import::unit;
    let _: [fn(Import<'static>, &str, &str) -> Import<'static>; 2] = [Import::param, Import::set];
    let _: [fn(Import<'static>) -> Import<'static>; 3] = [Import::dry_run, Import::atomic, Import::wait];
    let _: fn(&Import<'static>) -> Handle = Import::handle;
    let _: fn(Import<'static>) -> Fallible<Report> = Import::run;
    let _: fn(&Handle) = Handle::cancel;
    let _: fn(&Handle) -> Option<Progress> = Handle::progress;
    let _: fn(Progress) -> (String, u64, f64) = |progress| (progress.pass, progress.records, progress.fraction);

    let _: fn(&Report) -> Option<i64> = Report::run;
    let _: fn(&Report) -> Status = Report::status;
    let _: fn(&Report) -> Records = Report::records;
    let _: fn(&Report) -> Option<&Path> = Report::errors;
    let _: fn(&Report) -> &[PathBuf] = Report::rejects;
    let _: fn(&Report) -> Value = Report::to_json;
    let _: fn(&impex::Error) -> Option<&Report> = impex::Error::report;
    let _: fn(&impex::Error) -> bool = impex::Error::is_usage;
    let Records { read, inserted, updated, unchanged, deleted, ignored, omitted, unmapped, rejected, .. } =
        Records::default();
    assert_eq!([read, inserted, updated, unchanged, deleted, ignored, omitted, unmapped, rejected], [0_i64; 9]);

    let _: fn() -> ExitCode = impex::cli::main;
    let _: fn(Extensions) -> ExitCode = impex::cli::main_with;
    let _: fn(Row<'static>) -> &'static str = Row::table;
    let _: fn(Row<'static>, &str) -> Option<String> = Row::get;
    let _: fn(Row<'static>) -> Vec<Row<'static>> = |row| row.children("table").collect();
    let _: for<'a> fn(&'a Draft<'static>) -> Row<'a> = Draft::row;
    let _: fn(&mut Draft<'static>, &str, &str) -> Result<(), String> = Draft::set;
    let _: fn(Written<'static>) -> (Row<'static>, Outcome) = |written| (written.row, written.outcome);
    let _: fn(String) -> Refusal = Refusal::new;
    let _ = |transaction: &mut Transaction<'_>| -> Result<usize, Refusal> { transaction.execute("", &[""]) };
    let Entry { id, key, unit, mode, data, .. } = Entry::new("i", "k", Mode::Update, Value::Null);
    assert_eq!(([id, key, unit], mode, data), (["i", "k", "default"].map(String::from), Mode::Update, Value::Null));
    let extensions = Extensions::default().parser("", Stage).validator("", Stage).bulker("", Stage);
    let _: Extensions = extensions.service("", Stage).processor("", Stage).preprocessor("", Stage).clone();
}

#[test]
fn the_released_types_keep_their_traits_and_spellings() {
    fn spelled<T>(variants: &[T]) -> String
    where
        T: Copy + Debug + Display + Eq + Hash + Serialize + DeserializeOwned + Send + Sync,
    {
        for variant in variants {
            assert_eq!(serde_json::to_value(variant).unwrap(), variant.to_string());
            assert_eq!(format!("{variant:>12}").len(), 12);
        }
        variants.iter().map(T::to_string).collect::<Vec<_>>().join(" ")
    }
    fn is_data<T: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync>() {}
    fn is_shared<T: Clone + Send + Sync>() {}
    fn is_error<T: Error + Send + Sync + 'static>() {}
    fn is_shown<T: Debug + Display>() {}
    fn is_sent<T: Send + Sync>() {}

    use {Mode::*, Outcome::*, Status::*};
    assert_eq!(spelled(&[Ignore, Initial, Update, Replace, Omit, Delete]), "IGNORE INITIAL UPDATE REPLACE OMIT DELETE");
    assert_eq!(
        spelled(&[Inserted, Updated, Unchanged, Deleted, Ignored, Omitted, Unmapped, Rejected]),
        "inserted updated unchanged deleted ignored omitted unmapped rejected"
    );
    assert_eq!(
        spelled(&[Pending, Queued, Running, Success, Partial, Failed, Crashed, Cancelled]),
        "pending queued running success partial failed crashed cancelled"
    );
    let _ = [is_data::<Progress>, is_data::<Records>, is_error::<impex::Error>, is_error::<Refusal>];
    let _ = [is_shared::<Engine>, is_shared::<Handle>, is_shared::<Report>, is_shared::<Extensions>];
    let _ = [is_shown::<Report>, is_sent::<Import<'static>>, is_sent::<Pipeline<'static>>];
    assert!(Handle::default().progress().is_none());
}

/// Implements each extension trait with no more than its released methods.
struct Stage;

impl extension::Parser for Stage {
    fn parse(
        &self,
        _: &mut dyn BufRead,
        _: &mut dyn FnMut(Value) -> io::Result<()>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        Ok(())
    }
}

impl extension::Validator for Stage {
    fn validate(&self, _: &mut Draft<'_>) -> Result<(), String> {
        Ok(())
    }
}

impl extension::Bulker for Stage {
    fn write(&self, _: &[Written<'_>], _: &mut Transaction<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}

impl extension::Service for Stage {
    fn call(&self, _: &Written<'_>, _: &mut Transaction<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}

impl extension::Processor for Stage {
    fn process(&self, _: &Entry, _: &mut Transaction<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}

impl extension::Preprocessor for Stage {
    fn prepare(&self, _: &mut Entry) -> Result<(), String> {
        Ok(())
    }
}
