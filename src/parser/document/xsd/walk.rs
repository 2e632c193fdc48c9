//! Feeds one file's XML to the schema's validator, and lays each violation at the innermost record around it.

use std::borrow::Cow;
use std::sync::LazyLock;

use flume::Sender;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::{PrefixDeclaration, QName};
use regex::Regex;
use xsd_schema::namespace::NamespaceContextSnapshot;
use xsd_schema::validation::{
    ExpectedElement, SchemaValidator, ValidationError, ValidationRuntime, ValidationSink, ValidationWarning,
};
use xsd_schema::{NameId, SchemaSet, XML_NAMESPACE};

use super::Finding;
use crate::common::{SourceError, one_line};
use crate::model::notice::list_names;
use crate::model::path::Route;
use crate::model::{Code, Problem};
use crate::parser::Source;
use crate::parser::document::doctype::Doctype;
use crate::parser::document::routes::RouteMatch;
use crate::parser::document::xml::Events;
use crate::parser::document::{open_buffer, record_routes, too_deep};

const INSTANCE_NAMESPACE: &str = "http://www.w3.org/2001/XMLSchema-instance";
/// The rule that an element's children have broken.
const CONTENT_RULE: &str = "cvc-complex-type.2.4";
const PROGRESS_BYTES: u64 = 64 << 10;
/// A message may quote a long value, or list a long enumeration.
const MAX_CAUSE_CHARS: usize = 300;

/// Why a walk ends early.
enum Stop {
    Failed(SourceError),
    /// The parser asks for nothing more.
    Abandoned,
}

impl From<SourceError> for Stop {
    fn from(error: SourceError) -> Self {
        Self::Failed(error)
    }
}

/// Keeps the first error of each step.
#[derive(Default)]
struct FirstError(Option<ValidationError>);

impl ValidationSink for FirstError {
    fn on_error(&mut self, error: ValidationError) {
        self.0.get_or_insert(error);
    }

    fn on_warning(&mut self, _: ValidationWarning) {}
}

struct OpenElement {
    name: NameId,
    offset: u64,
    line: u32,
    matched: RouteMatch,
    /// Set on a record that has had its violation.
    is_refused: bool,
    has_text: bool,
    /// What was in force before it declared namespaces.
    outer_namespaces: Option<NamespaceContextSnapshot>,
    /// Why it may not stand here. What may is known once it has ended.
    misplacement: Option<ValidationError>,
}

struct Walk<'a> {
    source: Source<'a>,
    set: &'a SchemaSet,
    runtime: ValidationRuntime<'a, FirstError>,
    findings: &'a Sender<Finding>,
    routes: Vec<Route>,
    doctype: Doctype,
    namespaces: NamespaceContextSnapshot,
    open: Vec<OpenElement>,
    /// Where the current event starts.
    offset: u64,
}

/// Tells whether the next file is to follow.
pub fn validate<'a>(
    source: Source<'a>,
    set: &'a SchemaSet,
    validator: &'a SchemaValidator<'_>,
    findings: &'a Sender<Finding>,
) -> bool {
    let runtime = validator.start_run(FirstError::default());
    let (routes, doctype, namespaces, open, offset) = Default::default();
    let mut walk = Walk { source, set, runtime, findings, routes, doctype, namespaces, open, offset };
    match walk.run() {
        Ok(()) => findings.send(Finding::Progress(u64::MAX)).is_ok(),
        Err(Stop::Failed(error)) => {
            _ = findings.send(Finding::Failure(walk.offset, error));
            false
        }
        Err(Stop::Abandoned) => false,
    }
}

