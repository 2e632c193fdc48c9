//! Makes nodes of the lists and pairs within a cell.

use std::ops::Range;

use crate::descriptor::Split;
use crate::model::tree::{Content, Name, Names, NodeId, Tree};
use crate::model::unread::Unread;
use crate::model::{Code, Problem};

pub struct CellSplitter<'a> {
    pub split: &'a Split,
    /// The row's, and where it starts in the tree's text.
    pub text: &'a str,
    pub base: usize,
    pub line: u32,
    /// Those of the pairs that are read. None is any.
    pub pair_names: Option<&'a Names>,
    pub unread_pairs: &'a mut Unread,
    pub tree: &'a mut Tree,
}

impl CellSplitter<'_> {
    /// `range` is of the row's text.
    pub fn add_cell(&mut self, name: Name, parent: NodeId, range: Range<usize>) -> Result<(), Box<Problem>> {
        self.add_parts(name, parent, range, &self.split.separators)
    }

    fn add_parts(
        &mut self,
        name: Name,
        parent: NodeId,
        range: Range<usize>,
        separators: &[String],
    ) -> Result<(), Box<Problem>> {
        match (separators, &self.split.pairs) {
            ([], _) => _ = self.add(name, parent, range),
            ([separator], Some(mark)) => {
                let node = self.add(name, parent, range.clone());
                self.split.cut(self.text, range, separator).try_for_each(|pair| self.add_pair(node, pair, mark))?;
                self.tree.close(node);
            }
            ([separator, inner @ ..], pairs) => {
                for part in self.split.cut(self.text, range, separator) {
                    if inner.len() == usize::from(pairs.is_some()) {
                        self.add_parts(name, parent, part, inner)?;
                        continue;
                    }
                    let node = self.add(name, parent, part.clone());
                    let item = self.tree.names.intern(Split::ITEM);
                    self.add_parts(item, node, part, inner)?;
                    self.tree.close(node);
                }
            }
        }
        Ok(())
    }

    fn add_pair(&mut self, parent: NodeId, range: Range<usize>, mark: &str) -> Result<(), Box<Problem>> {
        let pair = &self.text[range.clone()];
        if pair.trim().is_empty() {
            return Ok(());
        }
        let heading = &self.split.heading;
        let Some((name, value)) = pair.split_once(mark).filter(|(name, _)| !name.trim().is_empty()) else {
            let reason =
                format!("this part of `{heading}` is no pair; write it as NAME{mark}VALUE, without a separator");
            return Err(Problem::new(Code::InvalidValue, reason).value(pair).line(self.line));
        };
        let name = name.trim();
        if self.pair_names.is_some_and(|names| names.find(name).is_none()) {
            self.unread_pairs.add(&format!("{heading}/{name}"), 1);
            return Ok(());
        }
        let name = self.tree.names.intern(name);
        self.add(name, parent, range.end - value.len()..range.end);
        Ok(())
    }

    fn add(&mut self, name: Name, parent: NodeId, Range { start, end }: Range<usize>) -> NodeId {
        match self.split.unescape(&self.text[start..end]) {
            Some(text) => {
                let base = self.tree.text.len();
                self.tree.text.push_str(&text);
                self.tree.add(name, Some(parent), Content::Text, base..base + text.len(), self.line)
            }
            None => self.tree.add(name, Some(parent), Content::Text, self.base + start..self.base + end, self.line),
        }
    }
}
