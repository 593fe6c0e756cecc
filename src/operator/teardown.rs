//! `mesolith teardown`: removes a framework, and kills its tasks.

use clap::{ArgMatches, Command};
use mesolith_wire::v1::{
    self,
    master::{Call, call},
};

use super::{
    Master,
    agents::count_tasks,
    format, frameworks,
    names::{self, Named},
    options,
};

pub fn command() -> Command {
    options::command("teardown", "Remove a framework for good, and kill its tasks")
        .after_help("The framework cannot subscribe under its id again.")
        .args([options::subject("framework"), options::yes()])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let all = frameworks::fetch(master)?;
    let framework = names::find(options::word(matches, "framework").unwrap_or_default(), &all)?;
    if framework.has_ended() {
        return Err(format!("framework {} has completed already", framework.label()));
    }
    let counted = count_tasks(master, vec![framework])?.remove(0);
    let (label, tasks) = (framework.label(), format::count(counted.tasks, "task"));
    options::confirm(matches, &format!("Tear down framework {label}, and kill its {tasks}?"))?;
    let teardown = Some(call::Teardown { framework_id: v1::FrameworkId { value: framework.id.clone() } });
    master.call(call::Type::Teardown, Call { teardown, ..Call::default() })?;
    Ok(options::show(matches, &counted, |_| format!("Tore down framework {label}, with {tasks}.\n")))
}