impl Walk<'_> {
    fn run(&mut self) -> Result<(), Stop> {
        self.routes = record_routes(self.source)?;
        let mut events = Events::new(self.source, open_buffer(self.source)?);
        let mut buffer = Vec::new();
        let mut reported = 0;
        loop {
            self.offset = events.release();
            if self.offset >= reported + PROGRESS_BYTES {
                reported = self.offset;
                self.send(Finding::Progress(reported))?;
            }
            match events.next(&mut buffer)? {
                Event::Start(start) => self.start(&start, events.line(self.offset))?,
                Event::Empty(start) => {
                    self.start(&start, events.line(self.offset))?;
                    self.end()?;
                }
                Event::End(_) => self.end()?,
                Event::Text(text) => self.text(&text.xml10_content())?,
                Event::CData(text) => self.text(&text.xml10_content())?,
                Event::GeneralRef(reference) => {
                    // The parser refuses an entity that is unknown.
                    let character = reference.resolve_char_ref().ok().flatten().map(String::from);
                    let text = character.or_else(|| self.doctype.entity(&reference).map(String::from));
                    self.text(&text.unwrap_or_default())?;
                }
                Event::DocType(text) => self.doctype = Doctype::parse(&text).unwrap_or_default(),
                // The parser tells of a file that breaks off.
                Event::Eof if !self.open.is_empty() || self.offset == 0 => return Ok(()),
                Event::Eof => return self.finish(),
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            }
        }
    }

    fn start(&mut self, start: &BytesStart<'_>, line: u32) -> Result<(), Stop> {
        if self.open.len() > 2 * self.source.limits.depth {
            return Err(self.source.error(line, too_deep(self.source)).into());
        }
        let (attributes, outer_namespaces) = self.read_attributes(start);
        let local_name = start.local_name().into_inner();
        let name = self.set.name_table.add(local_name);
        let namespace = self.namespace_of(start.name(), self.namespaces.default_ns);
        let matched = match self.open.last() {
            Some(parent) if !parent.matched.may_hold_records() => RouteMatch::default(),
            Some(parent) => parent.matched.of_child(&self.routes, self.source.pipeline.names.find(local_name)),
            None => {
                self.check_namespace(name, namespace, line)?;
                RouteMatch::of_root(&self.routes)
            }
        };
        let instance = |name: &str| {
            let is_instance =
                |key| self.namespace_of(key, None).is_some_and(|id| self.text_of(id) == INSTANCE_NAMESPACE);
            let found = attributes.iter().find(|(key, _)| key.local_name().into_inner() == name && is_instance(*key));
            found.map(|(_, value)| &**value)
        };
        let (xsi_type, xsi_nil) = (instance("type"), instance("nil"));
        self.runtime.validate_element_by_id_novalue(name, namespace, xsi_type, xsi_nil, &self.namespaces);
        let misplacement = self.runtime.sink.0.take_if(|error| error.constraint == CONTENT_RULE);
        let offset = self.offset;
        self.open.push(OpenElement {
            name,
            offset,
            line,
            matched,
            is_refused: false,
            has_text: false,
            outer_namespaces,
            misplacement,
        });
        self.report_error(&[])?;
        for (key, value) in &attributes {
            let name = self.set.name_table.add(key.local_name().into_inner());
            self.runtime.validate_attribute_by_id(name, self.namespace_of(*key, None), value);
            self.report_error(&[])?;
        }
        self.runtime.validate_end_of_attributes_novalue();
        self.report_error(&[])
    }

    /// Takes the declarations of namespaces out of them, and tells what was in force before, if there are any.
    fn read_attributes<'e>(
        &mut self,
        start: &'e BytesStart<'_>,
    ) -> (Vec<(QName<'e>, Cow<'e, str>)>, Option<NamespaceContextSnapshot>) {
        let mut attributes = Vec::new();
        let mut outer = None;
        // The parser refuses those that are not well-formed.
        for attribute in start.attributes().with_checks(false).flatten() {
            let entity = |name: &str| self.doctype.entity_literal(name);
            let value = attribute.normalized_value_with(XmlVersion::Implicit1_0, 2, entity).unwrap_or_default();
            let Some(prefix) = attribute.key.as_namespace_binding() else {
                attributes.push((attribute.key, value));
                continue;
            };
            outer.get_or_insert_with(|| self.namespaces.clone());
            let uri = self.set.name_table.add(&value);
            match prefix {
                PrefixDeclaration::Default => self.namespaces.default_ns = Some(uri).filter(|_| !value.is_empty()),
                PrefixDeclaration::Named(prefix) => {
                    let prefix = self.set.name_table.add(prefix);
                    self.namespaces.bindings.retain(|(other, _)| *other != prefix);
                    self.namespaces.bindings.push((prefix, uri));
                }
            }
        }
        (attributes, outer)
    }

    /// A prefix that is not declared stands for itself, which no schema has.
    fn namespace_of(&self, name: QName<'_>, default: Option<NameId>) -> Option<NameId> {
        let Some(prefix) = name.prefix().map(|prefix| prefix.into_inner()) else { return default };
        let id = self.set.name_table.add(if prefix == "xml" { XML_NAMESPACE } else { prefix });
        Some(self.namespaces.bindings.iter().find(|(other, _)| *other == id).map_or(id, |(_, uri)| *uri))
    }

    fn text_of(&self, name: NameId) -> &str {
        self.set.name_table.resolve_ref(name)
    }

    /// In another namespace every element would be a violation.
    fn check_namespace(&self, root: NameId, namespace: Option<NameId>, line: u32) -> Result<(), SourceError> {
        let declares = |namespace: &Option<NameId>| self.set.lookup_element(*namespace, root).is_some();
        let mut namespaces = self.set.documents.iter().map(|document| document.target_namespace);
        let Some(expected) = namespaces.find(declares).filter(|_| !declares(&namespace)) else { return Ok(()) };
        let describe = |namespace: Option<NameId>| {
            namespace.map_or("no namespace".into(), |id| format!("the namespace {}", self.text_of(id)))
        };
        let cause = format!("the file is in {}, and the schema describes {}", describe(namespace), describe(expected));
        Err(self.source.error(line, format!("{cause}; name the schema of the file's version, or load it without one")))
    }

    fn text(&mut self, text: &str) -> Result<(), Stop> {
        let Some(element) = self.open.last_mut() else { return Ok(()) };
        if text.trim_ascii_start().is_empty() {
            self.runtime.validate_whitespace(text);
        } else {
            element.has_text = true;
            self.runtime.validate_text(text);
        }
        self.report_error(&[])
    }

    fn end(&mut self) -> Result<(), Stop> {
        // They can no longer be asked for once the end has shown that one is missing.
        let may_lack_child = self.open.last().is_some_and(|element| !element.has_text);
        let expected = if may_lack_child { self.runtime.get_expected_elements() } else { Vec::new() };
        self.runtime.validate_end_element_novalue();
        self.report_error(&expected)?;
        let Some(element) = self.open.pop() else { return Ok(()) };
        if let Some(outer) = element.outer_namespaces {
            self.namespaces = outer;
        }
        let Some(error) = element.misplacement else { return Ok(()) };
        let cause = self.describe(&error, &self.runtime.get_expected_elements());
        self.report(element.name, element.line, element.offset, &cause)
    }

    fn finish(&mut self) -> Result<(), Stop> {
        let ended = self.runtime.end_validation();
        match self.runtime.sink.0.take().or(ended.err()) {
            Some(error) => {
                Err(self.source.error(None, format!("{}; mend the file", self.describe(&error, &[]))).into())
            }
            None => Ok(()),
        }
    }

    /// That of the last step, which was about the innermost element. What is wrong within a misplaced one is beside the point.
    #[inline]
    fn report_error(&mut self, expected: &[ExpectedElement]) -> Result<(), Stop> {
        if self.runtime.sink.0.is_none() {
            return Ok(());
        }
        let error =
            self.runtime.sink.0.take().filter(|_| self.open.iter().all(|element| element.misplacement.is_none()));
        let Some((error, element)) = error.zip(self.open.last()) else { return Ok(()) };
        self.report(element.name, element.line, self.offset, &self.describe(&error, expected))
    }

    fn describe(&self, error: &ValidationError, expected: &[ExpectedElement]) -> String {
        static NAMESPACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{[a-z]+:[^{} ]*\}").expect("the pattern is valid"));
        let message = one_line(&NAMESPACE.replace_all(&error.message, ""));
        let mut names: Vec<&str> = expected.iter().map(|element| self.text_of(element.local_name)).collect();
        names.dedup();
        match names.len() {
            1.. if error.constraint == CONTENT_RULE => {
                format!("{message:.MAX_CAUSE_CHARS$}; expected is {}", list_names(&names))
            }
            _ => format!("{message:.MAX_CAUSE_CHARS$}"),
        }
    }

    /// The records that end before `offset` are not touched by it.
    fn report(&mut self, name: NameId, line: u32, offset: u64, cause: &str) -> Result<(), Stop> {
        let reason = format!("`{}` violates the schema: {cause}; mend the file here", self.text_of(name));
        let Some(record) = self.open.iter_mut().rfind(|element| element.matched.is_record) else {
            self.offset = offset;
            return Err(self.source.error(line, reason).into());
        };
        if std::mem::replace(&mut record.is_refused, true) {
            return Ok(());
        }
        let violation = Finding::Violation(record.offset, Problem::new(Code::Schema, reason).line(line));
        self.send(violation)
    }

    /// Progress does not pass an element that is yet to be reported.
    fn send(&self, finding: Finding) -> Result<(), Stop> {
        if matches!(finding, Finding::Progress(_)) && self.open.iter().any(|element| element.misplacement.is_some()) {
            return Ok(());
        }
        self.findings.send(finding).map_err(|_| Stop::Abandoned)
    }
}
