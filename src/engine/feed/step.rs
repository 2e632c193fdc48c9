//! One step of a feed. Its options have the names that the API gives them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::common::{Error, Home, Keyword, one_line};
use crate::config::{Overrides, SettingKey};
use crate::descriptor::{Pass, is_path};
use crate::engine::request::{DEFAULT_PRUNE_LIMIT, ExportRequest, ImportRequest};
use crate::export::{OutputOptions, Template};
use crate::ledger::RunId;
use crate::ledger::feeds::StepId;
use crate::ledger::runs::idempotency_key_for;
use crate::transfer::{Credentials, FileAddress};

pub struct Step {
    pub id: StepId,
    /// As in `step 2 (import products)`.
    pub name: String,
    pub address: FileAddress,
    pub credentials: Credentials,
    pub action: Action,
}

pub enum Action {
    Import(Box<ImportAction>),
    Export(Box<ExportAction>),
}

pub struct ImportAction {
    pub request: ImportRequest,
    pub is_latest: bool,
    pub stops_on_partial: bool,
}

pub struct ExportAction {
    request: ExportRequest,
    template: Option<String>,
    /// Whether it runs also when no step has imported anything.
    pub is_unconditional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CommonKeys {
    unit: Option<String>,
    #[serde(alias = "param")]
    params: Table,
    source: Table,
    set: Table,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ImportKeys {
    import: String,
    from: Option<String>,
    latest: bool,
    on_partial: OnPartial,
    mode: Option<String>,
    pass: Option<String>,
    only: Vec<String>,
    dry_run: bool,
    allow_empty: bool,
    atomic: bool,
    overwrite: bool,
    prune: bool,
    max_prune: Option<Value>,
    max_errors: Option<Value>,
    #[serde(alias = "guards")]
    guard: Table,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnPartial {
    #[default]
    Continue,
    Stop,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExportKeys {
    export: String,
    to: Option<String>,
    always: bool,
    format: Option<String>,
    template: Option<String>,
    indent: Option<u8>,
    encoding: Option<String>,
    gzip: bool,
    raw: bool,
    #[serde(rename = "where")]
    conditions: Table,
    since: Option<RunId>,
}

impl Step {
    /// Fails with the cause and the remedy.
    pub fn parse(mut table: Table, unit: &str, home: &Home, earlier: &[Self]) -> Result<Self, String> {
        let whole = table.to_string();
        let given = take(&mut table, &Credentials::KEYS);
        // The parser's own message would quote the value.
        if let Some(key) = ["headers", "query"].iter().find(|key| given.get(**key).is_some_and(|it| !it.is_table())) {
            return Err(format!("`{key}` is a table; write {key} = {{ NAME = {{ env = \"VARIABLE\" }} }}"));
        }
        let mut credentials: Credentials = read(given.clone())?;
        credentials.check()?;
        credentials.rebase(&home.0);
        let common: CommonKeys = read(take(&mut table, &["unit", "params", "param", "source", "set"]))?;
        let base = common.into_request(unit)?;
        let (verb, pipeline, address, action, identity);
        match (table.contains_key("import"), table.contains_key("export")) {
            (true, false) => {
                let keys: ImportKeys = read(table)?;
                let from = keys.from.clone().ok_or("`from` is missing; give a path or a URL")?;
                address = FileAddress::parse(&from, &home.0).map_err(|remedy| format!("`from`: {remedy}"))?;
                (verb, pipeline) = ("import", keys.import.clone());
                identity = [pipeline.clone(), base.unit.clone(), from].join("\0");
                action = Action::Import(keys.into_action(with_pipeline(base, &pipeline, home))?.into());
            }
            (false, true) => {
                let keys: ExportKeys = read(table)?;
                let to = keys.to.clone().ok_or("`to` is missing; give a path or a URL")?;
                address = FileAddress::parse(&to, &home.0).map_err(|remedy| format!("`to`: {remedy}"))?;
                (verb, pipeline) = ("export", keys.export.clone());
                identity = [base.unit.clone(), whole].join("\0");
                let mut export = keys.into_action(with_pipeline(base, &pipeline, home))?;
                let chosen = match address.path() {
                    Some(path) => export.request.set_file(path),
                    None => export.request.set_url(&to, credentials.clone()),
                };
                chosen.map_err(|error| format!("`to`: {error}"))?;
                action = Action::Export(export.into());
            }
            _ => return Err("give either `import` or `export`, with a pipeline's name".into()),
        }
        if let Some(key) = given.keys().find(|key| !Credentials::keys_for(&address).contains(&key.as_str())) {
            return Err(format!("`{key}` means nothing for {address}; remove it"));
        }
        let name = format!("step {} ({verb} {pipeline})", earlier.len() + 1);
        Ok(Self { id: unique_id(&identity, earlier), name, address, credentials, action })
    }

    pub fn request(&self) -> &ImportRequest {
        match &self.action {
            Action::Import(import) => &import.request,
            Action::Export(export) => &export.request.base,
        }
    }
}

impl ExportAction {
    pub fn request(&self, home: &Home) -> Result<ExportRequest, Error> {
        let find = |name: &String| Template::shipped(name).map_or_else(|| Template::find(&in_home(name, home)), Ok);
        let mut request = self.request.clone();
        request.layout.template = self.template.as_ref().map(find).transpose()?;
        Ok(request)
    }
}

impl CommonKeys {
    fn into_request(self, unit: &str) -> Result<ImportRequest, String> {
        if self.params.contains_key("unit") {
            return Err("the unit is no parameter here; give it as `unit`".into());
        }
        Ok(ImportRequest {
            unit: self.unit.unwrap_or(unit.into()),
            params: BTreeMap::from_iter(dotted_pairs(self.params)),
            source: self.source.into_iter().map(|(key, value)| (key, text(value))).collect(),
            overrides: Overrides { set: dotted_pairs(self.set), ..Overrides::default() },
            ..ImportRequest::default()
        })
    }
}

impl ImportKeys {
    fn into_action(self, mut base: ImportRequest) -> Result<ImportAction, String> {
        if self.max_prune.is_some() && !self.prune {
            return Err("`max_prune` is a limit for `prune`; add prune = true".into());
        }
        let limit = self.max_prune.map_or(Ok(DEFAULT_PRUNE_LIMIT), |limit| text(limit).parse());
        let limit = limit.map_err(|remedy| format!("`max_prune`: {remedy}"))?;
        base.overrides.mode = keyword("mode", self.mode)?;
        base.overrides.set.extend(self.max_errors.map(|limit| (SettingKey::MaxErrors.to_string(), text(limit))));
        let request = ImportRequest {
            pass: keyword::<Pass>("pass", self.pass.filter(|pass| pass != "all"))?,
            only: self.only,
            dry_run: self.dry_run,
            allow_empty: self.allow_empty,
            is_atomic: self.atomic,
            overwrites: self.overwrite,
            prune: self.prune.then_some(limit),
            guards: dotted_pairs(self.guard),
            ..base
        };
        Ok(ImportAction { request, is_latest: self.latest, stops_on_partial: self.on_partial == OnPartial::Stop })
    }
}

impl ExportKeys {
    fn into_action(self, base: ImportRequest) -> Result<ExportAction, String> {
        let layout = OutputOptions {
            format: keyword("format", self.format)?,
            template: None,
            indent: self.indent,
            encoding: self.encoding,
            is_gzipped: self.gzip,
            is_raw: self.raw,
        };
        let conditions = dotted_pairs(self.conditions);
        let request = ExportRequest { base, layout, conditions, since: self.since, ..ExportRequest::default() };
        Ok(ExportAction { request, template: self.template, is_unconditional: self.always })
    }
}

/// Steps that are alike are told apart by their order.
fn unique_id(identity: &str, earlier: &[Step]) -> StepId {
    let mut ids = (0..=earlier.len()).map(|repeat| idempotency_key_for(&[identity, &repeat.to_string()]));
    ids.find(|id| earlier.iter().all(|step| step.id != *id)).unwrap_or_default()
}

fn with_pipeline(base: ImportRequest, pipeline: &str, home: &Home) -> ImportRequest {
    ImportRequest { pipeline: if is_path(pipeline) { in_home(pipeline, home) } else { pipeline.into() }, ..base }
}

fn in_home(path: &str, home: &Home) -> String {
    home.0.join(path).display().to_string()
}

fn take(table: &mut Table, keys: &[&str]) -> Table {
    keys.iter().filter_map(|key| table.remove_entry(*key)).collect()
}

fn read<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    table.try_into().map_err(|error| one_line(&error.to_string()))
}

fn keyword<K: Keyword>(key: &str, text: Option<String>) -> Result<Option<K>, String> {
    let unknown = |text: &str| format!("`{key}` cannot be `{text}`; use one of {}", K::choices());
    text.map(|text| K::from_keyword(&text).ok_or_else(|| unknown(&text))).transpose()
}

/// As on the command line.
fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

/// TOML reads `Bulker.NumberThreads` as a table in a table.
fn dotted_pairs(table: Table) -> Vec<(String, String)> {
    let pairs = |(key, value): (String, Value)| match value {
        Value::Table(inner) => {
            dotted_pairs(inner).into_iter().map(|(rest, text)| (format!("{key}.{rest}"), text)).collect()
        }
        value => vec![(key, text(value))],
    };
    table.into_iter().flat_map(pairs).collect()
}
