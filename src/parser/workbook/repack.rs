//! Copies a workbook's XML parts into an uncompressed zip.
//!
//! That holds them to the limit on expansion, whatever they say about their sizes. It also gives calamine the agreeing
//! headers that it demands and some writers do not give, and spares each further look at a sheet the inflating.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use memchr::memmem;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::shared_texts::SharedTexts;
use crate::common::Error;
use crate::parser::container::member_names;
use crate::parser::error::damaged;
use crate::parser::unpack::Unpacker;

/// calamine holds the shared texts in memory. If they are larger than this, the cells get their own.
const MAX_SHARED_BYTES: u64 = 16 << 20;
/// Longer than any word that [`Watcher`] looks for.
const OVERLAP: usize = 32;

pub struct Repacked {
    pub file: File,
    pub features: Features,
}

/// False only where no part of an xlsx has it. Finding out more takes another pass over a sheet.
#[derive(Clone, Copy, Default)]
pub struct Features {
    pub merged_cells: bool,
    pub formulas: bool,
    /// Whether its writer asks for all formulas to be calculated, as those do that cannot calculate.
    pub awaits_calculation: bool,
}

struct Watcher<'a> {
    out: &'a mut dyn Write,
    features: &'a mut Features,
    /// The latest bytes.
    window: Vec<u8>,
}

pub fn repack(name: &str, path: &Path, unpacker: &Unpacker<'_>) -> Result<Repacked, Error> {
    let budget = &mut unpacker.budget_for(path.metadata()?.len());
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(damaged(name))?;
    let parts = member_names(name, &archive)?;
    let shared_part = parts.iter().position(|part| part.to_lowercase().ends_with("sharedstrings.xml"));
    let mut shared_texts = None;
    if let Some(index) = shared_part
        && unpacker.inflate(name, &mut archive, index, &mut io::sink(), &mut { *budget })? > MAX_SHARED_BYTES
    {
        let part = BufReader::new(archive.by_index(index).map_err(damaged(name))?);
        shared_texts = Some(SharedTexts::read(name, part, unpacker)?);
    }
    let mut features = Features::default();
    let mut copy = ZipWriter::new(BufWriter::new(unpacker.new_file()?.into_file()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (index, part) in parts.iter().enumerate() {
        let lowercase = part.to_lowercase();
        let is_read = [".xml", ".rels", "mimetype"].iter().any(|end| lowercase.ends_with(end));
        if !is_read || (shared_texts.is_some() && Some(index) == shared_part) {
            continue;
        }
        copy.start_file(part, options).map_err(damaged(name))?;
        let watcher = Watcher { out: &mut copy, features: &mut features, window: Vec::new() };
        let mut out = BufWriter::with_capacity(64 << 10, watcher);
        match &shared_texts {
            Some(texts) if lowercase.ends_with(".xml") && lowercase.contains("sheet") => {
                unpacker.inflate(name, &mut archive, index, &mut io::sink(), budget)?;
                let sheet = BufReader::new(archive.by_index(index).map_err(damaged(name))?);
                texts.inline(sheet, &mut out, budget)?;
            }
            _ => _ = unpacker.inflate(name, &mut archive, index, &mut out, budget)?,
        }
        out.flush()?;
    }
    let file = copy.finish().map_err(damaged(name))?.into_inner().map_err(io::Error::from)?;
    Ok(Repacked { file, features })
}

impl Write for Watcher<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes)?;
        self.window.extend(bytes);
        let has = |words: &[&str]| words.iter().any(|word| memmem::find(&self.window, word.as_bytes()).is_some());
        self.features.merged_cells |= has(&["mergeCell "]);
        self.features.formulas |= has(&["<f>", "<f ", ":f>", ":f "]);
        self.features.awaits_calculation |= has(&["fullCalcOnLoad=\"1\"", "fullCalcOnLoad=\"true\""]);
        self.window.drain(..self.window.len().saturating_sub(OVERLAP));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
