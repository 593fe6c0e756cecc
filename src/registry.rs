//! `mesolith registry`.

use std::process::ExitCode;

pub(crate) fn command() -> clap::Command {
    clap::Command::new("registry").about("Back up and restore a master's registry")
}

pub(crate) fn main(_: &clap::ArgMatches) -> ExitCode {
    eprintln!("mesolith registry is not supported");
    ExitCode::FAILURE
}
