//! Finds a descriptor by path or name: in the home's `config/`, in `./pipelines/`, then among the shipped ones.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::extends::{MAX_BASES, base_of};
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
    "aces": "aces.xml",
    "akeneo-products": "akeneo-products.csv",
    "bmecat": "bmecat.xml",
    "categories": "categories.xml",
    "customers": "customers.xml",
    "google-merchant": "google-merchant.xml",
    "intershop-orders": "intershop-orders.xml",
    "magento-products": "magento-products.csv",
    "member-line-codes": "member-line-codes.csv",
    "member-products": "member-products.csv",
    "orders": "orders.json",
    "pies": "pies.xml",
    "pies-brands": "pies-brands.csv",
    "pies-terminologies": "pies-terminologies.csv",
    "price-lists": "price-lists.xml",
    "price-lists-csv": "price-lists.csv",
    "product-types": "product-types.xml",
    "products": "products.xml",
    "promotions": "promotions.xml",
    "shopify-products": "shopify-products.csv",
    "users": "users.xml",
    "variation-types": "variation-types.xml",
    "woocommerce-products": "woocommerce-products.csv",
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
    /// The one that it extends, then that one's, as far as they were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<Descriptor>,
}

impl Descriptor {
    pub fn new(name: &str, origin: &str, text: &str) -> Self {
        Self { name: name.into(), origin: origin.into(), text: text.into(), bases: Vec::new() }
    }

    /// Without a byte order mark.
    pub(super) fn toml(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }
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
        if is_path(pipeline) { self.read(&self.folder.join(pipeline)) } else { self.named(pipeline) }
    }

    /// Never takes the name for a path.
    pub fn named(self, pipeline: &str) -> Result<Descriptor, Error> {
        let files = self.folders().map(|folder| folder.join(format!("{pipeline}.toml")));
        if let Some(file) = files.iter().find(|file| !is_path(pipeline) && file.is_file()) {
            return self.read(file);
        }
        shipped().find(|shipped| shipped.name == pipeline).map(|shipped| self.with_bases(shipped, None)).ok_or_else(
            || {
                let remedy = suggest(pipeline, self.all().iter().map(|descriptor| descriptor.name.as_str()));
                Error::Usage(format!("there is no pipeline `{pipeline}`; {remedy}"))
            },
        )
    }

    /// For each name, the descriptor that [`Self::find`] would take.
    pub fn all(self) -> Vec<Descriptor> {
        let files = self.folders().into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let descriptors = files.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
        let mut all: Vec<Descriptor> = descriptors
            .flat_map(|file| self.read(&file))
            .chain(shipped().map(|it| self.with_bases(it, None)))
            .collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|later, earlier| later.name == earlier.name);
        all
    }

    fn read(self, file: &Path) -> Result<Descriptor, Error> {
        Ok(self.with_bases(read(file)?, Some(file.into())))
    }

    /// None is the file of a shipped one. Compiling tells of a base that is missing, and of a circle.
    fn with_bases(self, mut descriptor: Descriptor, mut file: Option<PathBuf>) -> Descriptor {
        let mut seen: Vec<PathBuf> = Vec::new();
        while let Some(name) = base_of(descriptor.bases.last().unwrap_or(&descriptor).toml()) {
            seen.extend(file.iter().flat_map(fs::canonicalize));
            let name = name.get_ref();
            let is_new = |file: &PathBuf| file.canonicalize().is_ok_and(|file| !seen.contains(&file));
            file = file.iter().flat_map(|extending| self.base_files(extending, name)).find(is_new);
            let base = match &file {
                Some(file) => read(file).ok(),
                None => shipped().find(|shipped| shipped.name == *name),
            };
            let Some(base) = base.filter(|_| descriptor.bases.len() < MAX_BASES) else { break };
            descriptor.bases.push(base);
        }
        descriptor
    }

    /// Where a base is sought: beside the file that extends it, and then as any pipeline is.
    fn base_files(self, extending: &Path, name: &str) -> Vec<PathBuf> {
        let beside = extending.parent().unwrap_or(extending).to_owned();
        if is_path(name) {
            return vec![beside.join(name)];
        }
        [beside].into_iter().chain(self.folders()).map(|folder| folder.join(format!("{name}.toml"))).collect()
    }

    fn folders(self) -> [PathBuf; 2] {
        [self.home.config(), self.folder.join("pipelines")]
    }
}

pub fn is_path(pipeline: &str) -> bool {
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
    SHIPPED.iter().map(|&Shipped { name, text, .. }| Descriptor::new(name, &format!("{name}.toml (shipped)"), text))
}

fn read(file: &Path) -> Result<Descriptor, Error> {
    let origin = file.display().to_string();
    let text = fs::read_to_string(file).map_err(|error| Error::Usage(format!("cannot read {origin}: {error}")))?;
    Ok(Descriptor::new(&file.file_stem().unwrap_or_default().to_string_lossy(), &origin, &text))
}
