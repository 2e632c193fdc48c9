//! Numbers with what people and ERP systems put around them: a currency, a minus at the end, a dash for no cents.

use std::sync::LazyLock;

use regex::Regex;

/// Signs and codes. The cent is left out, since `50¢` is not 50. Nor may any letter lead, since `2 M€` is not 2.
const CURRENCY: &str = r"(?:US?|AU?|CA?|NZ|HK|SG?|R|MX|NT|AR|CL|CO)\$|(?:JP|CN)¥|[\p{Sc}--¢]|EUR|USD|GBP|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|CAD|AUD|NZD|JPY|CNY|INR|BRL|MXN|TRY|ZAR|zł|Kč|kr\.?|Fr\.";

static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"[0-9](?:[0-9.,'’\s]*[0-9])?|[.,][0-9]+";
    Regex::new(&format!(r"^'?([-−])?\s*({CURRENCY})?\s*([-−+])?({digits})([.,][-–]{{1,2}})?([-−])?\s*({CURRENCY})?$"))
        .expect("the pattern is valid")
});

static NEAR_CURRENCY: LazyLock<Regex> = LazyLock::new(|| Regex::new(CURRENCY).expect("the pattern is valid"));

pub struct Amount<'a> {
    /// With its groups and its decimal mark as written.
    pub number: String,
    pub currency: Option<&'a str>,
}

impl<'a> Amount<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let parts = AMOUNT.captures(text)?;
        let part = |index: usize| parts.get(index).map(|found| found.as_str());
        let signs: Vec<&str> = [1, 3, 6].into_iter().filter_map(part).collect();
        if signs.len() > 1 || (part(2).is_some() && part(7).is_some()) {
            return None;
        }
        let cents = part(5).map(|dash| format!("{}00", &dash[..1])).unwrap_or_default();
        let sign = if signs.iter().any(|sign| *sign != "+") { "-" } else { "" };
        let currency = part(2).or(part(7)).map(|currency| if currency == "EUR" { "€" } else { currency });
        Some(Self { number: format!("{sign}{}{cents}", part(4)?), currency })
    }

    /// False only if no part of a text is an amount with a currency.
    pub fn may_have_currency(text: &str) -> bool {
        NEAR_CURRENCY.is_match(text)
    }
}
