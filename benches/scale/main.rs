//! A load generator for large clusters: `cargo bench --bench scale -- [SCENARIO...] [--size 0.1] [--json FILE]`.
//!
//! The master is real: the binary that `MESOLITH_BINARY` names, or else this build's. Agents and frameworks are
//! emulated on one thread, and speak to it as real ones do.

#[allow(dead_code, reason = "other benchmarks use the rest")]
#[path = "../harness/daemon.rs"]
mod daemon;
mod emulation;
mod http;
mod pass;
mod process;
mod report;
mod scenarios;
mod transport;

use std::{collections::BTreeMap, fs, path::PathBuf, process::ExitCode, time::Instant};

use clap::{Arg, ArgAction, ArgMatches, Command, builder::PossibleValue, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::scenarios::{SCENARIOS, Size};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    let arguments = command().get_matches();
    let outcome = if arguments.get_flag("executor") { emulation::executor::run() } else { run(&arguments) };
    outcome.map_or_else(
        |fault| {
            eprintln!("error: {fault}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn command() -> Command {
    let names = SCENARIOS.map(|own| PossibleValue::new(own.name).help(own.about));
    let hidden = |name| Arg::new(name).long(name).action(ArgAction::SetTrue).hide(true);
    Command::new("scale")
        .about("Measures a master under emulated agents and frameworks. $MESOLITH_BINARY names another binary.")
        .arg(Arg::new("SCENARIO").num_args(0..).value_parser(names).help("By default, all but the soak"))
        .arg(Arg::new("size").long("size").value_parser(Size::parse).default_value("1").help("Multiplies all counts"))
        .arg(Arg::new("json").long("json").value_parser(value_parser!(PathBuf)).help("Writes the figures to this file"))
        .args([hidden("bench"), hidden("executor")])
}

fn run(arguments: &ArgMatches) -> Result<()> {
    let limit = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })?;
    let named: Vec<&String> = arguments.get_many("SCENARIO").into_iter().flatten().collect();
    let is_chosen = |name| if named.is_empty() { name != "soak" } else { named.iter().any(|own| *own == name) };
    let size = *arguments.get_one::<Size>("size").ok_or("--size has no value")?;

    let mut figures = BTreeMap::new();
    for scenario in SCENARIOS.iter().filter(|own| is_chosen(own.name)) {
        println!("{}: {}", scenario.name, scenario.about);
        let (began, load) = (Instant::now(), fs::read_to_string("/proc/loadavg")?);
        let rows = (scenario.run)(size).map_err(|fault| format!("{}: {fault}", scenario.name))?;
        report::print(&rows);
        println!("  ({:.0?}, begun at a load of {})\n", began.elapsed(), load.split(' ').next().unwrap_or_default());
        figures.insert(scenario.name, rows);
        if let Some(file) = arguments.get_one::<PathBuf>("json") {
            let text = serde_json::to_string_pretty(&figures)?;
            fs::write(file, text).map_err(|fault| format!("--json: {}: {fault}", file.display()))?;
        }
    }
    Ok(())
}
