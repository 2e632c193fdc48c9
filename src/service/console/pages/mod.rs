//! Each page's data, and what its forms do.

pub mod entries;
pub mod feeds;
pub mod history;
pub mod import;
pub mod pipelines;
pub mod review;
pub mod runs;
