//! Every subcommand. The overview, the completions and the choice of what to run all come from this table.

use std::process::ExitCode;

use clap::ArgMatches;
use mesolith_hooks::Registry;

use super::completions;
use crate::{
    Error, agent,
    endpoint::Reach,
    export,
    flags::{Flags, Table, tables},
    hooks, local, master,
    operator::{self, *},
    provider, registry, run, secure,
};

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub kind: Kind,
}

/// How a subcommand reads its words, and what it then runs.
#[derive(Clone, Copy)]
pub enum Kind {
    /// It has flags in the manner of Mesos.
    Flags(&'static Table, fn(Flags, Reach, &Registry) -> Result<ExitCode, Error>),
    Options(fn() -> clap::Command, fn(&ArgMatches) -> ExitCode),
    /// It has options, and talks to a master.
    Operator(fn() -> clap::Command, operator::Run),
}

const fn command(name: &'static str, summary: &'static str, kind: Kind) -> Command {
    Command { name, summary, kind }
}

#[rustfmt::skip]
static GROUPS: [(&str, &[Command]); 5] = {
    use Kind::*;
    [
        ("Run something", &[
            command("run", "Run a command on a cluster, and show its output", Options(run::command, run::main)),
            command("local", "Run a whole cluster on this machine", Flags(&tables::LOCAL, |flags, _, _| local::main(flags))),
            command("master", "Run a master", Flags(&tables::MASTER, master::main)),
            command("agent", "Run an agent", Flags(&tables::AGENT, agent::main)),
            command("provider", "Offer a folder as disks: mesolith provider disk", Options(provider::command, provider::main)),
        ]),
        ("See what goes on", &[
            command("status", "Show the cluster on one screen", Operator(status::command, status::run)),
            command("agents", "List the agents", Operator(agents::command, agents::run)),
            command("frameworks", "List the frameworks", Operator(frameworks::command, frameworks::run)),
            command("tasks", "List the tasks", Operator(tasks::command, tasks::run)),
            command("task", "Show a task's history, and why it failed", Operator(task::command, task::run)),
            command("logs", "Show or follow what a task writes", Operator(logs::command, logs::run)),
            command("events", "Show each change as it happens", Operator(events::command, events::run)),
            command("explain", "Say why a framework gets no offers", Operator(explain::command, explain::run)),
            command("stats", "Show the statistics that tasks have exported", Operator(stats::command, stats::run)),
            command("providers", "List the resource providers, or remove one", Operator(providers::command, providers::run)),
            command("operations", "List the operations that are under way", Operator(operations::command, operations::run)),
        ]),
        ("Step in", &[
            command("exec", "Run a command in the container of a task", Options(exec::command, exec::main)),
            command("kill", "Kill tasks", Operator(kill::command, kill::run)),
            command("teardown", "Remove a framework, and kill its tasks", Operator(teardown::command, teardown::run)),
            command("drain", "Take agents out of service, and kill their tasks", Operator(drain::command, drain::run)),
            command("deactivate", "Take agents out of service, but let their tasks run", Operator(drain::deactivate_command, drain::deactivate)),
            command("reactivate", "Put agents back into service", Operator(drain::reactivate_command, drain::reactivate)),
        ]),
        ("Share the cluster", &[
            command("roles", "List the roles", Operator(roles::command, roles::run)),
            command("quota", "Show and set the guarantees and limits of roles", Operator(quota::command, quota::run)),
            command("weights", "Show and set the weights of roles", Operator(weights::command, weights::run)),
            command("reservations", "List the reservations, or release the orphaned ones", Operator(reservations::command, reservations::run)),
        ]),
        ("Tools", &[
            command("secure", "Write the keys of a closed cluster: mesolith secure init", Options(secure::command, secure::main)),
            command("export", "Export statistics from inside a task", Options(export::command, export::main)),
            command("hooks", "Run hooks with no cluster: mesolith hooks try", Flags(&tables::HOOKS_TRY, |flags, _, registry| hooks::trial::main(flags, registry))),
            command("registry", "Back up and restore a master's registry", Options(registry::command, registry::main)),
            command("completions", "Print the completions for a shell", Options(completions::command, completions::main)),
        ]),
    ]
};

pub fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| *commands)
}

pub fn find(name: &str) -> Option<&'static Command> {
    all().find(|command| command.name == name)
}

/// The text of `mesolith --help`.
pub fn overview() -> String {
    let line = |Command { name, summary, .. }: &Command| format!("  {name:14}{summary}\n");
    let group = |(title, commands): &(&str, &[Command])| {
        format!("{title}:\n{}\n", String::from_iter(commands.iter().map(line)))
    };
    format!(
        "Mesolith is a cluster resource manager that speaks the APIs of Apache Mesos.

Usage: mesolith COMMAND [FLAGS]

{}`mesolith COMMAND --help` lists the flags of a command, and `mesolith --version` prints the version.
For a first task: mesolith run --local -- echo hello
",
        String::from_iter(GROUPS.iter().map(group))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_has_sound_options_under_its_own_name_and_is_in_the_manual() {
        let manual = include_str!("../../docs/cli.md");
        for Command { name, kind, .. } in all() {
            assert!(manual.contains(&format!("`{name}")), "docs/cli.md lacks {name}");
            if let Kind::Options(command, _) | Kind::Operator(command, _) = kind {
                assert_eq!(command().get_name(), *name);
                command().debug_assert();
            }
        }
    }
}
