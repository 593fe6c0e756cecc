//! `mesolith exec`: runs a command in the container of a task, as a session on its agent.

mod input;
mod session;
mod tty;

use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use mesolith_wire::v1::{self, TaskState, container_info};

use self::session::Session;
use super::{
    AgentApi, Master, agents, format,
    names::Named,
    options::{self, switch},
    tasks::{self, Task},
};

const NOTES: &str = "The command runs as the task's user, with its environment, in its sandbox and within its limits. \
Several words are a program and its arguments, and a single one goes to /bin/sh. The exit code is the command's. \
The port of the task's agent must be reachable from here.

Examples:
  mesolith exec web.1 -- ps -ef
  mesolith exec -it web.1 -- bash
  tar c conf | mesolith exec -i web.1 -- tar x";

pub fn command() -> Command {
    let words = Arg::new("command").value_name("COMMAND").required(true).num_args(1..).trailing_var_arg(true);
    let command = Command::new("exec").about("Run a command in the container of a task").after_help(NOTES);
    command
        .override_usage("mesolith exec [OPTIONS] TASK -- COMMAND...")
        .args(tasks::subject())
        .args([
            switch("interactive", "Pass stdin on to the command").short('i'),
            switch("tty", "Give the command a terminal").short('t'),
            options::master_option(),
            words.help("The program and its arguments, or one line for the shell"),
        ])
        .args(crate::access::options())
}

pub fn main(matches: &ArgMatches) -> ExitCode {
    super::with_master("exec", matches, |master| {
        let task = tasks::find(master, matches)?;
        let has_tty = matches.get_flag("tty");
        let container = v1::ContainerId {
            value: format!("exec-{}", uuid::Uuid::new_v4()),
            parent: Some(running_container(&task)?.into()),
        };
        let session = Session::new(agent(master, &task)?, container)?;
        let program = program(options::words(matches, "command").map(Into::into).collect(), has_tty);
        master.client.wait(session.run(program, has_tty.then(with_terminal), matches.get_flag("interactive")))
    })
}

fn running_container(task: &Task) -> Result<v1::ContainerId, String> {
    if ![TaskState::TaskRunning, TaskState::TaskKilling].iter().any(|state| state.as_str_name() == task.state) {
        return Err(format!("task {} is not running: its state is {}", task.label(), format::plain(&task.state)));
    }
    let container = task.container().ok_or_else(|| format!("task {} has not named its container", task.label()))?;
    Ok(container.to_wire())
}

fn agent(master: &Master, task: &Task) -> Result<AgentApi, String> {
    let agent = agents::fetch(master)?.into_iter().find(|agent| agent.id == task.agent_id && !agent.address.is_empty());
    let agent =
        agent.ok_or_else(|| format!("agent {} is not registered, so its address is not known", task.agent()))?;
    master.agent(&agent.address, &agent.hostname)
}

fn program(words: Vec<String>, has_tty: bool) -> v1::CommandInfo {
    let term = std::env::var("TERM").ok().filter(|_| has_tty);
    let term =
        term.map(|term| v1::environment::Variable { name: "TERM".into(), value: Some(term), ..Default::default() });
    let is_line = words.len() == 1;
    v1::CommandInfo {
        shell: Some(is_line),
        value: words.first().cloned(),
        arguments: if is_line { Vec::new() } else { words },
        environment: term.map(|term| v1::Environment { variables: vec![term] }),
        ..Default::default()
    }
}

fn with_terminal() -> v1::ContainerInfo {
    v1::ContainerInfo { r#type: container_info::Type::Mesos.into(), tty_info: Some(tty::info()), ..Default::default() }
}
