//! Helpers for messages.

/// A longer cell of a table sticks out of its column.
const MAX_PADDING: usize = 200;

/// The remedy for a name that is not among `known`: the one that was probably meant, or all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        Some(closest) if distance(closest) <= name.len().div_ceil(3) => format!("did you mean `{closest}`?"),
        Some(_) => format!("use one of: {}", known.join(", ")),
        None => "remove it".into(),
    }
}

/// One line without control characters, so that a file's text cannot forge a log line or drive the terminal.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// As in 41,200.
pub fn with_commas(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// As in `1 record` and `41,200 records`.
pub fn count_of(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(number), if number == 1 { "" } else { "s" })
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Tells whether a text fits a pattern, in which `*` stands for any characters and `?` for one.
pub fn wildcard_matcher(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let regex = regex::Regex::new(&format!("^{}$", regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")));
    move |text| regex.as_ref().is_ok_and(|regex| regex.is_match(text))
}

/// Lines up rows in columns, numbers to the right. The first row has the headings.
pub fn format_table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut lines = vec![String::new(); rows.len()];
    for index in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        let column = || rows.iter().filter_map(|row| row.get(index));
        let width = column().map(|cell| cell.chars().count()).max().unwrap_or(0).min(MAX_PADDING);
        let is_numeric = column().skip(1).all(|cell| cell.parse::<f64>().is_ok());
        for (line, row) in lines.iter_mut().zip(&rows) {
            let Some(cell) = row.get(index) else { continue };
            *line += &if is_numeric { format!("{cell:>width$}  ") } else { format!("{cell:<width$}  ") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
