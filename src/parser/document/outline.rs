//! Which elements a document has, and how often.

use super::{Token, elements, too_deep};
use crate::common::SourceError;
use crate::model::tree::Tree;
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
    let mut elements = elements(source, true)?;
    let mut scratch = Tree::default();
    let empty = scratch.checkpoint();
    let mut document = Outline { count: 1, ..Outline::default() };
    // For each open element, its position among its parent's children.
    let mut open: Vec<usize> = Vec::new();
    let mut paths = 0;
    loop {
        let tag = match elements.next()? {
            Token::Tag(tag) if open.len() == source.limits.depth => {
                return Err(source.error(tag.line, too_deep(source)));
            }
            Token::Tag(tag) if paths == MAX_PATHS => {
                let message = format!("it has more than {MAX_PATHS} different paths; draft from a part of it");
                return Err(source.error(tag.line, message));
            }
            Token::Tag(tag) => tag,
            Token::End => {
                open.pop();
                continue;
            }
            Token::Eof => return Ok(document.children.into_iter().next().unwrap_or_default()),
        };
        let parent = open.iter().fold(&mut document, |outline, &child| &mut outline.children[child]);
        let position = parent.children.iter().take_while(|child| child.name != tag.name).count();
        if position == parent.children.len() {
            parent.children.push(Outline { name: tag.name.to_string(), ..Outline::default() });
            paths += 1;
        }
        let node = elements.add_start(&tag, None, &mut scratch);
        let own = &mut parent.children[position];
        own.repeats |= own.last_parent == parent.count;
        own.last_parent = parent.count;
        own.has_attributes |= scratch.node(node).children().next().is_some();
        own.count += 1;
        scratch.truncate(empty);
        if !tag.is_empty {
            open.push(position);
        }
    }
}
