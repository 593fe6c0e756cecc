//! What can go wrong.

use mesolith_model::scheduler::Call;

use crate::{env::Env, host::Host, settings::SECOND, world::World};

/// It returns None if it finds nothing to strike.
type Fault = fn(&mut World) -> Option<()>;

/// Each with its name in the tally, and its weight.
pub const FAULTS: [(&str, usize, Fault); 14] = [
    ("the master crashes", 3, crash_master),
    ("an agent crashes", 4, crash_agent),
    ("a host loses power", 1, lose_power),
    ("a link breaks", 3, break_link),
    ("a host is cut off", 2, cut_off_host),
    ("a queue or a store stalls", 8, stall),
    ("a scheduler crashes", 2, crash_scheduler),
    ("a scheduler's stream breaks", 1, break_stream),
    ("a scheduler falls behind", 1, fill_stream),
    ("a framework tears itself down", 1, tear_down),
    ("an executor's stream breaks", 2, break_executor_stream),
    ("a provider crashes", 3, crash_provider),
    ("a provider changes its capacity", 1, resize_provider),
    ("an operator acts", 5, World::operate),
];

/// The faults of one run. Leaving some kinds out lets the others get further.
pub struct Weather {
    /// One step in so many is a fault.
    rarity: u8,
    /// Daemons tend to crash in the middle of a write.
    is_spiteful: bool,
    kinds: Vec<(&'static str, Fault)>,
}

impl Weather {
    pub fn new(env: &mut Env) -> Self {
        let chosen = FAULTS.into_iter().filter(|_| !env.one_in(3));
        let kinds = chosen.flat_map(|(name, weight, fault)| std::iter::repeat_n((name, fault), weight)).collect();
        Self { kinds, is_spiteful: env.one_in(3), rarity: env.pick([12, 20, 30, 50]).unwrap() }
    }
}

impl World {
    /// Returns None if no fault happens in this step.
    pub fn strike(&mut self, weather: &Weather) -> Option<()> {
        if weather.is_spiteful && self.interrupt_a_write().is_some() {
            return Some(());
        }
        self.env.one_in(weather.rarity).then_some(())?;
        let (name, fault) = *self.env.rng.choice(&weather.kinds)?;
        fault(self).map(|()| self.env.note(name))
    }

    fn interrupt_a_write(&mut self) -> Option<()> {
        if self.leader.as_ref().is_some_and(|leader| leader.registry.is_writing()) && self.env.one_in(12) {
            return crash_master(self);
        }
        self.env.one_in(20).then_some(())?;
        let is_writing =
            |host: &&mut Host| host.machine.disk.tasks.is_writing() || host.machine.disk.providers.is_writing();
        self.hosts.iter_mut().find(is_writing).map(|host| host.stop(&mut self.env))
    }
}

fn crash_master(World { env, leader, vacancy, .. }: &mut World) -> Option<()> {
    *vacancy = Some((leader.take()?.crash(env), env.later()));
    Some(())
}

fn crash_agent(World { env, hosts, .. }: &mut World) -> Option<()> {
    env.pick(hosts.iter_mut().filter(|host| host.daemon.is_some())).map(|host| host.stop(env))
}

fn lose_power(World { env, hosts, .. }: &mut World) -> Option<()> {
    env.pick(hosts).map(|host| host.lose_power(env))
}

/// Either side may learn of it late.
fn break_link(World { env, .. }: &mut World) -> Option<()> {
    let [up, down] = [(); 2].map(|()| if env.one_in(3) { env.later() } else { env.now });
    let link = env.rng.choice(env.links.values_mut())?;
    link.wire.cut(&mut env.rng);
    (link.wire.up.due, link.wire.down.due) = (up, down);
    Some(())
}

fn cut_off_host(World { env, hosts, .. }: &mut World) -> Option<()> {
    let (machine, until) = (&mut env.pick(hosts)?.machine, env.now + SECOND * env.rng.u32(2..14));
    machine.cut_off_until = until;
    env.links.values_mut().filter(|link| link.host == machine.index).for_each(|link| link.wire.delay(until));
    Some(())
}

fn stall(World { env, lanes, .. }: &mut World) -> Option<()> {
    for _ in 0..3 {
        env.rng.choice(&mut *lanes)?.1 = env.later();
    }
    Some(())
}

fn crash_scheduler(World { env, schedulers, .. }: &mut World) -> Option<()> {
    env.pick(schedulers.iter_mut().filter(|own| own.stream.is_some())).map(|own| own.disconnect(env))
}

fn break_stream(World { env, .. }: &mut World) -> Option<()> {
    let noticed = env.later();
    let stream = env.rng.choice(env.streams.values_mut())?;
    stream.cut(&mut env.rng);
    stream.down.due = noticed;
    Some(())
}

fn fill_stream(World { env, leader, schedulers, .. }: &mut World) -> Option<()> {
    let (leader, id, until) = (leader.as_mut()?, env.pick(schedulers)?.stream?, env.later());
    env.streams.get_mut(&id)?.down.due = until;
    leader.master.stream_filled(id);
    leader.collect(env);
    Some(())
}

fn tear_down(World { env, schedulers, .. }: &mut World) -> Option<()> {
    env.pick(schedulers.iter().filter(|own| own.is_subscribed)).map(|own| own.send(Call::Teardown, env))
}

fn break_executor_stream(World { env, hosts, .. }: &mut World) -> Option<()> {
    env.pick(hosts.iter_mut().flat_map(|host| host.machine.keeper.executors())).map(|own| own.wire.cut(&mut env.rng))
}

fn crash_provider(World { env, hosts, .. }: &mut World) -> Option<()> {
    env.pick(hosts.iter_mut().flat_map(|host| &mut host.machine.providers)).map(|own| own.crash(env))
}

fn resize_provider(World { env, hosts, .. }: &mut World) -> Option<()> {
    env.pick(hosts.iter_mut().flat_map(|host| &mut host.machine.providers))?.resize(env)
}
