//! An import whose files may be URLs.

use std::path::Path;

use super::detached::DetachedImport;
use super::{ImportRequest, RunControl, RunResult, import};
use crate::common::Error;
use crate::transfer::{Client, Credentials, Download, FileAddress, FileFilter};

pub fn run(request: &ImportRequest, control: &RunControl<'_>) -> RunResult {
    if request.files.iter().all(|file| as_url(file).is_none()) {
        return import::run(request, control);
    }
    fetch_and_run(request, control).unwrap_or_else(|error| {
        let mut report = request.report();
        for input in report.inputs.iter_mut().filter(|input| FileAddress::is_url(input)) {
            *input = FileAddress::redact(input);
        }
        control.supervise(report, |_| Err(error))
    })
}

fn fetch_and_run(request: &ImportRequest, control: &RunControl<'_>) -> Result<RunResult, Error> {
    let import = DetachedImport::new(control.engine, request)?;
    let mut files = Vec::new();
    let mut kept = Vec::new();
    for (file, name) in request.files.iter().zip(request.input_names()) {
        let Some(url) = as_url(file) else {
            files.push((name, control.engine.folder.join(file)));
            continue;
        };
        let downloads = fetch(url, &import, request.prune.is_some(), control)?;
        files.extend(downloads.iter().map(Download::as_input));
        kept.extend(downloads);
    }
    import.run(import.report(), files, control, &|_, _| Ok(()))
}

fn fetch(url: &str, import: &DetachedImport, prunes: bool, control: &RunControl<'_>) -> Result<Vec<Download>, Error> {
    let address = &FileAddress::parse_url(url)?;
    let _logging = control.log_to_console()?;
    let policy = control.engine.transfer_policy(&import.prepared.settings);
    let client = Client { address, credentials: &Credentials::default(), policy, cancel_token: control.cancel_token() };
    let downloads = client.fetch(FileFilter { is_full_sync: prunes, ..FileFilter::ALL })?.downloads;
    if downloads.is_empty() {
        return Err(Error::Precondition(format!("no file matches {address}")));
    }
    Ok(downloads)
}

fn as_url(file: &Path) -> Option<&str> {
    file.to_str().filter(|text| FileAddress::is_url(text))
}
