//! Chooses the subcommand.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use mesolith_hooks::Registry;
use mesolith_model::{MESOLITH_VERSION, MESOS_VERSION, quoted};

use crate::{
    Error, agent,
    endpoint::Reach,
    explain, export,
    flags::{self, Flags, Table, tables},
    hooks, local, master, process, provider, quota, registry, reservations, roles, run, stats, weights,
};

const COMMANDS: [&str; 14] = [
    "run",
    "local",
    "master",
    "agent",
    "roles",
    "quota",
    "weights",
    "explain",
    "reservations",
    "stats",
    "export",
    "hooks",
    "provider",
    "registry",
];

const OVERVIEW: &str = "\
Mesolith is a cluster resource manager that speaks the APIs of Apache Mesos.

Usage: mesolith COMMAND [FLAGS]

Commands:
  run           Run a command on a cluster, and show its output
  local         Run a whole cluster on this machine
  master        Run a master
  agent         Run an agent
  roles         Show each role with its frameworks and resources
  quota         Show and set the guarantees and limits of roles
  weights       Show and set the weights of roles
  explain       Say why a framework gets no offers
  reservations  Show who has reserved what, and release what nobody can use
  stats         Show the statistics that executors and tasks have exported
  export        Export statistics from inside a task
  hooks         Run hooks with no cluster: mesolith hooks try

`mesolith COMMAND --help` lists the flags of a command, and `mesolith --version` prints the version.
For a first task: mesolith run --local -- echo hello
";

/// What the first words of a command line ask for.
#[derive(Debug, PartialEq)]
enum Request {
    Help,
    Version,
    Command { name: &'static str, words: Vec<OsString>, reach: Reach },
}

/// Runs a command line, whose first word is the program's name, and takes charge of signals, panics and logging.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    main_with_hooks(arguments, &Registry::default())
}

/// Like [`main`], with the Rust hooks of `registry` for `--hooks` to choose from.
pub fn main_with_hooks(arguments: Vec<OsString>, registry: &Registry) -> ExitCode {
    process::abort_on_panic();
    match understand(&arguments) {
        Ok(Request::Help) => print(OVERVIEW),
        Ok(Request::Version) => print_version(),
        Ok(Request::Command { name, words, reach }) => match name {
            "master" => with_flags(&tables::MASTER, &words, |flags| master::main(flags, reach, registry)),
            "agent" => with_flags(&tables::AGENT, &words, |flags| agent::main(flags, reach, registry)),
            "hooks" => with_flags(&tables::HOOKS_TRY, &words, |flags| hooks::trial::main(flags, registry)),
            "local" => with_flags(&tables::LOCAL, &words, local::main),
            "reservations" => reservations::main(&parse(reservations::command(), words)),
            "roles" => roles::main(&parse(roles::command(), words)),
            "quota" => quota::main(&parse(quota::command(), words)),
            "weights" => weights::main(&parse(weights::command(), words)),
            "explain" => explain::main(&parse(explain::command(), words)),
            "stats" => stats::main(&parse(stats::command(), words)),
            "export" => export::main(&parse(export::command(), words)),
            "provider" => provider::main(&parse(provider::command(), words)),
            "registry" => registry::main(&parse(registry::command(), words)),
            _ => run::main(&parse(run::command(), words)),
        },
        Err(fault) => {
            let _ = write!(io::stderr(), "mesolith: {fault}\n\n{OVERVIEW}");
            ExitCode::from(2)
        }
    }
}

fn understand(arguments: &[OsString]) -> Result<Request, String> {
    let (program, words) = arguments.split_first().ok_or("no command given")?;
    let as_mesos = |name| Ok(Request::Command { name, words: words.to_vec(), reach: Reach::Network });
    match Path::new(program).file_name().and_then(|name| name.to_str()) {
        Some("mesos-master") => return as_mesos("master"),
        Some("mesos-agent" | "mesos-slave") => return as_mesos("agent"),
        _ => {}
    }
    let command = |word: &OsString, words: Vec<OsString>| match COMMANDS.into_iter().find(|name| word == name) {
        Some(name) => Ok(Request::Command { name, words, reach: Reach::Loopback }),
        None => Err(unknown(&word.to_string_lossy())),
    };
    let (first, rest) = words.split_first().ok_or("no command given")?;
    match (first.to_str(), rest) {
        (Some("--help" | "-h" | "help"), []) => Ok(Request::Help),
        (Some("--help" | "-h" | "help"), [topic, ..]) => command(topic, vec!["--help".into()]),
        (Some("--version" | "-V" | "version"), _) => Ok(Request::Version),
        (Some("hooks"), [verb, rest @ ..]) if verb == "try" => command(first, rest.to_vec()),
        (Some("hooks"), [flag]) if flag == "--help" || flag == "-h" => command(first, rest.to_vec()),
        (Some("hooks"), _) => Err("`mesolith hooks` has one command: `mesolith hooks try`".into()),
        _ => command(first, rest.to_vec()),
    }
}

