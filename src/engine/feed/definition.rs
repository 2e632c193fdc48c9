//! A feed as its file in the home's `config/feeds` has it.

use std::fs;
use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Deserialize;
use toml::{Spanned, Table};

use super::schedule::Schedule;
use super::step::{Action, Step};
use crate::common::{Claim, DEFAULT_UNIT, Error, Home, Resource, suggest};
use crate::ledger::lock::Holder;
use crate::transfer::local;

const MAX_BYTES: u64 = 1 << 20;
const MAX_STEPS: usize = 200;

pub struct Feed {
    pub name: String,
    pub unit: String,
    pub schedule: Option<Schedule>,
    pub(super) late_after: Option<SignedDuration>,
    pub(super) steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedFile {
    schedule: Option<Spanned<String>>,
    timezone: Option<Spanned<String>>,
    late_after: Option<Spanned<String>>,
    unit: Option<String>,
    #[serde(default)]
    step: Vec<Spanned<Table>>,
}

/// Where it is in the text, and its cause.
type Mistake = (Range<usize>, String);

impl Feed {
    pub fn names(home: &Home) -> Vec<String> {
        let files = local::list(&home.feeds()).filter(|(name, _)| !name.starts_with('.'));
        let mut names: Vec<String> = files.filter_map(|(name, _)| Some(name.strip_suffix(".toml")?.into())).collect();
        names.sort();
        names
    }

    /// Never takes the name for a path.
    pub fn find(home: &Home, name: &str) -> Result<Self, Error> {
        let names = Self::names(home);
        let file = home.feeds().join(format!("{name}.toml"));
        if !names.iter().any(|known| known == name) {
            let similar = || suggest(name, names.iter().map(String::as_str));
            let remedy = if names.is_empty() { format!("write {}", file.display()) } else { similar() };
            return Err(Error::Usage(format!("there is no feed `{name}`; {remedy}")));
        }
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::Usage(format!("cannot read {}: {cause}", file.display()));
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
            return Err(unreadable(&format!("it is larger than {} MB", MAX_BYTES >> 20)));
        }
        let text = fs::read_to_string(&file).map_err(|error| unreadable(&error))?;
        // The line itself is not shown, since it may hold a secret.
        Self::parse(name, &text, home).map_err(|(span, cause)| {
            let line = text.get(..span.start).unwrap_or_default().matches('\n').count() + 1;
            Error::Usage(format!("{}:{line}: {cause}", file.display()))
        })
    }

    fn parse(name: &str, text: &str, home: &Home) -> Result<Self, Mistake> {
        let file: FeedFile =
            toml::from_str(text).map_err(|error| (error.span().unwrap_or(0..0), error.message().into()))?;
        let timezone = read("timezone", file.timezone, |name| {
            TimeZone::get(name).map_err(|_| "use a name such as Europe/Berlin or UTC".into())
        })?;
        let schedule =
            read("schedule", file.schedule, |text| Schedule::parse(text, timezone.unwrap_or(TimeZone::UTC)))?;
        let late_after = read("late_after", file.late_after, duration)?;
        let unit = file.unit.unwrap_or(DEFAULT_UNIT.into());
        let mut steps: Vec<Step> = Vec::new();
        for table in file.step {
            let span = table.span();
            if steps.len() == MAX_STEPS {
                return Err((span, format!("a feed has at most {MAX_STEPS} steps; split it")));
            }
            let step = Step::parse(table.into_inner(), &unit, home, &steps);
            steps.push(step.map_err(|cause| (span, format!("step {}: {cause}", steps.len() + 1)))?);
        }
        if steps.is_empty() {
            return Err((0..0, "there is no step; add a [[step]] with `import` and `from`".into()));
        }
        Ok(Self { name: name.into(), unit, schedule, late_after, steps })
    }

    /// The holder of the lock that keeps it from overlapping itself.
    pub fn holder(&self) -> Holder {
        Holder::new(&format!("feed {}", self.name), vec![self.claim()])
    }

    pub fn claim(&self) -> Claim {
        Claim::exclusive(Resource::feed(&self.name))
    }

    /// Whether all its steps keep to this unit.
    pub fn is_within(&self, unit: &str) -> bool {
        self.steps.iter().all(|step| step.request().unit == unit)
    }

    pub(super) fn has_imports(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Import(_)))
    }
}

fn read<T>(
    key: &str,
    text: Option<Spanned<String>>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, Mistake> {
    text.map(|text| parse(text.get_ref()).map_err(|cause| (text.span(), format!("`{key}`: {cause}")))).transpose()
}

fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.ok().filter(SignedDuration::is_positive).ok_or("give a number and a unit, as in \"26h\" or \"8d\"".into())
}
