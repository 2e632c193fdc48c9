//! Pipelines, as those who send files need to know them.

use serde_json::{Map, Value as Json, json};

use super::{ApiError, ApiResult, Handlers};
use crate::common::Error;
use crate::config::{Overrides, Settings};
use crate::descriptor::{self, Descriptor, Field, Format, Param, Pass, Pipeline, Table};
use crate::export::Style;
use crate::parser::ROW;

impl Handlers<'_> {
    pub fn pipelines(self) -> Json {
        let describe = |descriptor: Descriptor| match descriptor.compile() {
            Ok(pipeline) => self.brief(&pipeline),
            Err(_) => json!({"name": descriptor.name, "description": "", "has_mistakes": true}),
        };
        descriptor::available(&self.state.engine.home).into_iter().map(describe).collect()
    }

    pub fn pipeline(self, name: &str) -> ApiResult {
        let pipeline = self.load(name)?;
        let table = |table: &Table| {
            let rules = table
                .rules
                .iter()
                .map(|rule| json!({"check": rule.check.text, "message": rule.message, "level": rule.level}));
            let fields = table.fields.iter().enumerate().map(|(index, own)| field(own, table.key.contains(&index)));
            json!({
                "name": table.name,
                "parent": table.parent.map(|parent| &pipeline.tables[parent].name),
                "at": table.at.as_ref().map(|at| &at.text),
                "fields": fields.collect::<Vec<_>>(),
                "rules": rules.collect::<Vec<_>>(),
            })
        };
        let mut view = self.brief(&pipeline);
        view["tables"] = pipeline.tables.iter().map(table).collect();
        view["headings"] = json!(
            pipeline
                .source
                .rows
                .as_ref()
                .map_or_else(|| Ok(headings(&pipeline)), |other| self.load(other).map(|other| headings(&other)))?
        );
        Ok(view)
    }

    fn load(self, name: &str) -> ApiResult<Pipeline> {
        let descriptor =
            descriptor::named(name, &self.state.engine.home).map_err(|error| ApiError::unknown(error.to_string()))?;
        Ok(descriptor.compile().map_err(Error::from)?)
    }

    fn brief(self, pipeline: &Pipeline) -> Json {
        let (engine, queue_options) = (&self.state.engine, &pipeline.queue_options);
        let settings = Settings::resolve(pipeline, &engine.home, engine.address.capabilities(), &Overrides::default());
        let mode = settings.ok().and_then(|settings| settings.of(Pass::Data).mode.named());
        let params = pipeline.params.iter().filter(|(name, _)| !["unit", "now"].contains(&name.as_str()));
        let params = params.map(|(name, Param { kind, required, value, description, .. })| {
            let default = value.to_text();
            (name.clone(), json!({"type": kind, "required": required, "default": default, "description": description}))
        });
        json!({
            "name": pipeline.name,
            "description": pipeline.description,
            "has_mistakes": false,
            "format": pipeline.source.format,
            "mode": mode,
            "priority": queue_options.priority,
            "execution": if queue_options.is_serial { "queue" } else { "async" },
            "chunked": queue_options.is_chunked,
            "passes": pipeline.pass_ids[..1 + usize::from(pipeline.has_relations())],
            "params": params.collect::<Map<_, _>>(),
        })
    }
}

fn field(field: &Field, is_key: bool) -> Json {
    let (spec, paths) = (&field.spec, field.specs().flat_map(|spec| &spec.paths));
    json!({
        "name": field.name,
        "type": spec.kind,
        "key": is_key,
        "required": field.required,
        "stored": field.stored,
        "from": paths.map(|path| &path.text).collect::<Vec<_>>(),
        "param": spec.param,
        "value": spec.expression.as_ref().map(|expression| &expression.text),
        "default": spec.default.as_ref().map(ToString::to_string),
        "max_length": field.limits.max_length,
        "points_at": field.reference.as_ref().map(|reference| reference.target.to_string()),
    })
}

/// Those of a CSV file that the pipeline would read. None if it reads none.
fn headings(pipeline: &Pipeline) -> Option<Vec<String>> {
    let source = &pipeline.source;
    if Style::of(pipeline, Format::Csv) != Style::Rows || source.format.is_some_and(|format| !format.has_rows()) {
        return None;
    }
    let mut all: Vec<String> = Vec::new();
    for table in &pipeline.tables {
        let paths = table
            .fields
            .iter()
            .flat_map(Field::specs)
            .filter_map(|spec| spec.paths.first())
            .chain(table.at.iter().filter(|at| source.split.iter().any(|(heading, _)| *heading == at.text)));
        for text in paths
            .map(|path| path.text.trim_start_matches("../"))
            .filter(|text| *text != "." && *text != ROW && !text.ends_with("()"))
        {
            let pattern = source.columns.iter().find(|pattern| pattern.cell == text);
            let heading = pattern.map_or_else(|| text.into(), |pattern| pattern.write(|_| "1".into()));
            all.extend((!all.contains(&heading) && !heading.starts_with('@')).then_some(heading));
        }
    }
    Some(all)
}
