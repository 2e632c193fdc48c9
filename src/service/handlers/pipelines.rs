//! Pipelines, as those who send files need to know them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiError, ApiResult, Handlers, schema};
use crate::common::{Error, Keyword};
use crate::config::Overrides;
use crate::descriptor::{Descriptor, Field, Format, Param, Pass, Pipeline, Rule, Table, TableName};
use crate::export::Style;
use crate::ledger::writers;
use crate::model::{Kind, Level, Mode};
use crate::parser::ROW;

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ListedPipeline {
    Valid(PipelineSummary),
    Invalid { name: String, description: String, has_mistakes: bool },
}

#[derive(Serialize, ToSchema)]
pub struct PipelineSummary {
    name: String,
    description: String,
    has_mistakes: bool,
    #[schema(value_type = Option<schema::Format>)]
    format: Option<Format>,
    #[schema(value_type = Option<schema::Mode>)]
    mode: Option<Mode>,
    priority: i64,
    execution: &'static str,
    chunked: bool,
    pub passes: Vec<String>,
    params: BTreeMap<String, ParamView>,
}

#[derive(Serialize, ToSchema)]
pub struct PipelineView {
    #[serde(flatten)]
    pub summary: PipelineSummary,
    tables: Vec<TableView>,
    /// Those of a CSV file that it would read, if it reads any.
    pub headings: Option<Vec<String>>,
    /// Those of a supplier's files that it reads.
    formats: Vec<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct ParamView {
    #[schema(value_type = String)]
    r#type: Kind,
    required: bool,
    default: String,
    description: String,
}

#[derive(Serialize, ToSchema)]
struct TableView {
    name: String,
    parent: Option<String>,
    at: Option<String>,
    fields: Vec<FieldView>,
    rules: Vec<RuleView>,
}

#[derive(Serialize, ToSchema)]
struct FieldView {
    name: String,
    #[schema(value_type = String)]
    r#type: Kind,
    key: bool,
    required: bool,
    stored: bool,
    from: Vec<String>,
    param: Option<String>,
    value: Option<String>,
    default: Option<String>,
    max_length: Option<usize>,
    points_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RuleView {
    check: String,
    message: String,
    #[schema(value_type = String)]
    level: Level,
}

impl Handlers<'_> {
    pub fn pipelines(self) -> Vec<ListedPipeline> {
        let list = |descriptor: Descriptor| match descriptor.compile() {
            Ok(pipeline) => ListedPipeline::Valid(self.summarize(&pipeline)),
            Err(_) => ListedPipeline::Invalid { name: descriptor.name, description: String::new(), has_mistakes: true },
        };
        self.state.engine.catalog().all().into_iter().map(list).collect()
    }

    pub fn pipeline(self, name: &str) -> ApiResult<PipelineView> {
        let pipeline = self.compile(name)?;
        let headings = match &pipeline.source.rows {
            Some(row_pipeline) => headings(&self.compile(row_pipeline)?),
            None => headings(&pipeline),
        };
        let tables = pipeline.tables.iter().map(|table| table_view(&pipeline, table)).collect();
        Ok(PipelineView { summary: self.summarize(&pipeline), tables, headings, formats: formats(&pipeline) })
    }

    pub fn pipeline_names(self) -> Vec<String> {
        self.state.engine.catalog().all().into_iter().map(|descriptor| descriptor.name).collect()
    }

    /// Those that have loaded the pipeline's records.
    pub fn units(self, name: &str) -> ApiResult<BTreeSet<String>> {
        let pipeline = self.compile(name)?;
        let is_root = |table: &TableName| {
            pipeline.roots.iter().any(|&root| pipeline.tables[root].into.name.eq_ignore_ascii_case(&table.name))
        };
        let writers = self.state.reader.read(writers::all)?.into_iter();
        Ok(writers.filter(|(table, unit)| is_root(table) && self.caller.sees(unit)).map(|(_, unit)| unit).collect())
    }

    /// Each by its table's name in the database, and its own.
    pub fn decimal_fields(self, name: &str) -> BTreeSet<(String, String)> {
        let tables = self.compile(name).map(|pipeline| pipeline.tables).unwrap_or_default();
        let fields = tables.iter().flat_map(|table| table.fields.iter().map(move |field| (table, field)));
        let decimals = fields.filter(|(_, field)| field.spec.kind == Kind::Decimal);
        decimals.map(|(table, field)| (table.into.to_string(), field.name.clone())).collect()
    }

