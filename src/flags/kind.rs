//! The types of flags' values.

use std::{net::IpAddr, time::Duration};

use mesolith_model::{Invalid, units};

/// The type of a flag, with its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Switch,
    /// A whole number, from one bound to the other.
    Between(u64, u64),
    /// A duration, from one bound to the other.
    Lasting(Duration, Duration),
    /// Bytes, from one bound to the other.
    Size(u64, u64),
    /// A number from 0 to 1.
    Fraction,
    Percentage,
    Ip,
    /// One of these words, in any case.
    OneOf(&'static [&'static str]),
    /// A folder that Mesolith creates.
    Folder,
    /// Words that are separated by commas.
    List,
    Json,
    /// JSON, or the path of a file that holds it. It may hold secrets, so it is never shown. Whoever uses it checks it.
    Document,
    /// Any text, under the name that `--help` gives it. Whoever uses it checks the rest.
    Form(&'static str),
    /// The path of a file, which the parser does not open even after `file://`.
    File,
    /// A `File` of credentials. A value that is not a path is never shown.
    Secret,
}

pub const TEXT: Kind = Kind::Form("TEXT");
pub const COUNT: Kind = Kind::Between(0, u32::MAX as u64);
pub const PORT: Kind = Kind::Between(0, u16::MAX as u64);
pub const SIZE: Kind = Kind::Size(0, u64::MAX);
pub const DURATION: Kind = Kind::Lasting(Duration::ZERO, Duration::MAX);
/// The period of something that repeats or expires, which at zero would spin or fail at once.
pub const INTERVAL: Kind = Kind::Lasting(Duration::from_millis(1), Duration::MAX);

/// A value that has passed the check of its [`Kind`].
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Switch(bool),
    Number(u64),
    Duration(Duration),
    Ip(IpAddr),
    Text,
}

impl Kind {
    /// Checks `text`, and returns its value and its usual spelling.
    pub fn parse(self, text: &str) -> Result<(Value, String), Invalid> {
        let word = text.trim();
        let value = match self {
            Self::Switch => {
                let on = word == "1" || word.eq_ignore_ascii_case("true");
                let valid = on || word == "0" || word.eq_ignore_ascii_case("false");
                return expect(valid, "true, false, 1 or 0").map(|()| (Value::Switch(on), on.to_string()));
            }
            Self::OneOf(words) => {
                let found = words.iter().find(|own| own.eq_ignore_ascii_case(word));
                let found = found.ok_or_else(|| expected(&format!("one of {}", words.join(", "))))?;
                return Ok((Value::Text, (*found).into()));
            }
            Self::Between(least, most) => {
                let number = word.parse().ok().filter(|number| (least..=most).contains(number));
                Value::Number(number.ok_or_else(|| expected(&format!("a whole number from {least} to {most}")))?)
            }
            Self::Lasting(least, most) => {
                Value::Duration(within(units::parse_duration(text)?, least, most, units::format_duration)?)
            }
            Self::Size(least, most) => {
                Value::Number(within(units::parse_size(text)?, least, most, units::format_size)?)
            }
            Self::Ip => Value::Ip(word.parse().map_err(|_| expected("an IP address, such as 10.0.0.5"))?),
            _ => return self.check_text(text).map(|()| (Value::Text, text.into())),
        };
        Ok((value, word.into()))
    }

    fn check_text(self, text: &str) -> Result<(), Invalid> {
        let up_to = |most: f64, number: &str| number.parse().is_ok_and(|number| (0.0..=most).contains(&number));
        match self {
            Self::Fraction => expect(up_to(1.0, text.trim()), "a number from 0 to 1"),
            Self::Percentage => {
                expect(text.trim().strip_suffix('%').is_some_and(|number| up_to(100.0, number)), "0% to 100%")
            }
            Self::Folder if text.starts_with("~/") => Err(Invalid("the shell left ~ as it is: write $HOME".into())),
            Self::Folder => expect(!text.trim().is_empty(), "the path of a folder"),
            Self::Json if !text.is_empty() => {
                let parsed = serde_json::from_str::<serde_json::Map<_, _>>(text);
                parsed.map(drop).map_err(|fault| expected(&format!("a JSON object ({fault})")))
            }
            _ => Ok(()),
        }
    }

    /// What stands for a value in `--help`.
    pub fn placeholder(self) -> String {
        match self {
            Self::OneOf(words) => return words.join("|"),
            Self::Switch => "true|false",
            Self::Between(..) | Self::Fraction => "N",
            Self::Lasting(..) => "DURATION",
            Self::Size(..) => "SIZE",
            Self::Percentage => "N%",
            Self::Ip => "IP",
            Self::Folder => "FOLDER",
            Self::List => "NAME,...",
            Self::Json => "JSON",
            Self::Document => "FILE|JSON",
            Self::Form(name) => name,
            Self::File | Self::Secret => "FILE",
        }
        .into()
    }
}

fn expected(what: &str) -> Invalid {
    Invalid(format!("expected {what}"))
}

fn expect(valid: bool, what: &str) -> Result<(), Invalid> {
    if valid { Ok(()) } else { Err(expected(what)) }
}

fn within<T: Ord + Copy>(amount: T, least: T, most: T, format: fn(T) -> String) -> Result<T, Invalid> {
    if amount < least {
        Err(expected(&format!("at least {}", format(least))))
    } else if amount > most {
        Err(expected(&format!("at most {}", format(most))))
    } else {
        Ok(amount)
    }
}