fn unknown(word: &str) -> String {
    let meant = match word {
        "slave" => Some("agent"),
        "execute" | "exec" => Some("run"),
        _ => flags::nearest(&word.to_ascii_lowercase(), COMMANDS.into_iter()),
    };
    match meant {
        _ if word.starts_with('-') => "the command goes before its flags".into(),
        Some(meant) => format!("unknown command {}: did you mean `mesolith {meant}`?", quoted(word)),
        None => format!("unknown command {}", quoted(word)),
    }
}

fn with_flags(
    table: &'static Table,
    words: &[OsString],
    command: impl FnOnce(Flags) -> Result<ExitCode, Error>,
) -> ExitCode {
    let asks_for = |names: [&str; 3]| words.iter().any(|word| names.iter().any(|name| word == name));
    if asks_for(["--help", "--help=true", "-h"]) {
        return print(&flags::help::render(table));
    }
    if asks_for(["--version", "--version=true", "-V"]) {
        return print_version();
    }
    let variables: Vec<_> = std::env::vars_os().collect();
    Flags::parse(table, words, &variables).and_then(command).unwrap_or_else(|error| {
        for line in error.0.lines() {
            let _ = writeln!(io::stderr(), "mesolith {}: {line}", table.command);
        }
        ExitCode::FAILURE
    })
}

fn parse(command: clap::Command, words: Vec<OsString>) -> clap::ArgMatches {
    let name = format!("mesolith {}", command.get_name());
    command.bin_name(name).no_binary_name(true).get_matches_from(words)
}

fn print_version() -> ExitCode {
    print(&format!("mesolith {MESOLITH_VERSION} (Mesos API {MESOS_VERSION})\n"))
}

/// Unlike `print!`, this does not panic when the reader has gone.
fn print(text: &str) -> ExitCode {
    let _ = io::stdout().write_all(text.as_bytes());
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::flags::tests::words;

    fn command(name: &'static str, line: &str, reach: Reach) -> Result<Request, String> {
        Ok(Request::Command { name, words: words(line), reach })
    }

    #[test]
    fn the_first_word_is_the_command() {
        assert_eq!(understand(&words("mesolith agent --port=1")), command("agent", "--port=1", Reach::Loopback));
        assert_eq!(understand(&words("mesolith help local")), command("local", "--help", Reach::Loopback));
        assert_eq!(understand(&words("mesolith --help")), Ok(Request::Help));
        assert_eq!(understand(&words("mesolith --version")), Ok(Request::Version));
    }

    #[test]
    fn under_a_name_of_mesos_the_binary_is_that_daemon_and_listens_as_it_does() {
        for (program, name) in
            [("/usr/sbin/mesos-master", "master"), ("mesos-agent", "agent"), ("./mesos-slave", "agent")]
        {
            assert_eq!(understand(&words(&format!("{program} --port=1"))), command(name, "--port=1", Reach::Network));
        }
    }

    #[test]
    fn a_missing_or_unknown_command_gets_advice() {
        for (line, advice) in [
            ("", "no command given"),
            ("mesolith", "no command given"),
            ("mesolith mastre", "unknown command \"mastre\": did you mean `mesolith master`?"),
            ("mesolith slave", "unknown command \"slave\": did you mean `mesolith agent`?"),
            ("mesolith hooks --hooks=a", "`mesolith hooks` has one command: `mesolith hooks try`"),
            ("mesolith frobnicate", "unknown command \"frobnicate\""),
            ("mesolith --port=1 master", "the command goes before its flags"),
        ] {
            assert_eq!(understand(&words(line)), Err(advice.into()));
        }
        assert!(understand(&[OsString::from_vec(vec![0xff]), OsString::from_vec(vec![0xfe])]).is_err());
    }
}
