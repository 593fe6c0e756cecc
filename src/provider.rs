//! `mesolith provider`.

use std::process::ExitCode;

pub(crate) fn command() -> clap::Command {
    clap::Command::new("provider").about("Run a resource provider")
}

pub(crate) fn main(_: &clap::ArgMatches) -> ExitCode {
    eprintln!("mesolith provider is not supported");
    ExitCode::FAILURE
}
