//! What a document's own DOCTYPE declares: entities that are a short plain text, and defaults of attributes.
//!
//! Nothing external is read, and no entity is expanded within another.

use std::sync::LazyLock;

use foldhash::HashMap;
use quick_xml::escape::{resolve_html5_entity, resolve_xml_entity, unescape};
use regex::Regex;

pub const MAX_ENTITY_BYTES: usize = 1000;
/// Of entities, and of defaults.
const MAX_DECLARATIONS: usize = 5000;
const MAX_DEFAULTS_PER_ELEMENT: usize = 32;

const LITERAL: &str = r#""[^"]*"|'[^']*'"#;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"(?s)<!--.*?-->|<!(ENTITY|ATTLIST)\s+([^\s"'>]+)\s*((?:{LITERAL}|[^"'>])*)>"#))
        .expect("the pattern is valid")
});

/// A name, a type, and a default.
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        r"(\S+)\s+(?:(?:NOTATION\s*)?\([^)]*\)|[A-Z]+)\s+(?:#REQUIRED|#IMPLIED|(?:#FIXED\s+)?({LITERAL}))"
    ))
    .expect("the pattern is valid")
});

#[derive(Default)]
pub struct Doctype {
    /// None for one that is declared, but not as a short plain text.
    entities: HashMap<String, Option<Entity>>,
    /// By element: each attribute with its default, as it is written.
    defaults: HashMap<String, Vec<(String, String)>>,
}

struct Entity {
    literal: String,
    text: String,
}

impl Doctype {
    /// Fails with the message. The first declaration of a name counts.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut doctype = Self::default();
        for parts in DECLARATION.captures_iter(text) {
            let (Some(kind), Some(name), Some(rest)) = (parts.get(1), parts.get(2), parts.get(3)) else { continue };
            if kind.as_str() == "ENTITY" {
                doctype.entities.entry(name.as_str().into()).or_insert_with(|| plain_text(rest.as_str().trim()));
            } else {
                doctype.add_defaults(name.as_str(), rest.as_str())?;
            }
            if doctype.entities.len() + doctype.defaults.len() > MAX_DECLARATIONS {
                return Err(format!(
                    "the DOCTYPE has more than {MAX_DECLARATIONS} declarations; remove those that are not used"
                ));
            }
        }
        Ok(doctype)
    }

    pub fn has_defaults(&self) -> bool {
        !self.defaults.is_empty()
    }

    /// XML's own, then the document's, then HTML's.
    pub fn entity(&self, name: &str) -> Option<&str> {
        resolve_xml_entity(name).or_else(|| match self.entities.get(name) {
            Some(own) => own.as_ref().map(|entity| entity.text.as_str()),
            None => resolve_html5_entity(name),
        })
    }

    /// The same before its references are resolved, since quick-xml does that within an attribute.
    pub fn entity_literal(&self, name: &str) -> Option<&str> {
        match self.entities.get(name) {
            Some(Some(entity)) if resolve_xml_entity(name).is_none() => Some(&entity.literal),
            _ => self.entity(name),
        }
    }

    /// Whether only this document knows what an entity stands for.
    pub fn is_own_entity(&self, name: &str) -> bool {
        self.entities.contains_key(name) && self.entity(name) != resolve_html5_entity(name)
    }

    #[inline]
    pub fn defaults(&self, element: &str) -> &[(String, String)] {
        if self.defaults.is_empty() { &[] } else { self.defaults.get(element).map_or(&[], Vec::as_slice) }
    }

    fn add_defaults(&mut self, element: &str, definitions: &str) -> Result<(), String> {
        for parts in ATTRIBUTE.captures_iter(definitions) {
            let (name, Some(literal)) = (&parts[1], parts.get(2)) else { continue };
            let defaults = self.defaults.entry(element.into()).or_default();
            if defaults.len() == MAX_DEFAULTS_PER_ELEMENT || literal.len() > MAX_ENTITY_BYTES {
                return Err(format!(
                    "the DOCTYPE gives `{element}` too many or too long defaults; write them into the elements"
                ));
            }
            if defaults.iter().all(|(known, _)| known != name) {
                defaults.push((name.into(), literal.as_str()[1..literal.len() - 1].into()));
            }
        }
        Ok(())
    }
}

fn plain_text(definition: &str) -> Option<Entity> {
    let literal = ['"', '\''].into_iter().find_map(|quote| definition.strip_prefix(quote)?.strip_suffix(quote))?;
    let is_plain = literal.len() <= MAX_ENTITY_BYTES && !literal.contains('<') && !literal.contains("&#38;");
    Some(Entity { literal: literal.into(), text: unescape(literal).ok()?.into() }).filter(|_| is_plain)
}
