//! The places at which a pipeline can call the user's own code.

use std::error::Error;
use std::io::{self, BufRead};

use super::{Draft, Entry, Refusal, Transaction, Written};

/// Reads a format of your own: `stages.parser`.
///
/// Its records are read as JSON Lines would be, and refused ones come back in that format. So a `.jsonl` file does not
/// go through the parser. It has to give the same records for the same bytes, or a run cannot be resumed.
///
/// ```
/// use impex::extension::{Extensions, Parser};
///
/// struct FixedWidth;
///
/// impl Parser for FixedWidth {
///     fn parse(
///         &self,
///         input: &mut dyn std::io::BufRead,
///         emit: &mut dyn FnMut(serde_json::Value) -> std::io::Result<()>,
///     ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
///         for line in std::io::BufRead::lines(input) {
///             let line = line?;
///             let (sku, name) = line.split_at_checked(4).ok_or("a line is too short")?;
///             emit(serde_json::json!({"sku": sku, "name": name}))?;
///         }
///         Ok(())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let (descriptor, file) = (home.path().join("p.toml"), home.path().join("parts.dat"));
/// std::fs::write(&descriptor, r#"
///     stages.parser = "fixed-width"
///     table.part = { key = ["sku"], fields = { sku = "sku", name = "name" } }
/// "#)?;
/// std::fs::write(&file, "A1  Bolt\nA2  Nut\n")?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().parser("fixed-width", FixedWidth));
/// let report = engine.pipeline(&descriptor)?.import([&file]).mode(impex::Mode::Update).run()?;
/// assert_eq!(report.records().inserted, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Parser: Send + Sync {
    /// Emits a JSON object for each record.
    ///
    /// # Errors
    /// An error fails the run before anything is written.
    fn parse(
        &self,
        input: &mut dyn BufRead,
        emit: &mut dyn FnMut(serde_json::Value) -> io::Result<()>,
    ) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// Checks or changes a record after the descriptor's own checks: `stages.validator`.
///
/// It runs on the validator threads of the data pass, in dry runs too, and may see a record more than once. It does
/// not see those that are to be deleted.
///
/// ```
/// use impex::extension::{Draft, Extensions, Validator};
///
/// struct Shouting;
///
/// impl Validator for Shouting {
///     fn validate(&self, record: &mut Draft<'_>) -> Result<(), String> {
///         let name = record.row().get("name").ok_or("a part needs a name; fill it in")?;
///         record.set("name", &name.to_uppercase())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let (descriptor, file) = (home.path().join("p.toml"), home.path().join("parts.csv"));
/// std::fs::write(&descriptor, r#"
///     stages.validator = "shouting"
///     table.part = { key = ["sku"], fields = { sku = "sku", name = "name" } }
/// "#)?;
/// std::fs::write(&file, "sku,name\nA1,Bolt\nA2,\n")?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().validator("shouting", Shouting));
/// let report = engine.pipeline(&descriptor)?.import([&file]).mode(impex::Mode::Update).run()?;
/// assert_eq!((report.records().inserted, report.records().rejected), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Validator: Send + Sync {
    /// # Errors
    /// An error rejects the record, with this reason.
    fn validate(&self, record: &mut Draft<'_>) -> Result<(), String>;
}

/// Writes more for each batch of the data pass, after its tables: `stages.bulker`.
///
/// After a refusal the batch is rolled back and halved until the record to blame stands alone, so the same record may
/// come again. Have no effect outside the transaction. A dry run does not call it.
///
/// ```
/// use impex::extension::{Bulker, Extensions, Refusal, Transaction, Written};
///
/// struct Tally;
///
/// impl Bulker for Tally {
///     fn write(&self, records: &[Written<'_>], transaction: &mut Transaction<'_>) -> Result<(), Refusal> {
///         transaction.execute("CREATE TABLE IF NOT EXISTS batch (size text)", &[])?;
///         transaction.execute("INSERT INTO batch VALUES ($1)", &[&records.len().to_string()])?;
///         Ok(())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let (descriptor, file) = (home.path().join("p.toml"), home.path().join("parts.csv"));
/// std::fs::write(&descriptor, r#"
///     stages.bulker = "tally"
///     table.part = { key = ["sku"], fields = { sku = "sku", name = "name" } }
/// "#)?;
/// std::fs::write(&file, "sku,name\nA1,Bolt\nA2,Nut\n")?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().bulker("tally", Tally));
/// let report = engine.pipeline(&descriptor)?.import([&file]).mode(impex::Mode::Update).run()?;
/// assert_eq!(report.records().inserted, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Bulker: Send + Sync {
    /// # Errors
    /// A refusal rejects the record that it is narrowed down to.
    fn write(&self, records: &[Written<'_>], transaction: &mut Transaction<'_>) -> Result<(), Refusal>;
}

