//! Emulated agents and frameworks, and the loop that runs them.

mod events;
pub mod executor;
mod fleet;
pub mod flood;
mod offers;
mod pace;
mod team;

use std::time::Duration;

use mesolith_model::{Format, Resources, Role};
use mesolith_wire::v1;
use prost::Message;

pub use self::{fleet::Fleet, pace::Pace, team::Team};
use crate::{
    Result,
    transport::{Mail, Peer, Transport},
};

/// The role of unreserved resources.
pub const ANY: &str = "*";

/// How often a condition is looked at while nothing arrives.
const GLANCE: Duration = Duration::from_millis(10);
/// A run fails if no task or agent has had news for this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// What `count` tasks use, reserved for a role.
pub fn slots(count: usize, role: &str) -> String {
    format!("cpus({role}):{count};mem({role}):{}", 32 * count)
}

/// What one task of a role uses.
fn slot(role: &str) -> Result<Vec<v1::Resource>> {
    Ok(slots(1, role).parse::<Resources>()?.to_wire(Format::Refined, Some(&Role::parse(role)?)))
}

pub struct Cluster<T> {
    pub transport: T,
    pub fleet: Fleet,
    pub teams: Vec<Team>,
    pub outbox: Mail,
    inbox: Mail,
}

impl<T: Transport> Cluster<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, fleet: Fleet::default(), teams: Vec::new(), outbox: Mail::default(), inbox: Mail::default() }
    }

    /// Subscribes frameworks in a role, and returns the index of their team.
    pub fn add_team(&mut self, frameworks: usize, role: &str) -> Result<usize> {
        let first = self.teams.last().map_or(0, |team| team.numbers().end);
        self.teams.push(Team::subscribe(first..first + frameworks, role, &mut self.outbox)?);
        self.run_until("the subscriptions", |own| own.teams.iter().all(Team::is_subscribed))?;
        Ok(self.teams.len() - 1)
    }

    /// Registers agents, each with room for `each` tasks of a role.
    pub fn add_agents(&mut self, agents: usize, each: usize, role: &str) -> Result<()> {
        self.fleet.add(agents, &slots(each, role), &mut self.outbox)?;
        self.run_until("the registrations", |own| own.fleet.is_registered()).map(drop)
    }

    /// Adds a team, and agents for it, and waits until it has been offered all of them.
    pub fn populate(&mut self, frameworks: usize, role: &str, agents: usize, each: usize) -> Result<usize> {
        let team = self.add_team(frameworks, role)?;
        self.add_agents(agents, each, role)?;
        self.run_until("the first offers", |own| own.teams[team].offers.slots() == agents * each)?;
        Ok(team)
    }

    /// Has a team launch tasks, and waits until they run.
    pub fn launch(&mut self, team: usize, pace: Pace) -> Result<Duration> {
        self.teams[team].launch(pace, self.transport.now());
        self.run_until("the launches", |own| own.teams[team].has_launched())
    }

    /// Waits until every update is acknowledged and every call answered.
    pub fn settle(&mut self) -> Result<Duration> {
        self.run_until("the acknowledgements", |own| {
            own.fleet.unacknowledged() == 0 && own.outbox.is_empty() && own.transport.unanswered() == 0
        })
    }

    /// Ends no more tasks, settles, and fails unless the master counts what the frameworks have seen.
    pub fn verify(&mut self) -> Result<()> {
        self.fleet.stop_ending_tasks();
        self.settle()?;
        let sum = |count: fn(&Team) -> usize| self.teams.iter().map(count).sum();
        self.expect(&[
            ("tasks_running", sum(|team| team.seen.running - team.seen.finished - team.seen.lost)),
            ("tasks_finished", sum(|team| team.seen.finished)),
            ("tasks_lost", sum(|team| team.seen.lost)),
        ])
    }

    /// Fails unless the master's metrics have these values.
    pub fn expect(&self, counts: &[(&str, usize)]) -> Result<()> {
        let metrics = self.transport.metrics()?;
        counts.iter().try_for_each(|(name, ours)| match metrics.get(&format!("master/{name}")) {
            Some(theirs) if *theirs == *ours as f64 => Ok(()),
            theirs => Err(format!("master/{name} is {theirs:?}, and should be {ours}").into()),
        })
    }

    /// Returns how long it took.
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<Duration> {
        let began = self.transport.now();
        let (mut progress, mut last_news) = (self.progress(), began);
        while !is_done(self) {
            let now = self.step().map_err(|fault| format!("while waiting for {what}: {fault}"))?;
            if std::mem::replace(&mut progress, self.progress()) != progress {
                last_news = now;
            } else if now - last_news > PATIENCE {
                let seen: Vec<_> = self.teams.iter().map(|team| (team.seen, team.offers.slots())).collect();
                return Err(format!("{what} have stalled; the teams' counts and offered slots are {seen:?}").into());
            }
        }
        Ok(self.transport.now() - began)
    }

    fn progress(&self) -> usize {
        self.fleet.news + self.teams.iter().map(|team| team.seen.updates).sum::<usize>()
    }

    /// Returns the time after it.
    fn step(&mut self) -> Result<Duration> {
        let now = self.transport.now();
        let mut until = self.fleet.wake(now, &mut self.outbox).unwrap_or(Duration::MAX).min(now + GLANCE);
        for team in &mut self.teams {
            until = team.wake(now, &mut self.outbox).map_or(until, |due| due.min(until));
        }
        self.inbox.clear();
        self.transport.exchange(&self.outbox, &mut self.inbox, until)?;
        self.outbox.clear();

        let now = self.transport.now();
        let team_of = |teams: &[Team], number| teams.partition_point(|team| team.numbers().end <= number);
        for (peer, bytes) in self.inbox.letters() {
            match peer {
                Peer::Agent(number) => self.fleet.obey(number, Message::decode(bytes)?, now, &mut self.outbox)?,
                Peer::Framework(number) => {
                    let team = team_of(&self.teams, number);
                    self.teams[team].hear(number, Message::decode(bytes)?, now, &mut self.outbox)?;
                }
            }
        }
        for &peer in &self.inbox.closed {
            match peer {
                Peer::Agent(number) if self.fleet.has_left(number) => {}
                Peer::Framework(number) if self.teams[team_of(&self.teams, number)].is_torn_down() => {}
                _ => return Err(format!("the master has closed the connection of {peer:?}").into()),
            }
        }
        Ok(now)
    }
}
