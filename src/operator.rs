//! What the subcommands that talk to a master have in common: `--master`, their requests, and their exit codes.

use std::{
    collections::BTreeMap,
    env,
    io::{self, Write},
    process::ExitCode,
};

use clap::{Arg, ArgMatches};
use mesolith_detector::Detector;
use mesolith_wire::{json, v1::master::Call};
use serde::de::DeserializeOwned;

use crate::client::{self, printable};

const USUAL_MASTER: &str = "127.0.0.1:5050";

/// The option `--master`.
pub fn master_option() -> Arg {
    let master = Arg::new("master").long("master").value_name("HOST:PORT").value_parser(str::parse::<Detector>);
    master.global(true).help(format!("The master [default: $MESOS_MASTER, or {USUAL_MASTER}]"))
}

/// The master that `--master` or the environment names.
pub fn master(matches: &ArgMatches) -> Result<Detector, String> {
    let variable = env::var_os("MESOS_MASTER").filter(|text| !text.is_empty()).unwrap_or(USUAL_MASTER.into());
    let master = matches.get_one::<Detector>("master").cloned().map_or(variable.to_string_lossy().parse(), Ok);
    master.map_err(|fault| format!("MESOS_MASTER: {fault}"))
}

/// Runs a subcommand against the master, and prints its text or its complaint.
pub fn run(name: &str, matches: &ArgMatches, work: impl FnOnce(&Detector) -> Result<String, String>) -> ExitCode {
    match master(matches).map_err(|fault| (fault, 2)).and_then(|master| work(&master).map_err(|fault| (fault, 1))) {
        Ok(text) => {
            let _ = io::stdout().write_all(text.as_bytes());
            ExitCode::SUCCESS
        }
        Err((fault, code)) => {
            let _ = writeln!(io::stderr(), "mesolith {name}: {fault}");
            ExitCode::from(code)
        }
    }
}

/// Reads one of the master's JSON endpoints.
pub fn get<T: DeserializeOwned>(master: &Detector, path: &str, query: &[(&str, &str)]) -> Result<T, String> {
    let peer = format!("the master at {master}");
    let (_, body) = client::send(&peer, |client| client.get(format!("http://{master}{path}")).query(query))?;
    serde_json::from_slice(&body)
        .map_err(|fault| format!("{peer} sends a {path} that cannot be read: {}", printable(&fault.to_string(), 200)))
}

/// Makes a call of the operator API that has no response.
pub fn call(master: &Detector, call: &Call) -> Result<(), String> {
    let post = |client: &reqwest::Client| {
        client
            .post(format!("http://{master}/api/v1"))
            .header("Content-Type", "application/json")
            .body(json::to_vec(call))
    };
    client::send(&format!("the master at {master}"), post).map(drop)
}

/// Amounts in the notation of `--resources`, or a dash for none.
pub fn amounts(amounts: &BTreeMap<String, f64>) -> String {
    let pairs: Vec<_> = amounts.iter().map(|(name, amount)| format!("{}:{amount}", printable(name, 80))).collect();
    if pairs.is_empty() { "-".into() } else { pairs.join(";") }
}
