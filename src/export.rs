//! `mesolith export`: hands a JSON object to the agent, from inside a task.

use std::{
    env,
    io::{self, Read},
    process::ExitCode,
};

use clap::{Arg, ArgMatches, Command};

use crate::{
    access,
    client::{self, Client},
    terminal,
};

/// Keeps an endless stdin from filling the memory. The agent's own limit is far lower by default.
const MOST_INPUT: usize = 64 << 20;

const EXAMPLES: &str = r#"The object replaces what the task exported before. `mesolith stats` shows it.

Examples:
  mesolith export '{"rows": 42}'
  my-job --status | mesolith export -"#;

const OUTSIDE: &str = r#"MESOS_EXPORT_URL is not set, so this is not running inside a task.
An agent sets that variable for every task and executor that it starts. For example:
  mesolith run -- "$(command -v mesolith)" export '{"rows": 42}'
  mesolith stats"#;

/// The options of `mesolith export`.
pub fn command() -> Command {
    Command::new("export")
        .about("Export statistics from inside a task")
        .after_help(EXAMPLES)
        .args([
            Arg::new("json").value_name("JSON").required(true).help("One JSON object, or - to read it from stdin"),
            Arg::new("task").long("task").value_name("ID").help("Under a custom executor, the task that it is for"),
        ])
        .args(access::tls_options())
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    let (fault, code) = match env::var("MESOS_EXPORT_URL").ok().filter(|url| !url.is_empty()) {
        None => (OUTSIDE.into(), 2),
        Some(url) => match export(&url, matches) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(fault) => (fault, 1),
        },
    };
    terminal::remark("export", &fault);
    ExitCode::from(code)
}

fn export(url: &str, matches: &ArgMatches) -> Result<(), String> {
    let json = match matches.get_one::<String>("json").filter(|json| *json != "-") {
        Some(json) => json.clone().into_bytes(),
        None => read(io::stdin())?,
    };
    let task = matches.get_one::<String>("task").map(|task| ("task_id", task));
    let tls =
        if url.starts_with("https://") { access::tls(matches, &Vec::from_iter(env::vars_os()), true)? } else { None };
    let client = Client::new(tls.as_ref())?;
    let request = client.http.post(url).query(task.as_slice()).body(json);
    Ok(client.wait(client::send("the agent in MESOS_EXPORT_URL", None, request)).map(drop)?)
}

fn read(input: impl Read) -> Result<Vec<u8>, String> {
    let mut json = Vec::new();
    input.take(MOST_INPUT as u64 + 1).read_to_end(&mut json).map_err(|error| format!("cannot read stdin: {error}"))?;
    if json.len() > MOST_INPUT { Err(format!("stdin has more than {} MB", MOST_INPUT >> 20)) } else { Ok(json) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_input_is_refused() {
        assert_eq!(read(io::repeat(b' ')), Err("stdin has more than 64 MB".into()));
    }
}
