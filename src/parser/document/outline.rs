//! Which elements a document has, and how often.

use super::{Next, elements, too_deep};
use crate::common::SourceError;
use crate::model::tree::{Names, Tree};
use crate::parser::Source;

/// Beyond so many different paths the names are data, and no descriptor can list them.
const MAX_PATHS: usize = 20_000;

/// All elements that have the same path.
#[derive(Default)]
pub struct Outline {
    pub name: String,
    pub count: u64,
    /// Whether some element has several of them.
    pub repeats: bool,
    pub has_attributes: bool,
    pub children: Vec<Outline>,
    /// The number of the last parent that had one.
    last_parent: u64,
}

impl Outline {
    /// How many elements there are at this path and below it.
    pub fn weight(&self) -> u64 {
        self.count + self.children.iter().map(Self::weight).sum::<u64>()
    }
}

/// That of the outermost elements.
pub fn outline(source: Source<'_>) -> Result<Outline, SourceError> {
    let (mut elements, mut scratch) = (elements(source, true)?, Tree::new(Names::default()));
    let (mut document, mut open, mut paths, empty) =
        (Outline { count: 1, ..Outline::default() }, Vec::new(), 0, scratch.mark());
    loop {
        let tag = match elements.next()? {
            Next::Tag(tag) if open.len() == source.limits.depth => return Err(source.error(tag.line, too_deep(source))),
            Next::Tag(tag) if paths == MAX_PATHS => {
                return Err(source.error(
                    tag.line,
                    format!("it has more than {MAX_PATHS} different paths; draft from a part of it"),
                ));
            }
            Next::Tag(tag) => tag,
            Next::End => {
                open.pop();
                continue;
            }
            Next::Eof => return Ok(document.children.into_iter().next().unwrap_or_default()),
        };
        let parent = open.iter().fold(&mut document, |outline, &child: &usize| &mut outline.children[child]);
        let position = parent.children.iter().position(|child| child.name == tag.name).unwrap_or_else(|| {
            paths += 1;
            parent.children.push(Outline { name: tag.name.to_string(), ..Outline::default() });
            parent.children.len() - 1
        });
        let (own, node) = (&mut parent.children[position], elements.add_start(&tag, None, &mut scratch));
        own.repeats |= std::mem::replace(&mut own.last_parent, parent.count) == parent.count;
        own.has_attributes |= scratch.node(node).children().next().is_some();
        own.count += 1;
        scratch.truncate(empty);
        open.extend((!tag.is_empty).then_some(position));
    }
}
