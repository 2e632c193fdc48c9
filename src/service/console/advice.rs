//! The engine's remedies name flags and descriptor keys. On a page they name the control that does the same.

use std::sync::LazyLock;

use regex::Regex;

/// A pattern for each remedy, and what the page of a run says in its place.
const REMEDIES: [(&str, &str); 34] = [
    (
        r"name its encoding(?: in `source.encoding`)?, as with --source encoding=[\w-]+",
        "choose its “Encoding” in the options",
    ),
    (r"name the real one in `source.encoding`", "choose the real “Encoding” in the options"),
    (
        r"name the decimal mark in `source.decimal`, as with --source decimal=,",
        "choose the “Decimal mark” in the options",
    ),
    (
        r"give it in `source.date_format`, as with --source date_format=%d/%m/%Y",
        "choose it under “Dates” in the options",
    ),
    (
        r", or use %y in `source.date_format` for 1969 to 2068",
        ", or choose a year of two digits under “Dates” in the options",
    ),
    (r"in `source.timezone`", "in the file's time zone"),
    (
        r"list it in `source.null`, as with --source null=NULL,N/A",
        "list it under “Texts that mean no value” in the options",
    ),
    (
        r"name those to read in `source.sheet`, as with --source sheet='\*', or the others in `source.ignore`",
        "choose the “Sheet” in the options",
    ),
    (r"name it in `source.sheet`", "choose the “Sheet” in the options"),
    (r"pass --source heading_rows=2", "set “Rows of headings” to 2 in the options"),
    (r"drop the last row with --source skip_last=1", "set “Last rows to leave out” to 1 in the options"),
    (r"`source.skip_last` drops", "“Last rows to leave out” in the options drops"),
    (r"pass --source 'escape=\\'", "choose the backslash under “Quotes within quotes” in the options"),
    (r"is meant, pass --source rename=.*", "is meant, match it under “Read as” in the options"),
    (r"the same, pass --source rename=.*", "the same, rename it in the file"),
    (
        r"give its headings in `source.rename`, or in `source.headings` if it has none",
        "match its headings under “Read as” in the options, or list them under “Headings” if it has none",
    ),
    (
        r"map what is needed, and list the rest in `source.ignore`",
        "match what is needed under “Read as” in the options",
    ),
    (
        r"check the file, or list what it may lack in `source.optional`",
        "check the file, or match a heading under “Read as” in the options",
    ),
    (r", (?:and list the others|or list `[^`]*`) in `source.ignore`", ""),
    (r"check the pipeline, or pass --allow-empty", "check the “Pipeline” in the options"),
    (r", or pass --(?:allow-empty|wait)", ""),
    (
        r"and --max-prune is (\S+); check that the files are complete, or raise it",
        "and the limit is $1; check that the file is complete, or raise the limit under “Full sync” in the options",
    ),
    (r"\. The guard max_changes=\S+ would have held the whole run", ""),
    (r"to (?:prune them, resume|let it, resume it) with --overwrite-newer", "try again to see what would change now"),
    (r"--prune(?: with DELETE)? (would|has|deletes)", "a full sync $1"),
    (r"so --atomic took", "so “All or nothing” took"),
    (r"choose one, as in --mode UPDATE, or set DefaultImportMode", "choose one under “How” in the options"),
    (r"or pass --skip-conflicts", "or leave the changed records as they are"),
    (r"then run --pass relations", "then import this file again"),
    (r"add --param (\S+)=VALUE", "fill in “$1” among the parameters of an upload"),
    (r"^--(?:param|source|where) ([^=]*)=", "$1 cannot be "),
    (r"^--where: |, or check --db|, or change the field's `type`|, or give the field a `default`", ""),
    (r"select with --where", "select some under “Only where”"),
    (r"retry it with `overwrite_newer`", "tick “Overwrite what the newer entry wrote”"),
];

static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    REMEDIES.iter().map(|(pattern, text)| (Regex::new(pattern).expect("the pattern is valid"), *text)).collect()
});

/// Without `has_options`, as on an entry's page, all that can be done is to correct the data.
pub fn for_page(message: &str, has_options: bool) -> String {
    let mut message = message.to_owned();
    for (pattern, text) in PATTERNS.iter() {
        let text = if has_options || !text.ends_with("in the options") { text } else { "correct it" };
        message = pattern.replace_all(&message, text).into();
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the messages of an import are worded.
    const FOLDERS: [&str; 7] = ["parser", "model", "plan", "validator", "bulker", "engine/import", "engine/undo"];

    fn sources(folder: std::path::PathBuf) -> Vec<String> {
        let paths =
            folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("tests.rs"));
        paths
            .flat_map(|path| if path.is_dir() { sources(path) } else { vec![std::fs::read_to_string(path).unwrap()] })
            .collect()
    }

    #[test]
    fn no_message_of_an_import_names_a_flag_on_a_page() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let code = FOLDERS.iter().flat_map(|folder| sources(root.join(folder))).collect::<String>();
        let flag = Regex::new(r"(^| )--[a-z]|`source\.").unwrap();
        let literals = code
            .lines()
            .filter(|line| !line.trim().starts_with("//"))
            .flat_map(|line| line.split('"').skip(1).step_by(2));
        // No page can ask for --diff.
        let advising: Vec<&str> = literals.filter(|text| flag.is_match(text) && !text.starts_with("--diff")).collect();
        assert!(advising.len() > 20);
        for message in advising {
            let shown = for_page(&message.replace(r"\\", r"\"), true);
            assert!(!flag.is_match(&shown), "{shown}");
        }
    }
}
