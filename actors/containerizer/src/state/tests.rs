use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::protocol::Failed;

fn state(expected: Vec<ContainerId>) -> State {
    State::new(expected, Hello::default(), isolation::Config::default())
}

fn id(number: usize) -> ContainerId {
    ContainerId::parse(&number.to_string()).unwrap()
}

fn launch(number: usize) -> Command {
    Command::Launch(Launch {
        container: id(number),
        sandbox: "/runs/id".into(),
        user: Some("user".into()),
        program: "true".into(),
        argv: Vec::new(),
        environment: Vec::new(),
        downloads: Vec::new(),
        survives_agent: true,
        wants_stderr: false,
        pauses: false,
        confinement: Default::default(),
    })
}

fn started(number: usize) -> Report {
    Report::Started(Run { container: number.to_string(), survives_agent: true, ..Run::default() })
}

fn exited(number: usize) -> Report {
    Report::Exited(Exited { container: number.to_string(), ..Exited::default() })
}

#[test]
fn a_user_is_looked_up_once_a_minute_and_a_failure_is_not_kept() {
    let (mut state, now) = (state(Vec::new()), Instant::now());
    state.command(launch(0), now);
    state.command(launch(1), now);
    state.looked_up("user".into(), Err("unknown".into()), now);
    assert_eq!((state.effects.lookups.len(), state.effects.events.len()), (1, 2));
    state.command(launch(2), now);
    state.looked_up("user".into(), Ok(None), now);
    state.command(launch(3), now);
    assert_eq!((state.effects.lookups.len(), state.effects.requests.len()), (2, 2));
    state.command(launch(4), now + USER_LIFETIME);
    assert_eq!((state.effects.lookups.len(), state.effects.requests.len()), (3, 2));
}

#[test]
fn a_kill_is_repeated_to_a_new_keeper() {
    let mut state = state(vec![id(0)]);
    state.command(Command::Kill(id(0)), Instant::now());
    state.greet_keeper();
    assert!(matches!(&state.effects.requests[..], [Request::Kill(_), Request::Hello(_), Request::Kill(_)]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_launch_is_sent_at_most_once_and_ends_once(steps in prop::collection::vec((0..9, 0..6usize), 0..60)) {
        let (mut state, now, mut launched) = (state(Vec::new()), Instant::now(), 0);
        for (step, number) in steps {
            match step {
                0 => { state.command(launch(launched), now); launched += 1 }
                1 => state.command(Command::Kill(id(number)), now),
                2 => state.command(Command::Forget(id(number)), now),
                3 => state.looked_up("user".into(), if number == 0 { Err("unknown".into()) } else { Ok(None) }, now),
                4 => state.greet_keeper(),
                5 => state.report(Report::Failed(Failed { container: number.to_string(), ..Failed::default() })),
                6 => state.report(exited(number)),
                _ => state.report(started(number)),
            }
        }
        state.looked_up("user".into(), Ok(None), now);
        for number in 0..launched {
            state.report(started(number));
            state.report(exited(number));
            state.command(Command::Forget(id(number)), now);
            let story = state.effects.events.iter().filter_map(|event| match event {
                Event::Started { container, .. } => (*container == id(number)).then_some("started"),
                Event::Failed { container, .. } => (*container == id(number)).then_some("failed"),
                Event::Exited { container, .. } => (*container == id(number)).then_some("exited"),
                Event::Prepared(container) => (*container == id(number)).then_some("prepared"),
                Event::Expired(container) => (*container == id(number)).then_some("expired"),
                Event::Networked(container, _) | Event::Limited(container, _) => (*container == id(number)).then_some("other"),
            });
            prop_assert!(matches!(story.collect::<Vec<_>>()[..], ["failed"] | ["started", "exited"]), "{}", number);
            let is_launch = |request: &&Request| matches!(request, Request::Launch(spec) if spec.container == number.to_string());
            prop_assert!(state.effects.requests.iter().filter(is_launch).count() <= 1);
        }
        prop_assert!(state.containers.is_empty());
    }
}
