//! Records through a minijinja template with the blocks `head`, `record` and `foot`.

use std::io::Write;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, ErrorKind};
use serde::{Deserialize, Serialize};

use super::element::Element;
use super::output::{Output, unwritable};
use super::{Sink, xml};
use crate::common::Error;
use crate::descriptor::{Format, Pipeline};
use crate::model::expression::{self, Operand, spelled_operand};
use crate::parser::{format_by_extension, guard_formula};

const GOOGLE_MERCHANT: &str = include_str!("../../pipelines/templates/google-merchant.xml");
const BLOCKS: [&str; 3] = ["head", "record", "foot"];
/// The instructions that one block may execute.
const FUEL: u64 = 5_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Template {
    name: String,
    text: String,
}

impl Template {
    pub fn shipped(name: &str) -> Option<Self> {
        (name == "google-merchant").then(|| Self { name: format!("{name}.xml"), text: GOOGLE_MERCHANT.into() })
    }

    /// By the name of a shipped one, or by path.
    pub fn find(name: &str) -> Result<Self, Error> {
        if let Some(shipped) = Self::shipped(name) {
            return Ok(shipped);
        }
        let text = std::fs::read_to_string(name)
            .map_err(|error| Error::Usage(format!("cannot read the template {name}: {error}")))?;
        let template = Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() };
        template.compile("record")?;
        Ok(template)
    }

    /// By its extension. HTML is escaped as XML is.
    pub fn format(&self) -> Option<Format> {
        let name = self.name.trim_end_matches(".j2").trim_end_matches(".jinja");
        format_by_extension(name).or((name.ends_with(".html") || name.ends_with(".rss")).then_some(Format::Xml))
    }

    pub fn sink<'a>(
        &'a self,
        pipeline: &Pipeline,
        format: Option<Format>,
        is_raw: bool,
        out: &'a mut Output,
    ) -> Result<TemplateSink<'a>, Error> {
        if format == Some(Format::Xlsx) {
            return Err(Error::Usage("a template writes text, and xlsx is none; choose another format".into()));
        }
        let params = pipeline.params.iter().map(|(name, param)| (name.as_str(), spelled_operand(&param.value)));
        let mut environments = Vec::new();
        for block in BLOCKS {
            let mut environment = self.compile(block)?;
            environment.add_global("params", Operand::from_pairs(params.clone()));
            environment.add_global("encoding", out.encoding_name());
            environment.set_formatter(move |out, _, value| match escape(value, format, is_raw) {
                Ok(text) => Ok(out.write_str(&text)?),
                Err(cause) => Err(minijinja::Error::new(ErrorKind::InvalidOperation, cause)),
            });
            environments.push(environment);
        }
        Ok(TemplateSink { name: &self.name, environments, count: 0, out })
    }

    /// The template extends one that has only this block, so that no other is rendered.
    fn compile(&self, block: &str) -> Result<Environment<'static>, Error> {
        let mut environment = expression::environment();
        environment.set_fuel(Some(FUEL));
        environment.set_auto_escape_callback(|_| AutoEscape::Html);
        let invalid = |error: minijinja::Error| Error::Usage(format!("the template has a mistake: {error}"));
        environment.add_template_owned("", format!("{{% block {block} %}}{{% endblock %}}")).map_err(invalid)?;
        let text =
            format!("{{% extends '' %}}{}", expression::rewrite_template(&self.name, &self.text).map_err(invalid)?);
        environment.add_template_owned(self.name.clone(), text).map_err(invalid)?;
        let words = self.text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        if !words.clone().zip(words.skip(1)).any(|pair| pair == ("block", "record")) {
            let remedy = "add {% block record %}…{% endblock %}";
            return Err(Error::Usage(format!("{} has no block `record`; {remedy}", self.name)));
        }
        Ok(environment)
    }
}

/// Fails with the cause.
fn escape(value: &Operand, format: Option<Format>, is_raw: bool) -> Result<String, String> {
    let text = match value.kind() {
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::None => String::new(),
        _ => value.to_string(),
    };
    match format.filter(|_| !value.is_safe()) {
        None => Ok(text),
        Some(Format::Xml) => {
            let mut escaped = String::new();
            xml::escape(&text, true, &mut escaped).map(|()| escaped)
        }
        Some(Format::Json | Format::Jsonl) => expression::to_json(value).map_err(|error| error.to_string()),
        Some(Format::Csv | Format::Xlsx) => {
            let cell = if is_raw { text.as_str().into() } else { guard_formula(&text) };
            let needs_quotes = cell.contains([',', ';', '\t', '|', '"', '\n', '\r']);
            Ok(if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.into() })
        }
    }
}

fn to_operand(element: &Element<'_>) -> Operand {
    if element.is_leaf() {
        return spelled_operand(&element.value);
    }
    let member = |group: &[&Element<'_>]| match group {
        [only @ Element { position: None, .. }] => to_operand(only),
        _ => group.iter().map(|item| to_operand(item)).collect::<Vec<_>>().into(),
    };
    Operand::from_pairs(element.groups().iter().map(|group| (group[0].name.to_owned(), member(group))))
}

pub struct TemplateSink<'a> {
    name: &'a str,
    /// One for each of [`BLOCKS`].
    environments: Vec<Environment<'static>>,
    count: u64,
    out: &'a mut Output,
}

impl TemplateSink<'_> {
    fn render(&mut self, block: usize, record: Operand) -> Result<(), Error> {
        let context = Operand::from_pairs([("record", record), ("count", self.count.into())]);
        let text = self.environments[block].get_template(self.name).and_then(|template| template.render(context));
        let text = text.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            unwritable(BLOCKS[block], &cause.map(ToString::to_string).unwrap_or_default())
        })?;
        Ok(self.out.write_all(text.as_bytes())?)
    }
}

impl<'a> Sink<'a> for TemplateSink<'a> {
    fn open(&mut self, _: Element<'a>) -> Result<(), Error> {
        self.render(0, Operand::UNDEFINED)
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        self.count += 1;
        self.render(1, to_operand(&element))
    }

    fn close(&mut self) -> Result<(), Error> {
        self.render(2, Operand::UNDEFINED)
    }
}
