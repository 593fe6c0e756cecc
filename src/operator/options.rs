//! The options that several subcommands have, and what follows from them.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use mesolith_detector::Detector;
use serde::Serialize;

use super::format;
use crate::{access, terminal};

pub const USUAL_MASTER: &str = "127.0.0.1:5050";
const SHARED: usize = 100;

/// A subcommand with `--master`, `--json` and the options for a closed cluster.
pub fn command(name: &'static str, about: &'static str) -> Command {
    let json = switch("json", "Print JSON").global(true).display_order(SHARED);
    Command::new(name).about(about).args([master_option(), json]).args(access::options())
}

/// The option `--master`.
pub fn master_option() -> Arg {
    let help =
        format!("[https://]HOST:PORT, several with commas, or zk://... [default: $MESOS_MASTER, or {USUAL_MASTER}]");
    // It is not parsed here, since clap would repeat a password in its complaint.
    Arg::new("master").long("master").value_name("MASTER").global(true).display_order(SHARED).help(help)
}

/// The master that `--master` names, or else `variable`, the value of `MESOS_MASTER`. The command has
/// [`access::options`], which say how to speak to it.
pub fn master(matches: &ArgMatches, variable: Option<OsString>) -> Result<Detector, String> {
    let variable = variable.filter(|text| !text.is_empty()).unwrap_or(USUAL_MASTER.into());
    let master = match word(matches, "master") {
        Some(text) => text.parse().map_err(|fault| format!("--master: {fault}")),
        None => variable.to_string_lossy().parse().map_err(|fault| format!("MESOS_MASTER: {fault}")),
    };
    access::equip(master?, matches)
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

/// A word that must be given, and that names an agent, a framework, a task or a provider.
pub fn subject(kind: &'static str) -> Arg {
    let help = format!("The {kind}'s id or name, or the start or last part of its id");
    Arg::new(kind).value_name(kind.to_uppercase()).required(true).help(help)
}

/// `--agent` or `--framework`.
pub fn only(kind: &'static str) -> Arg {
    Arg::new(kind).long(kind).value_name(kind.to_uppercase()).help(format!("Only those of this {kind}"))
}

/// The option that [`confirm`] reads.
pub fn yes() -> Arg {
    switch("yes", "Do not ask first").short('y')
}

/// Asks at a terminal. A script that names what to end is not asked.
pub fn confirm(matches: &ArgMatches, question: &str) -> Result<(), String> {
    match matches.get_flag("yes") || terminal::ask(question).unwrap_or(true) {
        true => Ok(()),
        false => Err("nothing was done".into()),
    }
}

pub fn word<'a>(matches: &'a ArgMatches, name: &str) -> Option<&'a str> {
    matches.get_one::<String>(name).map(String::as_str)
}

pub fn words<'a>(matches: &'a ArgMatches, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    matches.get_many::<String>(name).into_iter().flatten().map(String::as_str)
}

/// A value as JSON if `--json` is given, and else as `text` writes it.
pub fn show<T: Serialize + ?Sized>(matches: &ArgMatches, value: &T, text: impl FnOnce(&T) -> String) -> String {
    if matches.get_flag("json") { format::json(value) } else { text(value) }
}
