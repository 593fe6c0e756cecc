//! How the subcommands write amounts, times and states.

use std::collections::BTreeMap;

use mesolith_model::Resources;
use mesolith_runtime::Clock;
use mesolith_wire::v1;
use serde::Serialize;
use time::OffsetDateTime;

use crate::terminal::printable_json;

/// Numbers by the name of their resource.
pub type Amounts = BTreeMap<String, f64>;

/// One line of JSON.
pub fn json(value: &(impl Serialize + ?Sized)) -> String {
    printable_json(serde_json::to_string(value).expect("all keys are strings")) + "\n"
}

/// Adds up amounts, to the three decimals that resources have.
pub fn sum<'a>(amounts: impl Iterator<Item = (&'a String, &'a f64)>) -> Amounts {
    let mut all = Amounts::new();
    amounts.for_each(|(name, amount)| *all.entry(name.clone()).or_default() += amount);
    all.values_mut().for_each(|amount| *amount = rounded(*amount));
    all
}

pub fn rounded(amount: f64) -> f64 {
    (amount * 1000.0).round() / 1000.0
}

/// The sums of the scalars.
pub fn scalars(resources: &[v1::Resource]) -> Amounts {
    sum(resources.iter().filter_map(|resource| Some((&resource.name, &resource.scalar.as_ref()?.value))))
}

/// The amount of one name, which is zero if it is absent.
pub fn amount(amounts: &Amounts, name: &str) -> f64 {
    amounts.get(name).copied().unwrap_or_default()
}

/// Amounts in the notation of `--resources`.
pub fn amounts(amounts: &Amounts) -> String {
    Vec::from_iter(amounts.iter().map(|(name, amount)| format!("{name}:{amount}"))).join(";")
}

/// Resources with their reservations and kinds of disk.
pub fn resources(resources: &[v1::Resource]) -> String {
    Resources::from_wire(resources).map_or_else(|_| amounts(&scalars(resources)), |resources| resources.to_string())
}

/// An amount of one resource, with a unit if it is a size.
pub fn quantity(name: &str, amount: f64) -> String {
    let scaled = |by: f64, unit| format!("{}{unit}", (amount / by * 10.0).round() / 10.0);
    match amount {
        _ if amount == 0.0 || !matches!(name, "mem" | "disk") => amount.to_string(),
        ..1024.0 => format!("{amount}MB"),
        ..1_048_576.0 => scaled(1024.0, "GB"),
        _ => scaled(1_048_576.0, "TB"),
    }
}

/// Seconds since 1970.
pub fn now() -> f64 {
    Clock::new().now().as_secs_f64()
}

/// Seconds since 1970.
pub fn seconds(time: Option<v1::TimeInfo>) -> Option<f64> {
    time.filter(|time| time.nanoseconds > 0).map(|time| time.nanoseconds as f64 / 1e9)
}

/// A time span in its largest useful unit.
pub fn age(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The [`age`] of what has a time.
pub fn since(time: Option<f64>, now: f64) -> String {
    time.map(|time| age(now - time)).unwrap_or_default()
}

/// Like [`age`], with tenths for a short span.
pub fn span(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds @ ..10.0 => format!("{seconds:.1}s"),
        seconds => age(seconds),
    }
}

/// Seconds since 1970 as a time of RFC 3339, in UTC.
pub fn instant(seconds: f64) -> String {
    let milliseconds = i128::from((seconds * 1e3).round() as i64);
    OffsetDateTime::from_unix_timestamp_nanos(milliseconds * 1_000_000).map_or(seconds.to_string(), |time| {
        let (hour, minute, second, millisecond) = time.to_hms_milli();
        format!("{}T{hour:02}:{minute:02}:{second:02}.{millisecond:03}Z", time.date())
    })
}

/// A constant of the API without its first word, in lower case: `TASK_RUNNING` is `running`.
pub fn plain(constant: &str) -> String {
    constant.split_once('_').map_or(constant, |(_, rest)| rest).to_lowercase()
}

/// The message of a status update, and its reason.
pub fn cause(message: Option<&str>, reason: Option<&str>) -> String {
    match (message.unwrap_or_default().trim(), reason.map(plain)) {
        ("", reason) => reason.unwrap_or_default(),
        (message, Some(reason)) => format!("{message} ({reason})"),
        (message, None) => message.into(),
    }
}

/// A number with its noun.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_a_unit_and_other_amounts_do_not() {
        let sizes = [0.0, 0.5, 1023.0, 1536.0, 4096.0, 3_145_728.0].map(|amount| quantity("mem", amount));
        assert_eq!(sizes, ["0", "0.5MB", "1023MB", "1.5GB", "4GB", "3TB"]);
        assert_eq!(quantity("cpus", 4096.0), "4096");
    }

    #[test]
    fn sums_are_exact_to_three_decimals() {
        let name = "cpus".to_owned();
        assert_eq!(amounts(&sum([(&name, &0.1), (&name, &0.2)].into_iter())), "cpus:0.3");
    }

    #[test]
    fn a_time_that_makes_no_sense_is_still_written() {
        assert_eq!([-5.0, 119.9, 120.0, 7200.0, 172_800.0, f64::NAN].map(age), ["0s", "119s", "2m", "2h", "2d", "0s"]);
        assert_eq!(instant(951_782_400.25), "2000-02-29T00:00:00.250Z");
        assert_eq!(instant(f64::INFINITY), "inf");
    }
}
