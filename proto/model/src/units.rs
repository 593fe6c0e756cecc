//! Durations and sizes in Mesos's notation.
//!
//! ```
//! use mesolith_model::units::{format_duration, parse_duration, parse_size};
//!
//! assert_eq!(format_duration(parse_duration("0.5mins")?), "30secs");
//! assert_eq!(parse_size("16MB")?, 16 << 20);
//! # Ok::<(), mesolith_model::Invalid>(())
//! ```

use std::time::Duration;

use mesolith_wire::v1;

use crate::{Invalid, invalid::refuse, quoted};

const SECOND: u64 = 1_000_000_000;
const TIME_UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("ms", 1_000_000),
    ("secs", SECOND),
    ("mins", 60 * SECOND),
    ("hrs", 3_600 * SECOND),
    ("days", 86_400 * SECOND),
    ("weeks", 604_800 * SECOND),
];
const SIZE_UNITS: [(&str, u64); 5] = [("B", 1), ("KB", 1 << 10), ("MB", 1 << 20), ("GB", 1 << 30), ("TB", 1 << 40)];

/// Reads a number and one of `ns us ms secs mins hrs days weeks`, such as `1.5secs`. Only `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    parse(text, &TIME_UNITS, "10secs").map(Duration::from_nanos)
}

/// Writes a duration as a whole number of the largest unit that allows it.
pub fn format_duration(duration: Duration) -> String {
    format(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX), &TIME_UNITS)
}

/// Reads a number and one of `B KB MB GB TB`, which are powers of 1,024, and returns bytes.
pub fn parse_size(text: &str) -> Result<u64, Invalid> {
    parse(text, &SIZE_UNITS, "16MB")
}

/// Writes bytes as a whole number of the largest unit that allows it.
pub fn format_size(bytes: u64) -> String {
    format(bytes, &SIZE_UNITS)
}

/// Reads a duration from a message, which must not be negative.
pub fn duration_from_wire(info: &v1::DurationInfo) -> Result<Duration, Invalid> {
    match u64::try_from(info.nanoseconds) {
        Ok(nanoseconds) => Ok(Duration::from_nanos(nanoseconds)),
        Err(_) => refuse!("must not be negative, but is {} nanoseconds", info.nanoseconds),
    }
}

/// A duration as a message.
pub fn duration_to_wire(duration: Duration) -> v1::DurationInfo {
    v1::DurationInfo { nanoseconds: i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX) }
}

/// The grace period that a `kill_policy` field sets, if it sets one.
pub fn grace_period(policy: Option<&v1::KillPolicy>) -> Result<Option<Duration>, Invalid> {
    let period = policy.and_then(|policy| policy.grace_period.as_ref());
    period.map(duration_from_wire).transpose().map_err(|fault| fault.within("kill_policy.grace_period"))
}

fn parse(text: &str, units: &[(&str, u64)], example: &str) -> Result<u64, Invalid> {
    let trimmed = text.trim();
    let (number, unit) = trimmed.split_at(trimmed.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(0));
    let scale = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()));
    let (Some(&(_, scale)), Ok(fraction)) = (scale, number.parse::<f64>()) else {
        let names: Vec<_> = units.iter().map(|(name, _)| *name).collect();
        refuse!("{}: expected a number and a unit ({}), such as {example}", quoted(text), names.join(", "));
    };
    let amount = match number.parse::<u64>() {
        Ok(whole) => whole.saturating_mul(scale),
        Err(_) => (fraction * scale as f64).round() as u64,
    };
    if i64::try_from(amount).is_err() {
        refuse!("{} is too large", quoted(text));
    }
    Ok(amount)
}

fn format(amount: u64, units: &[(&str, u64)]) -> String {
    let (name, scale) =
        units.iter().rfind(|(_, scale)| amount != 0 && amount.is_multiple_of(*scale)).unwrap_or(&units[0]);
    format!("{}{name}", amount / scale)
}
