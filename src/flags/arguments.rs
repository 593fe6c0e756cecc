//! Flags on the command line.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    iter::Peekable,
    os::unix::ffi::OsStrExt,
    slice,
};

use mesolith_model::quoted;

use super::{Flag, Given, Kind, Table, nearest, tables};

type Rest<'a> = Peekable<slice::Iter<'a, OsString>>;

/// Splits the arguments into flags by name, and adds a line to `faults` for each one that is malformed.
pub fn read(table: &Table, arguments: &[OsString], faults: &mut Vec<String>) -> BTreeMap<&'static str, Given> {
    let mut found = BTreeMap::new();
    let mut rest = arguments.iter().peekable();
    while let Some(argument) = rest.next() {
        match read_one(table, argument, &mut rest) {
            Ok(given) => match found.get(given.flag.name) {
                Some(_) => faults.push(given.complaint("the flag is given twice")),
                None => drop(found.insert(given.flag.name, given)),
            },
            Err(fault) => faults.push(fault),
        }
    }
    found
}

fn read_one(table: &Table, argument: &OsStr, rest: &mut Rest) -> Result<Given, String> {
    let mut halves = argument.as_bytes().splitn(2, |byte| *byte == b'=');
    let written = String::from_utf8_lossy(halves.next().unwrap_or_default());
    let value = halves.next().map(OsStr::from_bytes);
    let Some(name) = written.strip_prefix("--").filter(|name| !name.is_empty()) else {
        return Err(format!("unexpected argument {}: a flag is written --name=value", quoted(&written)));
    };
    let name = name.to_ascii_lowercase().replace('-', "_");
    let mut next_word = || rest.next_if(|word| !word.as_bytes().starts_with(b"--")).map(OsString::as_os_str);
    let negated = name.strip_prefix("no_").and_then(|name| table.find(name));
    let Some(flag) = negated.or_else(|| table.find(&name)) else {
        // Its value would otherwise be a second fault.
        value.or_else(next_word);
        return Err(unknown(table, &written, &name));
    };
    let text = match (flag.kind, negated.is_some(), value) {
        (Kind::Switch, true, None) => OsStr::new("false"),
        (Kind::Switch, true, Some(_)) => return Err(format!("--no-{} takes no value", flag.name)),
        (_, true, _) => return Err(format!("--no-{} is not a flag, since {}", flag.name, needs_value(flag))),
        (_, false, Some(value)) => value,
        (Kind::Switch, false, None) => OsStr::new("true"),
        (_, false, None) => next_word().ok_or_else(|| needs_value(flag))?,
    };
    let old_name = flag.old_name.filter(|old| *old == name.trim_start_matches("no_"));
    Ok(Given::new(flag, old_name.map(|old| format!("--{old}")), text))
}

fn needs_value(flag: &Flag) -> String {
    format!("--{0} needs a value: --{0}={1}", flag.name, flag.kind.placeholder())
}

fn unknown(table: &Table, written: &str, name: &str) -> String {
    let (prefix, name) = name.strip_prefix("no_").map_or(("", name), |name| ("no-", name));
    let owner = [&tables::MASTER, &tables::AGENT].into_iter().find(|other| other.find(name).is_some());
    let names = table.flags().flat_map(Flag::names).chain(["help", "version"]);
    let advice = match (owner, nearest(name, names)) {
        (Some(owner), _) => format!("it belongs to `mesolith {}`", owner.command),
        (None, Some(meant)) => format!("did you mean --{prefix}{meant}?"),
        (None, None) => format!("`mesolith {} --help` lists the flags", table.command),
    };
    format!("unknown flag {}: {advice}", quoted(written))
}
