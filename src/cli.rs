//! Chooses the subcommand.

mod commands;
mod completions;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use mesolith_hooks::Registry;
use mesolith_model::{MESOLITH_VERSION, MESOS_VERSION, quoted};

use self::commands::{Kind, overview};
use crate::{
    Error,
    endpoint::Reach,
    flags::{self, Flags, Table},
    operator, process, terminal,
};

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
        Ok(Request::Help) => print(&overview()),
        Ok(Request::Version) => print_version(),
        Ok(Request::Command { name, words, reach }) => match commands::find(name).expect("it has been understood").kind
        {
            Kind::Flags(table, main) => with_flags(table, &words, |flags| main(flags, reach, registry)),
            Kind::Options(command, main) => main(&parse(command(), words)),
            Kind::Operator(command, run) => operator::main(name, &parse(command(), words), run),
        },
        Err(fault) => {
            let _ = write!(io::stderr(), "mesolith: {fault}\n\n{}", overview());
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
    let command = |word: &OsString, words: Vec<OsString>| match word.to_str().and_then(commands::find) {
        Some(found) => Ok(Request::Command { name: found.name, words, reach: Reach::Loopback }),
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
        "slaves" | "nodes" => Some("agents"),
        "ps" => Some("tasks"),
        "tail" => Some("logs"),
        "undrain" | "activate" => Some("reactivate"),
        "execute" => Some("run"),
        "attach" | "ssh" | "shell" => Some("exec"),
        _ => flags::nearest(&word.to_ascii_lowercase(), commands::all().map(|command| command.name)),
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

fn print(text: &str) -> ExitCode {
    let outcome = terminal::print(text).inspect_err(|fault| drop(writeln!(io::stderr(), "mesolith: {fault}")));
    outcome.map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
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
