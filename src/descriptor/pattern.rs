//! `source.columns`: headings that hold data, such as `description-{locale}`.

use regex::Regex;

use super::document::Entry;

/// The attribute that has the whole heading, where a regular expression has matched it.
const HEADING: &str = "heading";
/// The name of a cell whose heading is all data.
const VALUE: &str = "value";

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The placeholders' names, joined by `-`.
    pub group: String,
    /// The rest, or `value` if nothing is left.
    pub cell: String,
    pub placeholders: Vec<String>,
    /// What stands before, between and after them.
    literals: Vec<String>,
    regex: Regex,
    /// For each of its groups, the attribute that it fills.
    attributes: Vec<Option<String>>,
}

impl Pattern {
    pub(super) fn from_entry(entry: &Entry<'_>) -> Option<Self> {
        if !entry.value.is_table() {
            return Self::with_placeholders(entry.text()?)
                .or_else(|| entry.expected("a heading such as \"name-{locale}\""));
        }
        let section = entry.section()?;
        let remedy = "give both, as in { name = \"price\", matching = 'price-(?<currency>[A-Z]{3})' }";
        let [name, matching] = ["name", "matching"].map(|key| section.require(key, remedy));
        let (name, matching) = (name?.text()?, matching?);
        let regex = Regex::new(&format!("^({})$", matching.text()?)).ok();
        let regex = regex.or_else(|| matching.expected("a regular expression"))?;
        let named = regex.capture_names().skip(2).map(|name| name.map(String::from));
        Some(Self {
            group: name.into(),
            cell: VALUE.into(),
            placeholders: vec![HEADING.into()],
            literals: vec![String::new(); 2],
            attributes: std::iter::once(Some(HEADING.into())).chain(named).collect(),
            regex,
        })
    }

    fn with_placeholders(text: &str) -> Option<Self> {
        let mut parts = text.split('{');
        let mut literals = vec![parts.next()?.to_owned()];
        let mut placeholders = Vec::new();
        for part in parts {
            let (placeholder, literal) = part.split_once('}').filter(|(placeholder, _)| !placeholder.is_empty())?;
            placeholders.push(placeholder.to_owned());
            literals.push(literal.to_owned());
        }
        let trimmed = literals.iter().map(|literal| literal.trim_matches(|c: char| !c.is_alphanumeric()));
        let words: Vec<&str> = trimmed.filter(|word| !word.is_empty()).collect();
        let cell = if words.is_empty() { VALUE.into() } else { words.join(" ") };
        let escaped: Vec<String> = literals.iter().map(|literal| regex::escape(literal)).collect();
        let regex = Regex::new(&format!("(?i)^{}$", escaped.join("(.+?)"))).ok()?;
        let attributes = placeholders.iter().cloned().map(Some).collect();
        let group = placeholders.join("-");
        (!placeholders.is_empty()).then_some(Self { group, cell, placeholders, literals, regex, attributes })
    }

    /// Whether one of the nodes that it makes has this name.
    pub fn has_name(&self, name: &str) -> bool {
        [&self.group, &self.cell].into_iter().chain(self.attributes.iter().flatten()).any(|own| own == name)
    }

    /// The heading that has these texts in the placeholders' places.
    pub fn write(&self, text_of: impl Fn(&str) -> String) -> String {
        let rest = self.placeholders.iter().zip(&self.literals[1..]);
        rest.fold(self.literals[0].clone(), |heading, (name, literal)| heading + &text_of(name) + literal)
    }

    /// The attributes with what a heading has in their places, if it matches.
    pub fn read(&self, heading: &str) -> Option<Vec<(String, String)>> {
        let captures = self.regex.captures(heading)?;
        let parts = self.attributes.iter().zip(captures.iter().skip(1));
        Some(parts.filter_map(|(name, part)| Some((name.clone()?, part?.as_str().to_owned()))).collect())
    }
}
