//! `mesolith completions`: the script with which a shell completes commands and flags.

use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, builder::PossibleValuesParser, value_parser};
use clap_complete::Shell;

use super::commands::{self, Kind};
use crate::flags::{Table, help};

const EXAMPLES: &str = "Examples:
  mesolith completions bash > ~/.local/share/bash-completion/completions/mesolith
  mesolith completions zsh > \"${fpath[1]}/_mesolith\"
  mesolith completions fish > ~/.config/fish/completions/mesolith.fish";

pub fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell));
    Command::new("completions").about("Print the completions for a shell").after_help(EXAMPLES).arg(shell)
}

pub fn main(matches: &ArgMatches) -> ExitCode {
    super::print(&script(*matches.get_one("shell").expect("it is required")))
}

fn script(shell: Shell) -> String {
    let describe = |command: &commands::Command| {
        let options = match command.kind {
            Kind::Options(options, _) | Kind::Operator(options, _) => options(),
            Kind::Flags(table, _) => match table.command.split_once(' ') {
                Some((name, verb)) => Command::new(name).subcommand(with_flags(verb, table)),
                None => with_flags(table.command, table),
            },
        };
        options.about(command.summary)
    };
    let whole = Command::new("mesolith").version(mesolith_model::MESOLITH_VERSION);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole.subcommands(commands::all().map(describe)), "mesolith", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// Only the flags that have an effect are worth completing.
fn with_flags(name: &'static str, table: &Table) -> Command {
    help::working(table).into_iter().fold(Command::new(name), |command, (flag, description)| {
        let first_sentence = description.split(". ").next().unwrap_or_default().trim_end_matches('.');
        let option = |name: String| Arg::new(name.clone()).long(name).help(first_sentence);
        let (own, placeholder) = (option(flag.name.into()), flag.kind.placeholder());
        match placeholder.as_str() {
            "true|false" => {
                command.args([own, option(format!("no-{}", flag.name))].map(|own| own.action(ArgAction::SetTrue)))
            }
            "FOLDER" => command.arg(own.value_hint(ValueHint::DirPath)),
            "FILE" | "FILE|JSON" => command.arg(own.value_hint(ValueHint::FilePath)),
            words if words.contains('|') && flag.kind.parse(words).is_err() => {
                command.arg(own.value_parser(PossibleValuesParser::new(words.split('|').map(String::from))))
            }
            _ => command.arg(own.value_hint(ValueHint::Other)),
        }
    })
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_shell_gets_the_commands_their_options_and_the_flags_of_the_daemons() {
        for shell in Shell::value_variants() {
            let script = script(*shell);
            for word in ["reactivate", "retries", "work_dir", "no-switch_user", "modules_dir"] {
                assert!(script.contains(word), "{shell} lacks {word}");
            }
        }
        assert!(script(Shell::Bash).contains("DEBUG INFO WARNING ERROR"));
    }
}
