//! The tests: they run seeds on all cores, and see that the runs were eventful.

use std::{
    ops::Range,
    panic,
    sync::{Mutex, atomic::AtomicU64, atomic::Ordering},
    thread,
};

use crate::{
    env::{Env, Tally},
    faults::FAULTS,
    world::World,
};

const DEFAULT_SEEDS: Range<u64> = 0..200;
const MOST_FAILURES: usize = 30;

/// What providers must carry out, and frameworks must hear, in any 200 seeds.
const OUTCOMES: &str = "CREATE CREATE_DISK DESTROY DESTROY_DISK RESERVE UNRESERVE OPERATION_DROPPED \
    OPERATION_ERROR OPERATION_FAILED OPERATION_FINISHED OPERATION_GONE_BY_OPERATOR \
    OPERATION_PENDING OPERATION_RECOVERING OPERATION_UNKNOWN OPERATION_UNREACHABLE \
    TASK_DROPPED TASK_ERROR TASK_FAILED TASK_FINISHED TASK_GONE TASK_GONE_BY_OPERATOR \
    TASK_KILLED TASK_KILLING TASK_LOST TASK_RUNNING TASK_UNKNOWN TASK_UNREACHABLE \
    REASON_AGENT_DISCONNECTED REASON_AGENT_DRAINING REASON_AGENT_REREGISTERED \
    REASON_AGENT_RESTARTED REASON_TASK_KILLED_DURING_LAUNCH REASON_TASK_UNAUTHORIZED \
    REASON_TASK_GROUP_UNAUTHORIZED";

/// What must happen too, beside every kind of fault.
const EVENTS: &[&str] = &[
    "a command starts",
    "a task of a group starts",
    "an executor starts a task",
    "an executor subscribes again",
    "a task is given a volume or a disk",
    "the folder of a volume is made or removed",
    "a process outlives its agent",
    "a process ends while its agent is down",
    "a process ignores SIGTERM",
    "a hook objects",
    "a hook times out",
    "a framework subscribes again",
    "an operator tears a framework down",
    "an agent becomes unreachable",
    "an agent gives up on a silent master",
    "an agent is marked gone",
    "an agent is drained",
    "an agent departs",
    "a machine goes down for maintenance",
    "a registration is overtaken by the next",
    "the registry keeps an unconfirmed write",
    "the registry loses a write",
    "an agent keeps an unconfirmed write",
    "an agent loses a write",
    "a provider manager keeps an unconfirmed write",
    "a provider manager loses a write",
    "a provider is marked gone",
    "a provider publishes resources",
    "a provider is asked about an operation that never reached it",
    "an operation crosses a provider's new state",
    "a question about an operation is answered",
];

fn run(seed: u64, is_traced: bool) -> Env {
    let mut world = World::new(Env::new(seed, is_traced));
    world.run();
    world.env
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("MESOLITH_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("MESOLITH_SEEDS is a number, or a range such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn no_seed_leads_to_a_violation() {
    let seeds = chosen_seeds();
    let (next, tally, failures) = (AtomicU64::new(seeds.start), Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in mine.take_while(|seed| seeds.contains(seed) && failures.lock().unwrap().len() < MOST_FAILURES) {
            match panic::catch_unwind(|| run(seed, seeds.end - seeds.start == 1).tally) {
                Ok(own) => {
                    own.into_iter().for_each(|(name, count)| *tally.lock().unwrap().entry(name).or_default() += count)
                }
                Err(cause) => {
                    let text = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
                    failures.lock().unwrap().push(format!("MESOLITH_SEEDS={seed}: {}", text.unwrap_or_default()));
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    let (tally, failures) = (tally.into_inner().unwrap(), failures.into_inner().unwrap());
    tally.iter().for_each(|(name, count)| println!("{count:9} {name}"));
    assert!(failures.is_empty(), "these replay the violations with a trace:\n{}", failures.join("\n"));
    if seeds.end - seeds.start >= DEFAULT_SEEDS.end {
        let expected = FAULTS.iter().map(|(name, ..)| *name).chain(EVENTS.iter().copied()).chain(OUTCOMES.split(' '));
        let missing: Vec<_> = expected.filter(|name| !tally.contains_key(name)).collect();
        assert!(missing.is_empty(), "no seed has brought about {missing:?}");
    }
}

#[test]
fn the_seeds_that_found_rare_faults_run_to_their_end() {
    // They take the same course only for as long as the states do.
    for seed in [381, 2562, 12_690, 24_712, 42_682, 54_246] {
        assert!(!run(seed, false).tally.is_empty());
    }
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in 0..4 {
        let [first, second] = [(); 2].map(|()| run(seed, false)).map(|env| (env.rng.get_seed(), env.now, env.tally));
        assert_eq!(first, second);
    }
}
