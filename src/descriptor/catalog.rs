//! Finds a descriptor by path or name: in the home's `config/`, in `./pipelines/`, then among the shipped ones.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::common::{Error, Home, suggest};

macro_rules! shipped {
    ($($name:literal: $sample:literal,)+) => {
        &[$(Shipped {
            name: $name,
            text: include_str!(concat!("../../pipelines/", $name, ".toml")),
            sample: ($sample, include_str!(concat!("../../pipelines/samples/", $sample))),
        }),+]
    };
}

/// A file's name and content.
type Sample = (&'static str, &'static str);

struct Shipped {
    name: &'static str,
    text: &'static str,
    sample: Sample,
}

const SHIPPED: &[Shipped] = shipped!(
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

/// The fingerprints that shipped descriptors had in earlier releases, where the present ones find the same records.
const PREDECESSORS: [(&str, u64); 3] = [
    ("member-products", 0x4a38_d3c4_2f12_d173),
    ("price-lists-csv", 0xbdf1_cb7c_0d1c_1494),
    ("shopify-products", 0xbe2e_cd4f_1e9c_7ae4),
];

/// Whether a run that began with one descriptor can be resumed with another. Both are given by their fingerprints.
pub fn can_resume(began_with: u64, now: u64) -> bool {
    let succeeds =
        |shipped: Descriptor| shipped.fingerprint() == now && PREDECESSORS.contains(&(&shipped.name, began_with));
    began_with == now || shipped().any(succeeds)
}

/// A descriptor's text, not yet checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descriptor {
    pub name: String,
    pub origin: String,
    pub text: String,
}

/// Where descriptors are sought.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub home: &'a Home,
    /// Where relative paths start.
    pub folder: &'a Path,
}

impl Catalog<'_> {
    pub fn find(self, pipeline: &str) -> Result<Descriptor, Error> {
        if is_path(pipeline) { read(&self.folder.join(pipeline)) } else { self.named(pipeline) }
    }

    /// Never takes the name for a path.
    pub fn named(self, pipeline: &str) -> Result<Descriptor, Error> {
        let files = self.folders().map(|folder| folder.join(format!("{pipeline}.toml")));
        if let Some(file) = files.iter().find(|file| !is_path(pipeline) && file.is_file()) {
            return read(file);
        }
        shipped().find(|shipped| shipped.name == pipeline).ok_or_else(|| {
            let remedy = suggest(pipeline, self.all().iter().map(|descriptor| descriptor.name.as_str()));
            Error::Usage(format!("there is no pipeline `{pipeline}`; {remedy}"))
        })
    }

    /// For each name, the descriptor that [`Self::find`] would take.
    pub fn all(self) -> Vec<Descriptor> {
        let files = self.folders().into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let descriptors = files.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
        let mut all: Vec<Descriptor> = descriptors.flat_map(|file| read(&file)).chain(shipped()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|later, earlier| later.name == earlier.name);
        all
    }

    fn folders(self) -> [PathBuf; 2] {
        [self.home.config(), self.folder.join("pipelines")]
    }
}

fn is_path(pipeline: &str) -> bool {
    pipeline.ends_with(".toml") || pipeline.contains(std::path::is_separator)
}

/// A shipped pipeline's descriptor and sample.
pub fn sample(pipeline: &str) -> Result<(&'static str, Sample), Error> {
    let Some(shipped) = SHIPPED.iter().find(|shipped| shipped.name == pipeline) else {
        let remedy = suggest(pipeline, SHIPPED.iter().map(|shipped| shipped.name));
        return Err(Error::Usage(format!("no pipeline `{pipeline}` ships with impex; {remedy}")));
    };
    Ok((shipped.text, shipped.sample))
}

fn shipped() -> impl Iterator<Item = Descriptor> {
    SHIPPED.iter().map(|&Shipped { name, text, .. }| Descriptor {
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
