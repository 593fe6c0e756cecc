//! `mesolith kill`: ends tasks, whatever their framework.

use clap::{ArgMatches, Command};
use reqwest::Method;

use super::{
    Master, format,
    master::wait_for,
    names::Named,
    options,
    tasks::{self, Task},
};

const NOTES: &str = "A task gets SIGTERM, and SIGKILL after its grace period. Its framework sees TASK_KILLED, and may \
launch it again.

Examples:
  mesolith kill web.1 web.2
  mesolith kill task-0 --framework 0003 --wait";

pub fn command() -> Command {
    let [tasks, framework] = tasks::subject();
    let wait = options::switch("wait", "Return only when they have ended");
    options::command("kill", "Kill tasks").after_help(NOTES).args([tasks.num_args(1..), framework, wait])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (mut tasks, waits) = (tasks::find_each(master, matches)?, matches.get_flag("wait"));
    let mut faults: Vec<_> = Vec::new();
    tasks.retain(|task| kill(master, task).map_err(|fault| faults.push(fault)).is_ok());
    for task in tasks.iter_mut().filter(|_| waits) {
        // A master that has forgotten the task leaves it as it was last seen.
        let has_ended = |now: &Option<Task>| now.as_ref().is_none_or(Task::has_ended);
        if let Some(ended) = wait_for(|| Ok(Some(task.refreshed(master)?).filter(has_ended)))? {
            *task = ended;
        }
    }
    let line = |task: &Task| match task.has_ended() {
        true => format!("Task {} has ended: {}.\n", task.label(), format::plain(&task.state)),
        false => format!("Killing task {}.\n", task.label()),
    };
    super::partly(options::show(matches, &tasks, |tasks| tasks.iter().map(line).collect()), &faults)
}

fn kill(master: &Master, task: &Task) -> Result<(), String> {
    if task.has_ended() {
        return Err(format!("task {} has ended already: {}", task.label(), format::plain(&task.state)));
    }
    let query = [("frameworkId", &task.framework_id), ("taskId", &task.id)];
    Ok(master.send(Method::POST, "/tasks/kill", |request| request.query(&query)).map(drop)?)
}
