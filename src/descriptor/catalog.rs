//! Finds a descriptor by path or name: in the home's `config/`, in `./pipelines/`, then among the shipped ones.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::{Error, Home, suggest};

macro_rules! shipped {
    ($($name:literal: $sample:literal,)+) => {
        &[$(($name, include_str!(concat!("../../pipelines/", $name, ".toml")), ($sample, include_str!(concat!("../../pipelines/samples/", $sample))))),+]
    };
}

/// A file's name and content.
type Sample = (&'static str, &'static str);

const SHIPPED: &[(&str, &str, Sample)] = shipped!(
    "categories": "categories.xml",
    "member-line-codes": "member-line-codes.csv",
    "member-products": "member-products.csv",
    "orders": "orders.json",
    "pies": "pies.xml",
    "pies-brands": "pies-brands.csv",
    "pies-terminologies": "pies-terminologies.csv",
    "price-lists": "price-lists.xml",
    "price-lists-csv": "price-lists.csv",
    "products": "products.xml",
    "shopify-products": "shopify-products.csv",
);

/// A descriptor's text, not yet checked.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Descriptor {
    pub name: String,
    pub origin: String,
    pub text: String,
}

pub fn find(pipeline: &str, home: &Home) -> Result<Descriptor, Error> {
    if is_path(pipeline) { read(Path::new(pipeline)) } else { named(pipeline, home) }
}

fn is_path(pipeline: &str) -> bool {
    pipeline.ends_with(".toml") || pipeline.contains(std::path::is_separator)
}

/// Never takes the name for a path.
pub fn named(pipeline: &str, home: &Home) -> Result<Descriptor, Error> {
    let file = folders(home)
        .map(|folder| folder.join(format!("{pipeline}.toml")))
        .into_iter()
        .find(|file| !is_path(pipeline) && file.is_file());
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

/// A shipped pipeline's descriptor and sample.
pub fn sample(pipeline: &str) -> Result<(&'static str, Sample), Error> {
    let unknown = || {
        Error::Usage(format!(
            "no pipeline `{pipeline}` ships with impex; {}",
            suggest(pipeline, SHIPPED.iter().map(|(name, ..)| *name))
        ))
    };
    SHIPPED.iter().find(|(name, ..)| *name == pipeline).map(|&(_, text, sample)| (text, sample)).ok_or_else(unknown)
}

fn folders(home: &Home) -> [PathBuf; 2] {
    [home.config(), PathBuf::from("pipelines")]
}

fn shipped() -> impl Iterator<Item = Descriptor> {
    SHIPPED.iter().map(|&(name, text, _)| Descriptor {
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
