//! The times at which a feed is due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub struct Schedule {
    cron: Cron,
    timezone: TimeZone,
    pub text: String,
}

impl Schedule {
    /// Fails with the cause and the remedy.
    pub fn parse(text: &str, timezone: TimeZone) -> Result<Self, String> {
        const REMEDY: &str = "write minute, hour, day, month and weekday, as in \"30 2 * * *\"";
        // As in cron, a time of day that daylight saving skips or repeats still comes once.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron =
            parser.parse(text).map_err(|cause| format!("{}; {REMEDY}", cause.to_string().trim_end_matches('.')))?;
        let schedule = Self { cron, timezone, text: text.into() };
        match schedule.next_after(Timestamp::now().as_second()) {
            Some(_) => Ok(schedule),
            None => Err(format!("that time never comes; {REMEDY}")),
        }
    }

    pub fn next_after(&self, seconds: i64) -> Option<Timestamp> {
        let start = Timestamp::from_second(seconds).ok()?.to_zoned_datetime(self.timezone.clone());
        Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn daylight_saving_neither_skips_nor_doubles_a_time() {
        let cases = [
            ("30 2 * * *", "2026-03-28T12:00Z", ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]),
            ("30 2,14 * * *", "2026-03-28T20:00Z", ["2026-03-29T01:00:00Z", "2026-03-29T12:30:00Z"]),
            ("30 2 * * *", "2026-10-24T12:00Z", ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]),
            // A run that starts late, in the repeated hour.
            ("30 2 * * *", "2026-10-25T01:10Z", ["2026-10-26T01:30:00Z", "2026-10-27T01:30:00Z"]),
            ("30 * * * *", "2026-10-25T00:00Z", ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]),
        ];
        for (text, start, expected) in cases {
            let schedule = Schedule::parse(text, TimeZone::get("Europe/Berlin").unwrap()).unwrap();
            let mut time: Timestamp = start.parse().unwrap();
            let times = expected.map(|_| {
                time = schedule.next_after(time.as_second()).unwrap();
                time.to_string()
            });
            assert_eq!(times, expected, "{text} after {start}");
        }
    }
}
