//! `mesolith frameworks`: every framework, with its roles and what it uses.

use clap::{ArgMatches, Command};
use mesolith_wire::v1::{
    framework_info::capability,
    master::{call::Type, response::get_frameworks},
};
use serde::Serialize;

use super::{
    Master,
    agents::{Counted, count_tasks},
    format::{self, Amounts},
    names::{self, LONGEST_NAME, Named},
    options,
};
use crate::{
    client::Fault,
    terminal::{printable, table},
};

const COMPLETED: &str = "completed";

#[derive(Serialize)]
pub struct Framework {
    pub id: String,
    pub name: String,
    pub state: &'static str,
    roles: Vec<String>,
    user: String,
    registered: Option<f64>,
    ended: Option<f64>,
    used: Amounts,
    offered: Amounts,
}

pub fn command() -> Command {
    let chosen = options::subject("framework").required(false).num_args(1..).help("Only these, by id or name");
    options::command("frameworks", "Show each framework with its roles and resources")
        .after_help("`mesolith explain FRAMEWORK` says why one gets no offers.")
        .args([chosen, options::switch("all", "Also those that have completed").short('a')])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let all = fetch(master)?;
    let chosen = match matches.contains_id("framework") {
        true => names::find_each(options::words(matches, "framework"), &all)?,
        false => all.iter().filter(|own| matches.get_flag("all") || !own.has_ended()).collect(),
    };
    Ok(options::show(matches, &count_tasks(master, chosen)?[..], |frameworks| render(frameworks, format::now())))
}

/// All that the master remembers: the completed ones last, and else the newest first.
pub fn fetch(master: &Master) -> Result<Vec<Framework>, Fault> {
    let list = master.ask(Type::GetFrameworks, |answer| answer.get_frameworks)?;
    let completed = list.completed_frameworks.into_iter().map(|own| Framework { state: COMPLETED, ..own.into() });
    let mut all: Vec<_> = list.frameworks.into_iter().map(Framework::from).chain(completed).collect();
    let time = |own: &Framework| own.registered.unwrap_or_default();
    all.sort_by(|a, b| a.has_ended().cmp(&b.has_ended()).then(time(b).total_cmp(&time(a))));
    Ok(all)
}

impl From<get_frameworks::Framework> for Framework {
    fn from(framework: get_frameworks::Framework) -> Self {
        let info = framework.framework_info;
        let has_several = info.capabilities.iter().any(|own| own.r#type() == capability::Type::MultiRole);
        let state = match (framework.recovered, framework.connected, framework.active) {
            (true, ..) => "recovering",
            (_, false, _) => "disconnected",
            (.., false) => "inactive",
            _ => "active",
        };
        Self {
            state,
            roles: if has_several { info.roles.clone() } else { vec![info.role().into()] },
            id: info.id.unwrap_or_default().value,
            name: info.name,
            user: info.user,
            registered: format::seconds(framework.registered_time),
            ended: format::seconds(framework.unregistered_time),
            used: format::scalars(&framework.allocated_resources),
            offered: format::scalars(&framework.offered_resources),
        }
    }
}

impl Named for Framework {
    const KIND: &'static str = "framework";

    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn details(&self) -> String {
        self.state.into()
    }

    fn has_ended(&self) -> bool {
        self.state == COMPLETED
    }
}

fn render(frameworks: &[Counted<'_, Framework>], now: f64) -> String {
    let row = |Counted { own, tasks }: &Counted<'_, Framework>| {
        let [name, roles, user] =
            [&own.name, &own.roles.join(","), &own.user].map(|text| printable(text, LONGEST_NAME));
        let [used, offered] = [&own.used, &own.offered].map(format::amounts);
        let age = format::since(own.registered, now);
        [own.id.clone(), name, own.state.into(), roles, user, tasks.to_string(), age, used, offered]
    };
    let headings = ["ID", "NAME", "STATE", "ROLES", "USER", "TASKS", "AGE", "USED", "OFFERED"];
    table::render(headings, frameworks.iter().map(row))
}
