//! Finds the agent. That of `mesolith local` has no fixed port, so the master is asked.

use std::{
    collections::BTreeMap,
    env,
    net::{SocketAddr, UdpSocket},
    time::Duration,
};

use clap::ArgMatches;
use mesolith_detector::{Backoff, Detector, dial};
use mesolith_wire::v1::master::call::Type;
use tracing::info;

use crate::{
    Error, access,
    client::Fault,
    operator::{self, AgentApi, Master},
};

const USUAL_AGENT: &str = "127.0.0.1:5051";
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) enum Whereabouts {
    Given(AgentApi),
    /// `is_guess` if the user has named no master either.
    Listed {
        master: Detector,
        is_guess: bool,
    },
}

/// Checks the value of `--agent`.
pub(super) fn address(text: &str) -> Result<Detector, String> {
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match text.parse::<Detector>() {
        Ok(one) if has_port && !text.trim_start_matches("https://").contains([',', '/']) => Ok(one),
        _ => Err(format!("expected HOST:PORT, such as {USUAL_AGENT}")),
    }
}

impl Whereabouts {
    pub fn of(matches: &ArgMatches) -> Result<Self, String> {
        if let Some(agent) = matches.get_one::<Detector>("agent") {
            let address = agent.to_string().trim_start_matches("https://").into();
            return Ok(Self::Given(AgentApi { target: access::equip(agent.clone(), matches)?, address }));
        }
        let variable = env::var_os("MESOS_MASTER").filter(|text| !text.is_empty());
        let is_guess = variable.is_none() && !matches.contains_id("master");
        Ok(Self::Listed { master: operator::master(matches, variable)?, is_guess })
    }

    /// How the agent is spoken to.
    pub fn access(&self) -> Result<mesolith_driver::Access, Error> {
        let (Self::Given(AgentApi { target, .. }) | Self::Listed { master: target, .. }) = self;
        mesolith_driver::Access::of(target).map_err(|fault| Error(fault.to_string()))
    }

    /// Waits until there is an agent. While it still listens at the `last` address, no master is needed.
    pub async fn find(&self, last: Option<&str>) -> Result<String, Error> {
        let (master, is_guess) = match self {
            Self::Given(agent) => return Ok(agent.address.clone()),
            Self::Listed { master, is_guess } => (master, *is_guess),
        };
        let (mut backoff, mut said) = (Backoff::new(LONGEST_PAUSE), String::new());
        loop {
            if let Some(last) = last
                && dial(last).await.is_ok()
            {
                return Ok(last.into());
            }
            let own = master.clone();
            let listed = tokio::task::spawn_blocking(|| agents_here(own)).await.expect("a panic ends the process");
            let obstacle = match listed.as_deref() {
                Ok([only]) if dial(only).await.is_ok() => return Ok(only.clone()),
                Ok(several @ [_, _, ..]) if last.is_none() => {
                    let list = several.join(", ");
                    return Err(Error(format!("this machine has several agents: {list}; choose one with --agent")));
                }
                Ok(_) => format!("the master at {master} lists none that is running on this machine"),
                Err(fault) if fault.is_denial() && last.is_none() => return Err(Error(fault.text.clone())),
                Err(_) if is_guess && last.is_none() && dial(USUAL_AGENT).await.is_ok() => {
                    return Ok(USUAL_AGENT.into());
                }
                Err(fault) => fault.text.clone(),
            };
            if obstacle != said {
                info!("waiting for an agent, which --agent could name: {obstacle}");
                said = obstacle;
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }
}

fn agents_here(master: Detector) -> Result<Vec<String>, Fault> {
    let unanswered = |text| Fault { status: None, text };
    let master = Master::new(master).map_err(unanswered)?;
    let listed = master.ask(Type::GetAgents, |response| response.get_agents)?;
    let address = |pid: &str| pid.rsplit_once('@')?.1.parse::<SocketAddr>().ok();
    let addresses = listed.agents.iter().filter_map(|agent| Some((address(agent.pid())?, &agent.agent_info.hostname)));
    // Only an address of this machine can be bound.
    let here: BTreeMap<_, _> = addresses.filter(|(own, _)| UdpSocket::bind((own.ip(), 0)).is_ok()).collect();
    here.iter().map(|(own, name)| Ok(master.agent(&own.to_string(), name).map_err(unanswered)?.address)).collect()
}
