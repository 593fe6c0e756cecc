//! A cluster, and the course of one run: faults among ordinary life, and then calm.

use std::{sync::Arc, time::Duration};

use mesolith_master::Config;
use mesolith_runtime::Time;

use crate::{
    env::Env,
    faults::Weather,
    host::{self, Host},
    leader::{self, Leader},
    registry::Registry,
    scheduler::Scheduler,
    settings,
};

/// How many steps the faults may last.
const LENGTHS: [usize; 5] = [100, 150, 200, 250, 500];
const TICK: Duration = Duration::from_millis(5);

/// Something that takes its turns independently of all else.
#[derive(Clone, Copy)]
pub enum Lane {
    Election,
    Master(leader::Lane),
    Host(usize, host::Lane),
    Scheduler(usize),
}

pub struct World {
    pub env: Env,
    config: Arc<Config>,
    pub leader: Option<Leader>,
    /// The registry while there is no master, and when the next one comes.
    pub vacancy: Option<(Registry, Time)>,
    pub hosts: Vec<Host>,
    pub schedulers: Vec<Scheduler>,
    /// Each with the time until which it is stalled.
    pub lanes: Vec<(Lane, Time)>,
}

impl World {
    pub fn new(mut env: Env) -> Self {
        let config = settings::master(&mut env).into();
        let hosts: Vec<_> = (0..env.pick([1, 2, 2, 3]).unwrap()).map(|index| Host::new(index, &mut env)).collect();
        let schedulers: Vec<_> = (0..env.rng.u8(1..3)).map(|_| Scheduler::new(&mut env)).collect();
        let of_hosts = (0..hosts.len()).flat_map(|index| host::Lane::all().map(move |lane| Lane::Host(index, lane)));
        let lanes = leader::Lane::all(hosts.len()).map(Lane::Master).chain(of_hosts).chain([Lane::Election]);
        let lanes = lanes.chain((0..schedulers.len()).map(Lane::Scheduler)).map(|lane| (lane, env.now)).collect();
        Self { vacancy: Some((Registry::default(), env.now)), env, config, leader: None, hosts, schedulers, lanes }
    }

    pub fn run(&mut self) {
        let weather = Weather::new(&mut self.env);
        // Most runs begin in a cluster that has formed.
        for _ in 0..if self.env.one_in(8) { 0 } else { 30 * self.hosts.len() } {
            self.deliver();
        }
        for _ in 0..self.env.pick(LENGTHS).unwrap() {
            self.step(&weather);
        }
        self.agree();
    }

    fn step(&mut self, weather: &Weather) {
        if self.strike(weather).is_some() {
            return;
        }
        let progress = match self.env.one_in(8) {
            true => self.act().or_else(|| self.deliver()),
            false => self.deliver().or_else(|| self.act()),
        };
        if progress.is_none() || self.env.one_in(200) {
            self.env.now = self.env.now + Duration::from_millis(self.env.rng.u64(..1500));
        }
    }

    /// Ordinary life: a framework begins something, or a task ends.
    fn act(&mut self) -> Option<()> {
        let env = &mut self.env;
        if env.one_in(5) {
            let host = env.pick(&mut self.hosts)?;
            return host.machine.keeper.stir(host.daemon.is_some(), env);
        }
        env.pick(&mut self.schedulers)?.act(env)
    }

    /// Gives any one lane that has something to do its turn. Returns None if none has.
    pub fn deliver(&mut self) -> Option<()> {
        for first in 0..self.lanes.len() {
            let chosen = self.env.rng.usize(first..self.lanes.len());
            self.lanes.swap(first, chosen);
            let (lane, stalled_until) = self.lanes[first];
            if self.env.is_past(stalled_until) && self.take_turn(lane).is_some() {
                self.env.now = self.env.now + TICK;
                self.env.links.retain(|_, link| !link.wire.is_over());
                self.env.streams.retain(|_, stream| !stream.is_over());
                return Some(());
            }
        }
        None
    }

    fn take_turn(&mut self, lane: Lane) -> Option<()> {
        let (env, has_master) = (&mut self.env, self.leader.is_some());
        match lane {
            Lane::Master(lane) => self.leader.as_mut()?.step(lane, env),
            Lane::Host(index, lane) => self.hosts[index].step(lane, has_master, env),
            Lane::Scheduler(index) => self.schedulers.get_mut(index)?.step(has_master, env),
            Lane::Election => {
                let (registry, _) = self.vacancy.take_if(|(_, due)| env.is_past(*due))?;
                env.trace("starts:", &"master");
                self.leader = Some(Leader::start(&self.config, registry, env));
                Some(())
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let of_hosts = self.hosts.iter().filter_map(|host| host.daemon.as_ref()?.next_deadline());
        of_hosts.chain(self.leader.as_ref().and_then(Leader::next_deadline)).min()
    }
}
