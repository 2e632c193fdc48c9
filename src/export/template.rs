//! Records through a minijinja template with the blocks `head`, `record` and `foot`.

use std::io::Write;

use minijinja::{AutoEscape, Environment, ErrorKind};
use serde::{Deserialize, Serialize};

use super::element::Element;
use super::output::unwritable;
use super::{Output, Sink};
use crate::common::Error;
use crate::descriptor::{Format, Pipeline};
use crate::model::expression::{Operand, operand};
use crate::parser::guard_formula;

const SHIPPED: [(&str, &str, &str); 1] =
    [("google-merchant", "xml", include_str!("../../pipelines/templates/google-merchant.xml"))];
const BLOCKS: [&str; 3] = ["head", "record", "foot"];
/// The steps that one block may take.
const FUEL: u64 = 5_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Template {
    name: String,
    text: String,
}

pub struct Renderer<'b> {
    template: &'b Template,
    /// One for each block.
    environments: Vec<Environment<'static>>,
    count: u64,
    out: &'b mut Output,
}

impl Template {
    pub fn shipped(name: &str) -> Option<Self> {
        SHIPPED
            .iter()
            .find(|(own, ..)| *own == name)
            .map(|(name, extension, text)| Self { name: format!("{name}.{extension}"), text: (*text).into() })
    }

    /// By the name of a shipped one, or by path.
    pub fn find(given: &str) -> Result<Self, Error> {
        let read = || {
            std::fs::read_to_string(given)
                .map(|text| Self { name: given.into(), text: text.trim_start_matches('\u{feff}').into() })
        };
        let own = Self::shipped(given)
            .map_or_else(read, Ok)
            .map_err(|error| Error::Usage(format!("cannot read the template {given}: {error}")))?;
        own.environment("record", None, false).map(|_| own)
    }

    /// By its extension. HTML is escaped as XML is.
    pub fn format(&self) -> Option<Format> {
        let name = self.name.trim_end_matches(".j2").trim_end_matches(".jinja");
        crate::parser::format_by_extension(name)
            .or((name.ends_with(".html") || name.ends_with(".rss")).then_some(Format::Xml))
    }

    pub fn sink<'b>(
        &'b self,
        pipeline: &Pipeline,
        format: Option<Format>,
        is_raw: bool,
        out: &'b mut Output,
    ) -> Result<Renderer<'b>, Error> {
        let params =
            Operand::from_pairs(pipeline.params.iter().map(|(name, param)| (name.as_str(), operand(&param.value))));
        let mut environments: Vec<_> =
            BLOCKS.iter().map(|block| self.environment(block, format, is_raw)).collect::<Result<_, _>>()?;
        for environment in &mut environments {
            environment.add_global("params", params.clone());
            environment.add_global("encoding", out.encoding_name());
        }
        Ok(Renderer { template: self, environments, count: 0, out })
    }

    /// The template extends one that has only this block, so that no other is rendered.
    fn environment(&self, block: &str, format: Option<Format>, is_raw: bool) -> Result<Environment<'static>, Error> {
        if format == Some(Format::Xlsx) {
            return Err(Error::Usage("a template writes text, and xlsx is none; choose another format".into()));
        }
        let mut environment = crate::model::expression::environment();
        environment.set_fuel(Some(FUEL));
        environment.set_auto_escape_callback(|_| AutoEscape::Html);
        environment.set_formatter(move |out, _, value| {
            let text = escape(value, format, is_raw)
                .map_err(|cause| minijinja::Error::new(ErrorKind::InvalidOperation, cause))?;
            Ok(out.write_str(&text)?)
        });
        let mistake = |error: minijinja::Error| Error::Usage(format!("the template has a mistake: {error}"));
        environment.add_template_owned("", format!("{{% block {block} %}}{{% endblock %}}")).map_err(mistake)?;
        environment
            .add_template_owned(self.name.clone(), format!("{{% extends '' %}}{}", self.text))
            .map_err(mistake)?;
        let words: Vec<&str> =
            self.text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        match words.windows(2).any(|pair| pair == ["block", "record"]) {
            true => Ok(environment),
            false => Err(Error::Usage(format!(
                "{} has no block `record`; add {{% block record %}}…{{% endblock %}}",
                self.name
            ))),
        }
    }
}

/// Fails with the cause.
fn escape(value: &Operand, format: Option<Format>, is_raw: bool) -> Result<String, String> {
    let text = match value.kind() {
        minijinja::value::ValueKind::Bool => value.is_true().to_string(),
        minijinja::value::ValueKind::None => String::new(),
        _ => value.to_string(),
    };
    match format.filter(|_| !value.is_safe()) {
        None => Ok(text),
        Some(Format::Xml) => {
            let mut escaped = String::new();
            super::xml::escape(&text, true, &mut escaped).map(|()| escaped)
        }
        Some(Format::Json | Format::Jsonl) => serde_json::to_string(value).map_err(|error| error.to_string()),
        Some(Format::Csv | Format::Xlsx) => {
            let cell = if is_raw { text.as_str().into() } else { guard_formula(&text) };
            Ok(if cell.contains([',', ';', '\t', '|', '"', '\n', '\r']) {
                format!("\"{}\"", cell.replace('"', "\"\""))
            } else {
                cell.into()
            })
        }
    }
}

fn context(element: &Element<'_>) -> Operand {
    let member = |group: Vec<&Element<'_>>| match group[..] {
        [only @ Element { position: None, .. }] => (only.name.to_owned(), context(only)),
        _ => (group[0].name.to_owned(), group.iter().map(|own| context(own)).collect::<Vec<_>>().into()),
    };
    if element.is_leaf() {
        operand(&element.value)
    } else {
        Operand::from_pairs(element.groups().into_iter().map(member))
    }
}

impl Renderer<'_> {
    fn render(&mut self, block: usize, record: Operand) -> Result<(), Error> {
        let context = Operand::from_pairs([("record", record), ("count", self.count.into())]);
        let text =
            self.environments[block].get_template(&self.template.name).and_then(|template| template.render(context));
        let describe = |error: minijinja::Error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            unwritable(BLOCKS[block], &cause.map(ToString::to_string).unwrap_or_default())
        };
        Ok(self.out.write_all(text.map_err(describe)?.as_bytes())?)
    }
}

impl<'b> Sink<'b> for Renderer<'b> {
    fn open(&mut self, _: Element<'b>) -> Result<(), Error> {
        self.render(0, Operand::UNDEFINED)
    }

    fn add(&mut self, element: Element<'b>) -> Result<(), Error> {
        self.count += 1;
        self.render(1, context(&element))
    }

    fn close(&mut self) -> Result<(), Error> {
        self.render(2, Operand::UNDEFINED)
    }
}
