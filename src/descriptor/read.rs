//! Reads a descriptor's sections, but for the tables.

use std::collections::BTreeMap;

use super::document::{Document, Entry, Section};
use super::{
    Descriptor, EntryOptions, Format, Locks, Param, Pipeline, QueueOptions, SettingEntry, SourceOptions, params,
    relate, service, table,
};
use crate::common::{Diagnostic, Diagnostics};
use crate::model::tree::Names;

const BLANK: &str = "the draft";

/// What reading one table needs of the whole descriptor, and adds to it.
pub(super) struct ReadContext {
    pub names: Names,
    pub params: BTreeMap<String, Param>,
    pub keep_empty: bool,
    /// Whether records may be rows, so that any text may be a heading.
    pub may_be_rows: bool,
}

impl Descriptor {
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.text.as_bytes())
    }

    /// `review` finds the mistakes in what a descriptor only passes on.
    pub fn compile_with(&self, review: fn(&Pipeline) -> Vec<Diagnostic>) -> Result<Pipeline, Diagnostics> {
        let document = Document::new(self.text.trim_start_matches('\u{feff}'));
        let pipeline = document.parse().map(|table| self.read(&document, &document.root(&table)));
        Diagnostics::check(
            &self.origin,
            document.take_diagnostics().into_iter().chain(pipeline.iter().flat_map(review)).collect(),
        )?;
        Ok(pipeline.expect("a document without mistakes has parsed"))
    }

    fn read(&self, document: &Document<'_>, root: &Section<'_>) -> Pipeline {
        let section = root.section("source");
        let mut names = Names::default();
        let source = section.as_ref().map(|section| SourceOptions::read(section, &mut names)).unwrap_or_default();
        let mut context = ReadContext {
            names,
            params: params::read(root.section("params")),
            keep_empty: section.and_then(|section| section.either("empty", ["keep", "clear"])).unwrap_or(false),
            may_be_rows: source.format != Some(Format::Xml),
        };
        let entries = root.section("entries");
        let mut hooks = service::hooks(root.section("stages").as_ref(), &["parser", "validator", "bulker", "service"]);
        hooks.extend(service::hooks(entries.as_ref(), &["processor", "preprocessor"]));
        let sections = match hooks.iter().any(|hook| hook.kind == "processor") {
            true => root.section("table"),
            false => root.require("table", "add a [table.NAME] with a `key` and `fields`").and_then(|e| e.section()),
        };
        let tables = sections.map(|tables| table::read_all(&tables, source.format, &mut context)).unwrap_or_default();
        let export = root
            .section("export")
            .map(|section| super::ExportOptions::read(&section, &mut context))
            .unwrap_or_default();
        let mut pipeline = Pipeline {
            export,
            name: self.name.clone(),
            origin: self.origin.clone(),
            fingerprint: self.fingerprint(),
            locks: Locks::read(root.section("locks")),
            queue_options: QueueOptions::read(root),
            entries: entries.as_ref().map(EntryOptions::read).unwrap_or_default(),
            hooks,
            description: root.text("description").unwrap_or_default().into(),
            source,
            pass_ids: pass_ids(root.section("passes")),
            settings: root.section("settings").map(|section| settings(&section, "")).unwrap_or_default(),
            params: context.params,
            roots: (0..tables.len()).filter(|&id| tables[id].parent.is_none()).collect(),
            tables,
            names: context.names,
        };
        relate::relate(&mut pipeline, document);

        pipeline
    }
}

impl Pipeline {
    /// One that names nothing, so that readers give all that a file holds. `at` is where a document has its records.
    pub fn blank(source: SourceOptions, at: &[String]) -> Result<Self, Diagnostics> {
        let table = |(number, at): (usize, &String)| {
            format!("[table.t{number}]\nat = {}\nkey = 'k'\nfields.k.value = '1'\n", toml::Value::from(at.as_str()))
        };
        let text: String = at.iter().enumerate().map(table).collect();
        let text = if at.is_empty() { "table.t = { key = 'k', fields.k.value = '1' }".into() } else { text };
        Ok(Self {
            source,
            ..Descriptor { name: "draft".into(), origin: BLANK.into(), text }.compile_with(|_| Vec::new())?
        })
    }

    pub fn is_blank(&self) -> bool {
        self.origin == BLANK
    }
}

fn pass_ids(section: Option<Section<'_>>) -> [String; 2] {
    let id = |key: &'static str, default: &str| {
        let given = section.as_ref().and_then(|section| section.get(key)).and_then(|entry| {
            let usable = |id: &&str| !id.is_empty() && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            Some(entry.text()?)
                .filter(usable)
                .or_else(|| entry.expected("letters and digits, as in \"ImportArticles\""))
        });
        given.unwrap_or(default).to_owned()
    };
    [id("data", "Data"), id("relations", "Relations")]
}

/// TOML reads `Bulker.NumberThreads` as nested tables; a setting's key is the dotted whole.
fn settings(section: &Section<'_>, prefix: &str) -> Vec<SettingEntry> {
    let flatten = |entry: Entry<'_>| {
        let key = format!("{prefix}{}", entry.key);
        match entry.value.is_table().then(|| entry.section()).flatten() {
            Some(inner) => settings(&inner, &format!("{key}.")),
            None => entry.scalar().map(|value| SettingEntry { key, value, line: entry.line }).into_iter().collect(),
        }
    };
    section.entries().into_iter().flat_map(flatten).collect()
}
