//! Fetches and delivers whole files: on this host, and over SFTP, FTP, HTTP and S3.

mod address;
mod client;
mod credentials;
mod download;
mod error;
mod ftp;
mod http;
mod known_hosts;
pub mod local;
mod proxy;
mod s3;
pub mod sftp;
mod store;
mod tcp;

pub use address::FileAddress;
pub use client::{Client, Fetched, FileFilter, TransferPolicy};
pub use credentials::Credentials;
pub use download::Download;
pub use http::agent_config;
pub use store::without_partial_suffix;
