//! How large a schema's content models are once groups and repeats are written out.
//!
//! The compiler does write them out, so a few nested lines could take all memory. This counts before it starts.

use foldhash::HashMap;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// The time for a type grows with the square of its size.
const MAX_MODEL_PARTICLES: u64 = 8_000;
const MAX_PARTICLES: u64 = 50_000;
/// The compiler counts a longer repeat, and does not copy it.
const MAX_COPIES: u64 = 16;
/// The compiler follows no longer chain of groups.
const MAX_GROUP_DEPTH: usize = 100;

#[derive(Debug, Default)]
pub struct Expansion {
    models: Vec<ContentModel>,
}

/// Of a type or of a named group.
#[derive(Debug, Default)]
struct ContentModel {
    group_name: Option<String>,
    particles: u64,
    /// Each group that it uses, and how often.
    groups: Vec<(String, u64)>,
}

/// Where an element of the schema stands.
#[derive(Clone, Copy)]
struct Place {
    model: usize,
    copies: u64,
}

impl Expansion {
    /// The compiler reports a file that is not well-formed.
    pub fn add_file(&mut self, text: &str) {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Option<Place>> = Vec::new();
        loop {
            match reader.read_event() {
                Ok(Event::Start(start)) => open.push(self.enter(&start, open.last().copied().flatten())),
                Ok(Event::End(_)) => _ = open.pop(),
                Ok(Event::Eof) | Err(_) => return,
                Ok(_) => {}
            }
        }
    }

    fn enter(&mut self, start: &BytesStart<'_>, parent: Option<Place>) -> Option<Place> {
        let attribute = |name| Some(start.try_get_attribute(name).ok()??.value.to_string());
        let kind = start.local_name().into_inner();
        let group_name = attribute("name").filter(|_| kind == "group");
        if kind == "complexType" || group_name.is_some() {
            self.models.push(ContentModel { group_name, ..ContentModel::default() });
            return Some(Place { model: self.models.len() - 1, copies: 1 });
        }
        let counts = ["minOccurs", "maxOccurs"].into_iter().filter_map(|name| attribute(name)?.trim().parse().ok());
        let own_copies = counts.filter(|count| (1..=MAX_COPIES).contains(count)).max().unwrap_or(1);
        let Place { model, copies } = parent?;
        let copies = copies.saturating_mul(own_copies);
        let content = &mut self.models[model];
        match kind {
            "element" | "any" | "sequence" | "choice" => content.particles = content.particles.saturating_add(copies),
            "group" => content.groups.push((attribute("ref")?.rsplit(':').next()?.into(), copies)),
            _ => {}
        }
        Some(Place { model, copies })
    }

    /// For all files so far. Fails with the cause.
    pub fn check(&self) -> Result<(), String> {
        let mut of_group: HashMap<&str, u64> = HashMap::default();
        let mut total = 0;
        for _ in 0..MAX_GROUP_DEPTH {
            let before = std::mem::take(&mut total);
            for model in &self.models {
                let size = model.size(&of_group);
                of_group.extend(model.group_name.as_deref().map(|name| (name, size)));
                total = size.saturating_add(total);
                if size > MAX_MODEL_PARTICLES || total > MAX_PARTICLES {
                    let limits = format!("{MAX_MODEL_PARTICLES} particles in a type, or {MAX_PARTICLES} in all");
                    return Err(format!("its groups and repeats expand to more than {limits}"));
                }
            }
            if total == before {
                break;
            }
        }
        Ok(())
    }
}

impl ContentModel {
    fn size(&self, of_group: &HashMap<&str, u64>) -> u64 {
        // A group of its own name is the one that it redefines, or another namespace's.
        let used = self.groups.iter().filter(|(name, _)| self.group_name.as_ref() != Some(name));
        let sizes =
            used.map(|(name, copies)| copies.saturating_mul(of_group.get(name.as_str()).map_or(1, |size| *size)));
        sizes.fold(self.particles, u64::saturating_add)
    }
}
