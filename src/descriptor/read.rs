//! Reads a descriptor's sections, but for the tables.

use xxhash_rust::xxh3::xxh3_64;

use super::context::ReadContext;
use super::document::{Document, Section};
use super::{
    Descriptor, EntryOptions, ExportOptions, Format, Locks, Pipeline, QueueOptions, SettingEntry, SourceOptions, check,
    params, resolve, service, table,
};
use crate::common::{Diagnostic, Diagnostics};
use crate::model::tree::Names;

const BLANK_ORIGIN: &str = "the draft";

impl Descriptor {
    pub fn fingerprint(&self) -> u64 {
        xxh3_64(self.text.as_bytes())
    }

    /// `check_settings` checks what a descriptor only passes on to a higher layer.
    pub fn compile_with(&self, check_settings: fn(&Pipeline) -> Vec<Diagnostic>) -> Result<Pipeline, Diagnostics> {
        let document = Document::new(self.text.trim_start_matches('\u{feff}'));
        let pipeline = document.parse().map(|root| self.read(&document.section(Some(&root), 1)));
        let mut diagnostics = document.take_diagnostics();
        if let Some(pipeline) = &pipeline {
            diagnostics.extend(check::diagnostics(pipeline));
            diagnostics.extend(check_settings(pipeline));
        }
        Diagnostics::check(&self.origin, diagnostics)?;
        Ok(pipeline.expect("a document without diagnostics has parsed"))
    }

    fn read(&self, root: &Section<'_>) -> Pipeline {
        let source_section = root.section("source");
        let mut names = Names::default();
        let source = SourceOptions::read(&source_section, &mut names);
        let mut context = ReadContext {
            names,
            params: params::read(&root.section("params")),
            keep_empty: source_section.one_of("empty", &["keep", "clear"]) == Some("keep"),
            may_be_rows: source.format != Some(Format::Xml),
        };
        let entries = root.section("entries");
        let mut extensions = service::extensions(&root.section("stages"), &service::STAGES);
        extensions.extend(service::extensions(&entries, &["processor", "preprocessor"]));
        let has_processor = extensions.iter().any(|extension| extension.kind == "processor");
        let tables = if has_processor { root.get("table") } else { root.require("table", table::ADD_A_TABLE) };
        let tables = tables.map(|entry| table::read_all(&entry, source.format, &mut context)).unwrap_or_default();
        let mut pipeline = Pipeline {
            name: self.name.clone(),
            origin: self.origin.clone(),
            fingerprint: self.fingerprint(),
            export: ExportOptions::read(&root.section("export"), &mut context),
            locks: Locks::read(&root.section("locks")),
            queue_options: QueueOptions::read(root),
            entries: EntryOptions::read(&entries),
            extensions,
            description: root.text("description").unwrap_or_default().into(),
            source,
            pass_ids: pass_ids(&root.section("passes")),
            settings: settings(&root.section("settings"), ""),
            params: context.params,
            roots: (0..tables.len()).filter(|&id| tables[id].parent.is_none()).collect(),
            confinement: None,
            tables,
            names: context.names,
        };
        resolve::resolve(&mut pipeline);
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
        let descriptor = Descriptor { name: "draft".into(), origin: BLANK_ORIGIN.into(), text };
        Ok(Self { source, ..descriptor.compile_with(|_| Vec::new())? })
    }

    pub fn is_blank(&self) -> bool {
        self.origin == BLANK_ORIGIN
    }
}

fn pass_ids(section: &Section<'_>) -> [String; 2] {
    let id = |key| {
        let entry = section.get(key)?;
        let id = entry.text()?;
        let is_valid = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_valid { Some(id) } else { entry.expected("letters and digits, as in \"ImportArticles\"") }
    };
    [id("data").unwrap_or("Data").into(), id("relations").unwrap_or("Relations").into()]
}

/// TOML reads `Bulker.NumberThreads` as nested tables; a setting's key is the dotted whole.
fn settings(section: &Section<'_>, prefix: &str) -> Vec<SettingEntry> {
    let mut found = Vec::new();
    for entry in section.entries() {
        let key = format!("{prefix}{}", entry.key);
        if entry.value.is_table() {
            found.extend(settings(&entry.long_form(), &format!("{key}.")));
        } else if let Some(value) = entry.scalar() {
            found.push(SettingEntry { key, value, line: entry.line });
        }
    }
    found
}
