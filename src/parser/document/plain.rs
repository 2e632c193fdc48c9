//! The short way through a record of plain XML: elements with attributes, which hold either elements or a text.
//!
//! It decides nothing about the rest. At a comment, CDATA, mixed content, most references, or any fault it gives up,
//! and quick-xml reads the record from its start.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::name::QName;
use smallvec::SmallVec;

use crate::model::tree::{Content, NodeId, Tree};

/// Each is compared with those before it.
const MAX_ATTRIBUTES: usize = 32;

/// Whether each byte goes on with a name, with a text, and with an attribute's value.
static IN_NAME: [bool; 256] = byte_class(b'-', b"/;<=>?@[\\]^`{|}~\x7f");
static IN_TEXT: [bool; 256] = byte_class(b' ', b"<&");
static IN_VALUE: [bool; 256] = byte_class(b' ', b"<&\"'");

/// All from `first` on, but for some.
const fn byte_class(first: u8, excluded: &[u8]) -> [bool; 256] {
    let mut class = [false; 256];
    let mut index = first as usize;
    while index < class.len() {
        class[index] = true;
        index += 1;
    }
    index = 0;
    while index < excluded.len() {
        class[excluded[index] as usize] = false;
        index += 1;
    }
    class
}

struct PlainReader<'a> {
    text: &'a str,
    position: usize,
    line: u32,
    tree: &'a mut Tree,
}

/// Adds what lies between the tags of the element `node`, which is the tree's last. False if it has added nothing.
///
/// `line` is that of the content's start, and `depth` how many levels may lie below the element.
pub fn add_content(content: &str, node: NodeId, line: u32, depth: usize, tree: &mut Tree) -> bool {
    let mark = tree.checkpoint();
    let mut reader = PlainReader { text: content, position: 0, line, tree };
    let read = reader.read_content(node, depth).filter(|_| reader.position == content.len());
    match read {
        Some(Content::Elements) => tree.markup.extend(content.as_bytes()),
        Some(_) => {}
        None => tree.truncate(mark),
    }
    read.is_some()
}

impl<'a> PlainReader<'a> {
    /// Stops where the end tag has to be.
    fn read_content(&mut self, node: NodeId, depth: usize) -> Option<Content> {
        let start = self.position;
        self.skip_space()?;
        let (content, value) = if self.is_at_start_tag() {
            while self.is_at_start_tag() {
                self.read_element(node, depth.checked_sub(1)?)?;
                self.skip_space()?;
            }
            // The markup is appended once it is all read.
            let base = self.tree.markup.len();
            (Content::Elements, base + start..base + self.position)
        } else {
            let text_start = self.tree.text.len();
            self.read_text()?;
            (Content::Text, text_start..self.tree.text.len())
        };
        self.tree.set_value(node, content, value);
        self.tree.close(node);
        Some(content)
    }

    fn read_element(&mut self, parent: NodeId, depth: usize) -> Option<()> {
        self.position += 1;
        let line = self.line;
        let name = self.read_name()?;
        let node = self.tree.add_text(local_name(name), Some(parent), Content::Text, "", line);
        if !self.take(b'>') {
            self.read_attributes(node, line)?;
            if self.take(b'/') {
                self.tree.close(node);
                return self.take(b'>').then_some(());
            }
            self.take(b'>').then_some(())?;
        }
        self.read_content(node, depth)?;
        let after_name = self.rest().strip_prefix(b"</")?.strip_prefix(name.as_bytes())?;
        self.position = self.text.len() - after_name.len();
        self.take(b'>').then_some(())
    }

    fn read_attributes(&mut self, element: NodeId, line: u32) -> Option<()> {
        let mut names = SmallVec::<[&str; 8]>::new();
        loop {
            let before_space = self.position;
            self.skip_space()?;
            if self.position == before_space || matches!(self.peek(), Some(b'/' | b'>')) {
                return Some(());
            }
            let name = self.read_name().filter(|name| !names.contains(name) && names.len() < MAX_ATTRIBUTES)?;
            names.push(name);
            let &[b'=', quote @ (b'"' | b'\''), ..] = self.rest() else { return None };
            self.position += 2;
            let value = self.take_while(&IN_VALUE);
            self.take(quote).then_some(())?;
            if QName(name).as_namespace_binding().is_none() {
                self.tree.add_text(local_name(name), Some(element), Content::Attribute, value, line);
            }
        }
    }

    fn read_text(&mut self) -> Option<()> {
        loop {
            let part = self.take_while(&IN_TEXT);
            self.tree.text.push_str(part);
            let (text, length) = match self.peek() {
                None | Some(b'<') => return Some(()),
                Some(b'\t') => ("\t", 1),
                Some(b'\n') => {
                    self.line = self.line.saturating_add(1);
                    ("\n", 1)
                }
                Some(b'&') => {
                    let end = self.rest().iter().take("&quot;".len()).position(|&byte| byte == b';')?;
                    (resolve_xml_entity(&self.text[self.position + 1..self.position + end])?, end + 1)
                }
                Some(_) => return None,
            };
            self.tree.text.push_str(text);
            self.position += length;
        }
    }

    #[inline]
    fn read_name(&mut self) -> Option<&'a str> {
        Some(self.take_while(&IN_NAME)).filter(|name| !name.is_empty())
    }

    #[inline]
    fn skip_space(&mut self) -> Option<()> {
        loop {
            match self.rest() {
                [b' ' | b'\t', ..] | [b'\r', b'\n', ..] => {}
                [b'\n', ..] => self.line = self.line.saturating_add(1),
                [b'\r', ..] => return None,
                _ => return Some(()),
            }
            self.position += 1;
        }
    }

    /// Every class has all bytes beyond ASCII, so this ends between two characters.
    #[inline]
    fn take_while(&mut self, class: &[bool; 256]) -> &'a str {
        let start = self.position;
        let rest = self.rest();
        self.position += rest.iter().position(|&byte| !class[usize::from(byte)]).unwrap_or(rest.len());
        &self.text[start..self.position]
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.position += usize::from(is_next);
        is_next
    }

    #[inline]
    fn is_at_start_tag(&self) -> bool {
        matches!(self.rest(), [b'<', next, ..] if *next != b'/')
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }
}

#[inline]
fn local_name(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_content_is_taken_and_any_other_leaves_no_trace() {
        let cases = [
            ("\r\n <a k='v'>x &amp; y</a><b><c/></b>", true),
            ("text", true),
            ("<a>x</a> mixed", false),
            ("<a>x</a><!-- -->", false),
            ("<a k='1' k='2'/>", false),
            ("<a>x</b>", false),
        ];
        for (content, is_plain) in cases {
            let mut tree = Tree::default();
            let node = tree.add_text("record", None, Content::Text, "", 1);
            let size = tree.size();
            assert_eq!(add_content(content, node, 1, 10, &mut tree), is_plain, "{content}");
            assert_eq!(tree.size() > size, is_plain, "{content}");
        }
    }
}
