//! Reads a descriptor's sections, but for the tables.

use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::context::ReadContext;
use super::document::{Document, Section};
use super::extends::{EXTENDS, MAX_BASES, base_of};
use super::{
    Descriptor, EntryOptions, ExportOptions, Format, Guards, Locks, Pipeline, QueueOptions, SettingEntry,
    SourceOptions, check, params, resolve, service, table,
};
use crate::common::{Diagnostic, Diagnostics, Origin};
use crate::model::tree::Names;

const BLANK_ORIGIN: &str = "the draft";

impl Descriptor {
    pub fn fingerprint(&self) -> u64 {
        let own = xxh3_64(self.text.as_bytes());
        self.bases.iter().fold(own, |sum, base| xxh3_64_with_seed(base.text.as_bytes(), sum))
    }

    /// Itself, then those that it extends.
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.bases)
    }

    /// `check_settings` checks what a descriptor only passes on to a higher layer.
    pub fn compile_with(&self, check_settings: fn(&Pipeline) -> Vec<Diagnostic>) -> Result<Pipeline, Diagnostics> {
        let document = Document::new(self.lineage().map(Self::toml));
        let bases = self.bases.iter().map(|base| base.origin.clone()).zip(document.lines_before_parts().skip(1));
        let origin = Origin { name: self.origin.clone(), bases: bases.collect() };
        let root = document.parse().filter(|_| self.has_all_bases(&document));
        let pipeline = root.map(|root| self.read(&document.section(Some(&root), 1), origin.clone()));
        let mut diagnostics = document.take_diagnostics();
        if let Some(pipeline) = &pipeline {
            diagnostics.extend(check::diagnostics(pipeline));
            diagnostics.extend(check_settings(pipeline));
        }
        Diagnostics::check(&origin, diagnostics)?;
        Ok(pipeline.expect("a document without diagnostics has parsed"))
    }

    /// Reports the one that was not found.
    fn has_all_bases(&self, document: &Document) -> bool {
        let Some(base) = base_of(document.last_part()) else { return true };
        let line = document.line(base.span().start);
        let name = base.get_ref();
        let stem = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        let stem = stem.trim_end_matches(".toml");
        let circle: Vec<&str> = self.lineage().map(|it| it.name.as_str()).skip_while(|other| *other != stem).collect();
        if self.bases.len() == MAX_BASES {
            document.report(line, format!("`extends` goes through more than {MAX_BASES} descriptors"), "merge some");
        } else if circle.is_empty() {
            let remedy = "name one that `impex pipelines` lists, or give a path from this file's folder";
            document.report(line, format!("there is no descriptor `{name}` to extend"), remedy);
        } else {
            let message = format!("`extends` goes in a circle: {} extends {stem}", circle.join(" extends "));
            document.report(line, message, "remove it from one of them");
        }
        false
    }

    fn read(&self, root: &Section<'_>, origin: Origin) -> Pipeline {
        root.text(EXTENDS);
        let source_section = root.section("source");
        let mut names = Names::default();
        let source = SourceOptions::read(&source_section, &origin, &mut names);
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
            origin,
            fingerprint: self.fingerprint(),
            export: ExportOptions::read(&root.section("export"), &mut context),
            locks: Locks::read(&root.section("locks")),
            guards: Guards::read(&root.section("guards")),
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
            overwrites: false,
            is_by_name: false,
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
        let descriptor = Descriptor::new("draft", BLANK_ORIGIN, &text);
        Ok(Self { source, ..descriptor.compile_with(|_| Vec::new())? })
    }

    pub fn is_blank(&self) -> bool {
        self.origin.name == BLANK_ORIGIN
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
