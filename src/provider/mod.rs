//! `mesolith provider disk`: a resource provider that makes MOUNT disks in a folder.

mod agent;
mod folder;
mod pool;
mod serve;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use clap::{Arg, ArgAction, ArgMatches, Command, builder::NonEmptyStringValueParser, value_parser};
use mesolith_model::{Scalar, units::parse_size};

use self::{agent::Whereabouts, folder::Folder, serve::Provider};
use crate::{Error, logging, operator, process};

const EXAMPLES: &str = "\
Examples:
  mesolith provider disk --root /srv/disks --capacity 100GB
  mesolith provider disk --root /mnt/ssd --capacity 2TB --profile fast --agent 10.0.0.7:5051";

/// What the provider is started with.
struct Settings {
    root: PathBuf,
    /// In MB.
    capacity: Scalar,
    profile: String,
    name: String,
    rejoin: bool,
}

pub(crate) fn command() -> Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help).value_parser(NonEmptyStringValueParser::new())
    };
    let about = "Offer a folder as RAW capacity, in which frameworks create and destroy MOUNT disks";
    let disk = Command::new("disk")
        .about(about)
        .after_help(EXAMPLES)
        .args([
            option("root", "DIR", "The folder for the disks").required(true).value_parser(value_parser!(PathBuf)),
            option("capacity", "SIZE", "How much to offer, such as 100GB").required(true).value_parser(megabytes),
            option("profile", "NAME", "The profile by which frameworks tell this capacity from other")
                .default_value("folder"),
            option("name", "NAME", "The provider's name in listings").default_value("disk"),
            option(
                "agent",
                "[https://]HOST:PORT",
                "The agent [default: the one that the master lists on this machine]",
            )
            .value_parser(agent::address),
            operator::master_option().global(false).conflicts_with("agent"),
            Arg::new("rejoin").long("rejoin").action(ArgAction::SetTrue).help(
                "If the agent refuses the stored id, as after it was marked gone, offer the disks under a new one",
            ),
        ])
        .args(crate::access::options());
    Command::new("provider")
        .about("Run a resource provider")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(disk)
}

fn megabytes(text: &str) -> Result<Scalar, String> {
    match parse_size(text).map_err(|fault| fault.0)? >> 20 {
        0 => Err("it must be at least 1MB".into()),
        whole => Ok(Scalar::whole(whole)),
    }
}

pub(crate) fn main(matches: &ArgMatches) -> ExitCode {
    let (_, matches) = matches.subcommand().expect("clap requires one");
    let text = |name| matches.get_one::<String>(name).expect("it has a default").clone();
    let settings = Settings {
        root: matches.get_one::<PathBuf>("root").expect("it is required").clone(),
        capacity: *matches.get_one("capacity").expect("it is required"),
        profile: text("profile"),
        name: text("name"),
        rejoin: matches.get_flag("rejoin"),
    };
    logging::info_to_stderr();
    process::serve(async |mut signals| {
        let agent = Whereabouts::of(matches).map_err(Error)?;
        let provider = Provider::open(Folder::open(&settings.root)?, settings)?;
        signals.interrupt(provider.serve(&agent)).await.map_or(Ok(()), Err)
    })
}
