//! Compiles an XML Schema with all that it includes and imports. Nothing comes from the network.

use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use xsd_schema::validation::{SchemaValidator, ValidationFlags};
use xsd_schema::{
    EmbeddedLoader, ResolverConfig, SchemaError, SchemaLoader, SchemaResolver, SchemaResult, SchemaSet,
    SchemaSetBuilder, XsdVersion, decode_xml_bytes,
};

use super::expansion::Expansion;
use crate::common::{Error, one_line};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Takes a URL for the file of its last name in the schema's folder.
#[derive(Debug)]
struct LocalLoader {
    folder: PathBuf,
    expansion: Mutex<Expansion>,
}

impl SchemaLoader for LocalLoader {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader.can_load(location) {
            return EmbeddedLoader.load(location);
        }
        let name = location.rsplit('/').next().unwrap_or_default();
        let path = if location.contains("://") { self.folder.join(name) } else { location.into() };
        let failed = |cause: &dyn std::fmt::Display| SchemaError::resolution(format!("{}: {cause}", path.display()));
        let metadata = path.metadata().map_err(|error| failed(&error))?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(failed(&format!("a schema is a file of at most {} MB", MAX_FILE_BYTES >> 20)));
        }
        let text = decode_xml_bytes(fs::read(&path).map_err(|error| failed(&error))?)?;
        let mut expansion = self.expansion.lock();
        expansion.add_file(&text);
        expansion.check().map_err(|cause| failed(&cause))?;
        Ok(text)
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}

/// Fails unless all of it can be checked.
pub fn check_schema(path: &Path) -> Result<(), Error> {
    with_validator(path, |_, _| ())
}

pub fn with_validator<T>(path: &Path, work: impl FnOnce(&SchemaSet, &SchemaValidator<'_>) -> T) -> Result<T, Error> {
    let unusable =
        |cause: &str| Error::Usage(format!("the schema {} cannot be used: {}", path.display(), one_line(cause)));
    let path = std::path::absolute(path)?;
    let loader = LocalLoader { folder: path.with_file_name(""), expansion: Mutex::default() };
    // This only lets URLs through to the loader.
    let config = ResolverConfig { allow_network: true, ..ResolverConfig::default() };
    let mut resolver = SchemaResolver::with_config_and_loader(config, Box::new(loader));
    resolver.catalog_mut().add_xml_catalog();
    let builder = SchemaSetBuilder::with_resolver(resolver, XsdVersion::V1_0).add("", &path.to_string_lossy());
    let compiled = builder.and_then(SchemaSetBuilder::compile).map_err(|error| unusable(&error.to_string()))?;
    if let Some(failure) =
        compiled.directive_failures().iter().find(|it| it.schema_location().is_some() && !it.namespace_supplied())
    {
        return Err(unusable(&format!("{}; put that file into the schema's folder", failure.error())));
    }
    let validator = SchemaValidator::new(compiled.schema_set(), ValidationFlags::empty());
    if let Some((_, cause)) = validator.content_model_failures().first() {
        return Err(unusable(&format!("one of its types cannot be checked: {cause}")));
    }
    Ok(work(compiled.schema_set(), &validator))
}
