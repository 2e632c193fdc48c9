//! Runs a descriptor backwards: stored rows become elements, and elements a file.
//!
//! An [`ExportMapping`] says where each value goes. Only the [`Sink`] knows the format.

mod builder;
mod changed;
mod element;
mod exporter;
mod filter;
mod json;
mod mapping;
mod options;
mod output;
mod pending_rows;
mod reader;
mod row;
mod style;
mod table;
mod template;
mod workbook;
mod xml;

use crate::common::Error;
use element::Element;

pub use changed::changed_since;
pub use exporter::Exporter;
pub use filter::ExportFilter;
pub use mapping::ExportMapping;
pub use options::OutputOptions;
pub use output::AtomicFile;
pub use reader::Reader;
pub use style::Style;
pub use template::Template;

/// Takes a document's elements in order.
pub trait Sink<'a> {
    /// Starts an element that has more to come. The first one is the root.
    fn open(&mut self, element: Element<'a>) -> Result<(), Error>;

    fn add(&mut self, element: Element<'a>) -> Result<(), Error>;

    /// Closing the root completes the file.
    fn close(&mut self) -> Result<(), Error>;
}