/// Is called for each record that was written, inside its transaction: `stages.service`. The rules of a [`Bulker`] hold.
///
/// ```
/// use impex::extension::{Extensions, Refusal, Service, Transaction, Written};
///
/// struct Reindex;
///
/// impl Service for Reindex {
///     fn call(&self, record: &Written<'_>, transaction: &mut Transaction<'_>) -> Result<(), Refusal> {
///         let name = record.row.get("name").ok_or(Refusal::new("the search index needs a name"))?;
///         transaction.execute("CREATE TABLE IF NOT EXISTS search (word text)", &[])?;
///         transaction.execute("INSERT INTO search VALUES ($1)", &[&name])?;
///         Ok(())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let (descriptor, file) = (home.path().join("p.toml"), home.path().join("parts.csv"));
/// std::fs::write(&descriptor, r#"
///     stages.service = "reindex"
///     table.part = { key = ["sku"], fields = { sku = "sku", name = "name" } }
/// "#)?;
/// std::fs::write(&file, "sku,name\nA1,Bolt\nA2,\n")?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().service("reindex", Reindex));
/// let report = engine.pipeline(&descriptor)?.import([&file]).mode(impex::Mode::Update).run()?;
/// assert_eq!((report.records().inserted, report.records().rejected), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Service: Send + Sync {
    /// # Errors
    /// A refusal rejects the record, and takes back its rows.
    fn call(&self, record: &Written<'_>, transaction: &mut Transaction<'_>) -> Result<(), Refusal>;
}

/// Applies an entry instead of the pipeline's tables: `entries.processor`. What it writes commits with the entry's status.
///
/// ```
/// use impex::extension::{Entry, Extensions, Processor, Refusal, Transaction};
///
/// struct Sales;
///
/// impl Processor for Sales {
///     fn process(&self, entry: &Entry, transaction: &mut Transaction<'_>) -> Result<(), Refusal> {
///         let sold = entry.data["sold"].as_i64().ok_or(Refusal::new("`sold` is no number"))?;
///         transaction.execute("CREATE TABLE IF NOT EXISTS sale (sku text, sold text)", &[])?;
///         transaction.execute("INSERT INTO sale VALUES ($1, $2)", &[&entry.key, &sold.to_string()])?;
///         Ok(())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let descriptor = home.path().join("p.toml");
/// std::fs::write(&descriptor, r#"
///     entries.processor = "sales"
/// "#)?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().processor("sales", Sales));
/// let pipeline = engine.pipeline(&descriptor)?;
/// let entry = |id: &str, data| Entry::new(id, "A", impex::Mode::Update, data);
/// pipeline.post([entry("1", serde_json::json!({"sold": 2})), entry("2", serde_json::json!({}))])?;
/// let records = pipeline.apply_entries("default")?;
/// assert_eq!((records.updated, records.rejected), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Processor: Send + Sync {
    /// # Errors
    /// A refusal puts the entry in error, and takes back what was written for it.
    fn process(&self, entry: &Entry, transaction: &mut Transaction<'_>) -> Result<(), Refusal>;
}

/// Checks or changes an entry before it is stored: `entries.preprocessor`.
///
/// ```
/// use impex::extension::{Entry, Extensions, Preprocessor};
///
/// struct KeyAsSku;
///
/// impl Preprocessor for KeyAsSku {
///     fn prepare(&self, entry: &mut Entry) -> Result<(), String> {
///         let record = entry.data.as_object_mut().filter(|record| !record.is_empty()).ok_or("it is empty")?;
///         record.insert("sku".into(), entry.key.clone().into());
///         Ok(())
///     }
/// }
///
/// # let home = tempfile::tempdir()?;
/// # let descriptor = home.path().join("p.toml");
/// std::fs::write(&descriptor, r#"
///     entries.preprocessor = "key-as-sku"
///     table.part = { key = ["sku"], fields = { sku = "sku", name = "name" } }
/// "#)?;
/// let engine = impex::Engine::new(home.path())?.extensions(Extensions::default().preprocessor("key-as-sku", KeyAsSku));
/// let pipeline = engine.pipeline(&descriptor)?;
/// let entry = |id: &str, data| Entry::new(id, "A", impex::Mode::Update, data);
/// assert!(pipeline.post([entry("1", serde_json::json!({}))]).is_err());
/// pipeline.post([entry("2", serde_json::json!({"name": "Bolt"}))])?;
/// assert_eq!(pipeline.apply_entries("default")?.inserted, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Preprocessor: Send + Sync {
    /// # Errors
    /// An error refuses the entry and all that were posted with it.
    fn prepare(&self, entry: &mut Entry) -> Result<(), String>;
}
