//! An xlsx's shared texts on disk, from where they are written into the cells that point at them.
//!
//! A shared text (`si`) and a cell's own (`is`) have the same content, so the markup is moved and never interpreted.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::os::unix::fs::FileExt;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use crate::common::Error;
use crate::parser::error::{damaged, file_error};
use crate::parser::unpack::Unpacker;

pub struct SharedTexts<'a> {
    name: &'a str,
    unpacker: &'a Unpacker<'a>,
    markup: File,
    /// Where each text starts in the markup, and then where the last one ends.
    offsets: File,
}

impl<'a> SharedTexts<'a> {
    pub fn read(name: &'a str, part: impl BufRead, unpacker: &'a Unpacker<'a>) -> Result<Self, Error> {
        let (markup, offsets) = (unpacker.new_file()?.into_file(), unpacker.new_file()?.into_file());
        let (mut markup_out, mut offsets_out) = (BufWriter::new(&markup), BufWriter::new(&offsets));
        let mut reader = Reader::from_reader(part);
        reader.config_mut().expand_empty_elements = true;
        let mut text = Writer::new(Vec::new());
        let mut end = 0_u64;
        offsets_out.write_all(&end.to_le_bytes())?;
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(damaged(name))? {
                Event::Eof => break,
                Event::Start(tag) if tag.local_name().into_inner() == "si" => text.get_mut().clear(),
                Event::End(tag) if tag.local_name().into_inner() == "si" => {
                    markup_out.write_all(text.get_ref())?;
                    end += text.get_ref().len() as u64;
                    offsets_out.write_all(&end.to_le_bytes())?;
                }
                event => text.write_event(event)?,
            }
            if text.get_ref().len() > unpacker.limits.record_bytes {
                let megabytes = unpacker.limits.record_bytes >> 20;
                return Err(file_error(
                    name,
                    format!("a text is larger than {megabytes} MB; mend it, or raise MaxRecordSize"),
                ));
            }
        }
        markup_out.flush()?;
        offsets_out.flush()?;
        drop((markup_out, offsets_out));
        Ok(Self { name, unpacker, markup, offsets })
    }

    /// Copies a sheet. The texts cost the budget.
    pub fn inline(&self, sheet: impl BufRead, out: &mut dyn Write, budget: &mut u64) -> Result<(), Error> {
        let mut reader = Reader::from_reader(sheet);
        let mut writer = Writer::new(out);
        let mut is_shared = false;
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(damaged(self.name))? {
                Event::Eof => return Ok(()),
                Event::Start(tag) if tag.local_name().into_inner() == "c" => {
                    let inlined = as_inline_cell(&tag);
                    is_shared = inlined.is_some();
                    writer.write_event(Event::Start(inlined.unwrap_or(tag)))?;
                }
                Event::Start(tag) if is_shared && tag.local_name().into_inner() == "v" => {
                    let mut content = Vec::new();
                    let number = reader.read_text_into(tag.name(), &mut content).map_err(damaged(self.name))?;
                    let text =
                        self.get(number.trim()).map_err(|_| damaged(self.name)("a cell points at no shared text"))?;
                    *budget = budget.checked_sub(text.len() as u64).ok_or_else(|| self.unpacker.overflow(self.name))?;
                    writer.get_mut().write_all(&[b"<is>", &*text, b"</is>"].concat())?;
                }
                event => writer.write_event(event)?,
            }
        }
    }

    fn get(&self, number: &str) -> io::Result<Vec<u8>> {
        if number.is_empty() {
            return Ok(Vec::new());
        }
        let number: u32 = number.parse().map_err(io::Error::other)?;
        let mut bounds = [[0; size_of::<u64>()]; 2];
        self.offsets.read_exact_at(bounds.as_flattened_mut(), u64::from(number) * size_of::<u64>() as u64)?;
        let [start, end] = bounds.map(u64::from_le_bytes);
        let mut text = vec![0; (end - start) as usize];
        self.markup.read_exact_at(&mut text, start)?;
        Ok(text)
    }
}

/// None unless the cell points at a shared text.
fn as_inline_cell(tag: &BytesStart<'_>) -> Option<BytesStart<'static>> {
    tag.try_get_attribute("t").ok()?.filter(|attribute| attribute.value == "s")?;
    let mut inlined = tag.to_owned();
    inlined.clear_attributes();
    inlined.extend_attributes(tag.attributes().flatten().filter(|attribute| attribute.key.into_inner() != "t"));
    inlined.push_attribute(("t", "inlineStr"));
    Some(inlined)
}