    fn compile(self, name: &str) -> ApiResult<Pipeline> {
        let found = self.state.engine.catalog().named(name);
        let descriptor = found.map_err(|error| ApiError::not_found(error.to_string()))?;
        Ok(descriptor.compile().map_err(Error::from)?)
    }

    fn summarize(self, pipeline: &Pipeline) -> PipelineSummary {
        let settings = self.state.engine.settings(pipeline, &Overrides::default());
        let params = pipeline.params.iter().filter(|(name, _)| !["unit", "now"].contains(&name.as_str()));
        PipelineSummary {
            name: pipeline.name.clone(),
            description: pipeline.description.clone(),
            has_mistakes: false,
            format: pipeline.source.format,
            mode: settings.ok().and_then(|settings| settings.of(Pass::Data).mode.named()),
            priority: pipeline.queue_options.priority,
            execution: if pipeline.queue_options.is_serial { "queue" } else { "async" },
            chunked: pipeline.queue_options.is_chunked,
            passes: pipeline.pass_ids[..1 + usize::from(pipeline.has_relations())].to_vec(),
            params: params.map(|(name, param)| (name.clone(), param_view(param))).collect(),
        }
    }
}

fn formats(pipeline: &Pipeline) -> Vec<&'static str> {
    let source = &pipeline.source;
    let reads_rows = source.rows.is_some() || source.format.is_none_or(Format::has_rows);
    let reads_xml = source.format.map_or(Style::of(pipeline, Format::Xml) == Style::Document, |own| own == Format::Xml);
    let reads_json = source.format.is_none_or(|own| !own.has_rows() && own != Format::Xml);
    let all =
        [(reads_xml, Format::Xml), (reads_rows, Format::Csv), (reads_rows, Format::Xlsx), (reads_json, Format::Json)];
    all.into_iter().filter(|(is_read, _)| *is_read).map(|(_, format)| format.as_str()).collect()
}

fn param_view(Param { kind, required, value, description, .. }: &Param) -> ParamView {
    ParamView { r#type: *kind, required: *required, default: value.to_text().into(), description: description.clone() }
}

fn table_view(pipeline: &Pipeline, table: &Table) -> TableView {
    let fields = table.fields.iter().enumerate();
    TableView {
        name: table.name.clone(),
        parent: table.parent.map(|parent| pipeline.tables[parent].name.clone()),
        at: table.at.as_ref().map(|at| at.text.clone()),
        fields: fields.map(|(index, field)| field_view(field, table.key.contains(&index))).collect(),
        rules: table.rules.iter().map(rule_view).collect(),
    }
}

fn field_view(field: &Field, is_key: bool) -> FieldView {
    FieldView {
        name: field.name.clone(),
        r#type: field.spec.kind,
        key: is_key,
        required: field.required,
        stored: field.stored,
        from: field.specs().flat_map(|spec| &spec.paths).map(|path| path.text.clone()).collect(),
        param: field.spec.param.clone(),
        value: field.spec.expression.as_ref().map(|expression| expression.text.clone()),
        default: field.spec.default.as_ref().map(ToString::to_string),
        max_length: field.limits.max_length,
        points_at: field.reference.as_ref().map(|reference| reference.target.to_string()),
    }
}

fn rule_view(rule: &Rule) -> RuleView {
    RuleView { check: rule.check.text.clone(), message: rule.message.clone(), level: rule.level }
}

fn headings(pipeline: &Pipeline) -> Option<Vec<String>> {
    let source = &pipeline.source;
    if Style::of(pipeline, Format::Csv) != Style::Rows || source.format.is_some_and(|format| !format.has_rows()) {
        return None;
    }
    let mut headings: Vec<String> = Vec::new();
    for table in &pipeline.tables {
        let field_paths = table.fields.iter().flat_map(Field::specs).filter_map(|spec| spec.paths.first());
        let split_path = table.at.iter().filter(|at| source.split_of(&at.text).is_some());
        let cells = field_paths.chain(split_path).map(|path| path.text.trim_start_matches("../"));
        for cell in cells.filter(|cell| *cell != "." && *cell != ROW && !cell.ends_with("()")) {
            let pattern = source.columns.iter().find(|pattern| pattern.cell == cell);
            let heading = pattern.map_or_else(|| cell.into(), |pattern| pattern.write(|_| "1".into()));
            if !headings.contains(&heading) && !heading.starts_with('@') {
                headings.push(heading);
            }
        }
    }
    Some(headings)
}
