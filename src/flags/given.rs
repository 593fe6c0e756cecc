//! A flag as the user gave it, and how messages show it.

use std::{ffi::OsStr, fmt::Display, fs::File, io::Read, path::Path};

use mesolith_model::{Invalid, quoted, units::format_size};

use super::{Flag, Kind};

/// The largest file that a `file://` value may name, in bytes.
pub const LARGEST_FILE: u64 = 1 << 20;
const HIDDEN: &str = "(hidden)";

/// A flag with its value, before any check.
#[derive(Clone)]
pub struct Given {
    pub flag: &'static Flag,
    /// The old name or the variable, if one of these set it.
    pub through: Option<String>,
    pub text: String,
    is_utf8: bool,
}

impl Given {
    pub fn new(flag: &'static Flag, through: Option<String>, text: &OsStr) -> Self {
        Self { flag, through, text: text.to_string_lossy().into_owned(), is_utf8: text.to_str().is_some() }
    }

    /// The value, or the contents of the file that it names.
    pub fn contents(&self) -> Result<String, Invalid> {
        if !self.is_utf8 {
            return Err(Invalid("expected UTF-8 text".into()));
        }
        match self.text.strip_prefix("file://") {
            Some(path) if !matches!(self.flag.kind, Kind::File | Kind::Secret) => read_file(path),
            None if self.flag.kind == Kind::Document && !self.text.is_empty() && !is_json(&self.text) => {
                read_file(&self.text)
            }
            // Mesos also takes the bare path of a file.
            None if self.flag.kind == Kind::Json && self.text.starts_with('/') => read_file(&self.text),
            _ => Ok(self.text.clone()),
        }
    }

    /// The file that a `Document` or `Secret` names, unless the value is JSON itself.
    pub fn path(&self) -> Option<&str> {
        (!is_json(&self.text)).then(|| self.text.strip_prefix("file://").unwrap_or(&self.text))
    }

    /// What a `Document` or `Secret` holds now.
    pub fn document(&self) -> Result<String, Invalid> {
        self.path().map_or_else(|| Ok(self.text.clone()), read_file)
    }

    /// Whether a variable has set it.
    pub fn is_from_environment(&self) -> bool {
        self.through.as_ref().is_some_and(|name| !name.starts_with("--"))
    }

    /// The flag's name, and what set it.
    pub fn label(&self) -> String {
        match &self.through {
            Some(through) => format!("--{} (given as {through})", self.flag.name),
            None => format!("--{}", self.flag.name),
        }
    }

    /// A line that names the flag, the value and what is wrong with it.
    pub fn complaint(&self, fault: impl Display) -> String {
        let (value, fault) = (quoted(&without_secrets(self.flag, &self.text)), fault.to_string());
        if fault.starts_with(&value) {
            format!("{}: {fault}", self.label())
        } else {
            format!("{}: {value}: {fault}", self.label())
        }
    }
}

/// A value as logs and endpoints may show it.
pub fn without_secrets(flag: &Flag, text: &str) -> String {
    let is_path = text.is_empty() || text.starts_with('/') || text.starts_with("file://");
    match (text.split_once("://"), text.rsplit_once('@')) {
        _ if flag.kind == Kind::Document && is_json(text) => HIDDEN.into(),
        _ if is_path => text.into(),
        _ if flag.kind == Kind::Secret => HIDDEN.into(),
        (Some((scheme, _)), Some((_, hosts))) if scheme.trim().chars().all(char::is_alphanumeric) => {
            format!("{scheme}://{HIDDEN}@{hosts}")
        }
        _ => text.into(),
    }
}

/// Whether text is meant as JSON, even if it is broken.
fn is_json(text: &str) -> bool {
    !text.starts_with("file://") && text.contains(['{', '[', '"'])
}

/// Reads a file without what editors add: a byte order mark, CRLF, blank lines and a final newline.
pub fn read_file(path: impl AsRef<Path>) -> Result<String, Invalid> {
    let mut bytes = Vec::new();
    let outcome = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if outcome.map_err(|error| Invalid(format!("cannot read the file: {error}")))? as u64 > LARGEST_FILE {
        return Err(Invalid(format!("the file is larger than {}", format_size(LARGEST_FILE))));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Invalid("the file is not UTF-8 text: save it as UTF-8".into()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n"))
}
