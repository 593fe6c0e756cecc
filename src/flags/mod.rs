//! Flags with the names and forms of Mesos's, read by tables.
//!
//! To make a flag work, change its row in [`tables`] to `works`, and read it where the daemon's settings are built.

mod arguments;
mod given;
pub mod help;
mod kind;
mod row;
pub mod tables;
#[cfg(test)]
pub mod tests;
mod variables;

use std::{collections::BTreeMap, ffi::OsString, fmt::Display, net::IpAddr, time::Duration};

use mesolith_model::Invalid;
pub use mesolith_model::nearest;

use self::{
    given::without_secrets,
    kind::{Kind, Value},
    row::{Class, Flag},
};
pub use self::{
    given::{Given, read_file},
    row::Table,
};
use crate::Error;

/// The flags of one start, each checked against its row.
///
/// A getter panics on a name that the table lacks, or has with another kind. No input can cause that.
pub struct Flags {
    table: &'static Table,
    settings: BTreeMap<&'static str, Setting>,
    warnings: Vec<String>,
}

struct Setting {
    given: Given,
    is_default: bool,
    value: Value,
    /// The value in its usual spelling, after a `file://` has been read.
    text: String,
}

impl Flags {
    /// Reads the arguments and the environment. The error has a line for each flag that is wrong.
    pub fn parse(table: &'static Table, words: &[OsString], variables: &[(OsString, OsString)]) -> Result<Self, Error> {
        let (mut faults, mut warnings) = (Vec::new(), Vec::new());
        let mut found = arguments::read(table, words, &mut faults);
        let well_formed = faults.is_empty();
        if table.reads_variables {
            variables::read(table, variables, &mut found, &mut faults, &mut warnings);
        }
        let mut flags = Self { table, settings: BTreeMap::new(), warnings };
        for flag in table.flags() {
            let is_default = !found.contains_key(flag.name);
            let default = || flag.default.map(|text| Given::new(flag, None, text.as_ref()));
            match found.remove(flag.name).or_else(default) {
                Some(given) => faults.extend(flags.set(&given, is_default).err().map(|fault| given.complaint(fault))),
                // A misspelt flag is not reported a second time as a missing one.
                None if flag.required && well_formed => {
                    faults.push(format!("--{0} is required: --{0}={1}", flag.name, flag.kind.placeholder()));
                }
                None => {}
            }
        }
        if faults.is_empty() { Ok(flags) } else { Err(Error(faults.join("\n"))) }
    }

    fn set(&mut self, given: &Given, is_default: bool) -> Result<(), Invalid> {
        let flag = given.flag;
        let parsed = given.contents().and_then(|text| flag.kind.parse(&text));
        let harmless = is_default || parsed.as_ref().is_ok_and(|(_, text)| flag.is_harmless(text));
        match flag.class {
            // Where no value would do, a fault in this one is beside the point.
            Class::Refused(reason) if !harmless && (parsed.is_ok() || flag.harmless_values().is_empty()) => {
                return Err(Invalid(format!("not supported: {reason}")));
            }
            Class::Ignored(reason) if !harmless => {
                self.warnings.push(format!("{} has no effect: {reason}", given.label()));
            }
            _ => {}
        }
        let (value, text) = parsed?;
        self.settings.insert(flag.name, Setting { given: given.clone(), is_default, value, text });
        Ok(())
    }

    /// A line for each flag that was given and has no effect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every flag that has a value, as endpoints may show it.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        let show = |setting: &Setting| without_secrets(setting.given.flag, &setting.text);
        self.settings.iter().map(|(name, setting)| ((*name).into(), show(setting))).collect()
    }

    /// Whether the flag has its value from the user.
    pub fn is_given(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|setting| !setting.is_default)
    }

    /// A flag that is not empty, as it was given, for reading its file again.
    pub fn source(&self, name: &str) -> Option<Given> {
        self.setting(name).map(|setting| setting.given.clone()).filter(|given| !given.text.is_empty())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.setting(name).map(|setting| setting.text.as_str())
    }

    /// The value of a flag that is required or has a default, or with an `Option` for `T`, of any flag.
    pub fn get<T: FromValue>(&self, name: &str) -> T {
        let value = T::from_value(self.setting(name).map(|setting| &setting.value));
        value.unwrap_or_else(|| panic!("the row of --{name} does not fit the type that it is read as"))
    }

    /// Reads a flag that has a notation of its own. One without a value reads as empty.
    pub fn read<T, E: Display>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, Error> {
        parse(self.text(name).unwrap_or_default()).map_err(|fault| self.error(name, fault))
    }

    /// An error that names the flag and its value.
    pub fn error(&self, name: &str, fault: impl Display) -> Error {
        match self.setting(name) {
            Some(setting) => Error(setting.given.complaint(fault)),
            None => Error(format!("--{name}: {fault}")),
        }
    }

    fn setting(&self, name: &str) -> Option<&Setting> {
        assert!(self.table.flags().any(|flag| flag.name == name), "no row has the flag --{name}");
        self.settings.get(name)
    }
}

/// A type that [`Flags::get`] returns.
pub trait FromValue: Sized {
    fn from_value(value: Option<&Value>) -> Option<Self>;
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Option<&Value>) -> Option<Self> {
        if value.is_some() { T::from_value(value).map(Some) } else { Some(None) }
    }
}

macro_rules! from_value {
    ($($variant:ident => $type:ty),*) => {$(
        impl FromValue for $type {
            fn from_value(value: Option<&Value>) -> Option<Self> {
                let Value::$variant(value) = value? else { return None };
                Self::try_from(*value).ok()
            }
        }
    )*};
}

from_value!(Switch => bool, Duration => Duration, Ip => IpAddr, Number => u16, Number => u32, Number => usize);
