//! Keeps validated records on disk, and gives them back in key order or in file order.
//!
//! Records are gathered into segments, each of which is sorted and appended to one file. Reading merges the segments.
//! The file has no name, so it goes with its process. A resumed run makes its own.

mod reader;
mod writer;

pub use reader::Spool;
pub use writer::SpoolWriter;
