//! What a table says about one flag.

use super::Kind;

/// What Mesolith does with a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It works, as this sentence describes.
    Works(&'static str),
    /// It is accepted with a warning. The text completes "has no effect:".
    Ignored(&'static str),
    /// It stops the start. The text completes "not supported:".
    Refused(&'static str),
}

/// One row of a table.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub name: &'static str,
    pub kind: Kind,
    pub class: Class,
    pub old_name: Option<&'static str>,
    pub default: Option<&'static str>,
    pub required: bool,
    /// Values that ask for what Mesolith does anyway, and so draw neither a warning nor a refusal.
    pub harmless: &'static [&'static str],
}

pub const fn works(name: &'static str, kind: Kind, help: &'static str) -> Flag {
    Flag::new(name, kind, Class::Works(help))
}

pub const fn ignored(name: &'static str, kind: Kind, reason: &'static str) -> Flag {
    Flag::new(name, kind, Class::Ignored(reason))
}

pub const fn refused(name: &'static str, kind: Kind, reason: &'static str) -> Flag {
    Flag::new(name, kind, Class::Refused(reason))
}

impl Flag {
    const fn new(name: &'static str, kind: Kind, class: Class) -> Self {
        Self { name, kind, class, old_name: None, default: None, required: false, harmless: &[] }
    }

    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub const fn formerly(self, name: &'static str) -> Self {
        Self { old_name: Some(name), ..self }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub const fn unless(self, harmless: &'static [&'static str]) -> Self {
        Self { harmless, ..self }
    }

    /// Its name, and its old one.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.old_name)
    }

    /// The values that pass in silence. The default of a refused flag is one, unless others are listed.
    pub fn harmless_values(&self) -> &[&'static str] {
        match self.class {
            Class::Refused(_) if self.harmless.is_empty() => self.default.as_slice(),
            _ => self.harmless,
        }
    }

    /// Whether the value, or each item of a list, passes in silence.
    pub fn is_harmless(&self, text: &str) -> bool {
        let listed = |item: &str| item.is_empty() || self.harmless_values().contains(&item);
        match self.kind {
            Kind::List => text.split(',').map(str::trim).all(listed),
            _ => listed(text),
        }
    }
}

/// The flags of one subcommand.
#[derive(Debug)]
pub struct Table {
    /// The subcommand.
    pub command: &'static str,
    /// What follows it in the usage line.
    pub usage: &'static str,
    /// What it does.
    pub about: &'static str,
    /// Whether `MESOS_*` variables stand in for its flags.
    pub reads_variables: bool,
    pub parts: &'static [&'static [Flag]],
}

impl Table {
    pub fn flags(&self) -> impl Iterator<Item = &'static Flag> + use<> {
        self.parts.iter().copied().flatten()
    }

    /// The flag with this name or old name.
    pub fn find(&self, name: &str) -> Option<&'static Flag> {
        self.flags().find(|flag| flag.names().any(|own| own == name))
    }
}
