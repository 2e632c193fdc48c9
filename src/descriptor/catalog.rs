//! Finds a descriptor by path or name: in the home's `config/`, in `./pipelines/`, then among the shipped ones.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::home::Home;
use crate::words::suggest;

macro_rules! shipped {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../pipelines/", $name, ".toml")))),+] };
}

const SHIPPED: &[(&str, &str)] = shipped!(
    "categories",
    "member-line-codes",
    "member-products",
    "orders",
    "pies",
    "pies-brands",
    "pies-terminologies",
    "price-lists",
    "price-lists-csv",
    "products",
    "shopify-products"
);

/// A descriptor's text, not yet checked.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Descriptor {
    pub name: String,
    pub origin: String,
    pub text: String,
}

pub fn find(pipeline: &str, home: &Home) -> Result<Descriptor, Error> {
    if pipeline.ends_with(".toml") || pipeline.contains(std::path::is_separator) {
        return read(Path::new(pipeline));
    }
    let file =
        folders(home).map(|folder| folder.join(format!("{pipeline}.toml"))).into_iter().find(|file| file.is_file());
    file.map(|file| read(&file)).or_else(|| shipped().find(|shipped| shipped.name == pipeline).map(Ok)).unwrap_or_else(
        || {
            let all = available(home);
            let remedy = suggest(pipeline, all.iter().map(|descriptor| descriptor.name.as_str()));
            Err(Error::Usage(format!("there is no pipeline `{pipeline}`; {remedy}")))
        },
    )
}

/// For each name, the descriptor that [`find`] would take.
pub fn available(home: &Home) -> Vec<Descriptor> {
    let files = folders(home).into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let descriptors = files.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
    let mut all: Vec<Descriptor> = descriptors.flat_map(|file| read(&file)).chain(shipped()).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all.dedup_by(|later, earlier| later.name == earlier.name);
    all
}

fn folders(home: &Home) -> [PathBuf; 2] {
    [home.config(), PathBuf::from("pipelines")]
}

fn shipped() -> impl Iterator<Item = Descriptor> {
    SHIPPED.iter().map(|&(name, text)| Descriptor {
        name: name.into(),
        origin: format!("{name}.toml (shipped)"),
        text: text.into(),
    })
}

fn read(file: &Path) -> Result<Descriptor, Error> {
    let origin = file.display().to_string();
    let text = fs::read_to_string(file).map_err(|error| Error::Usage(format!("cannot read {origin}: {error}")))?;
    Ok(Descriptor { name: file.file_stem().unwrap_or_default().to_string_lossy().into(), origin, text })
}
