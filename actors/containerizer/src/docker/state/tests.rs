use std::mem;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    Launch, Parent,
    docker::plan::tests::{docker, host, launch},
};

fn id(text: &str) -> ContainerId {
    text.parse().unwrap()
}

fn pull() -> Pull {
    Pull { image: "app".into(), login: None }
}

fn in_image(name: &str) -> Launch {
    launch(name, Some(docker(json!({}))))
}

fn failed(name: &str, stage: Stage, message: &str) -> Event {
    Event::Failed { container: id(name), stage, message: message.into() }
}

fn started(name: &str, pid: u32) -> Event {
    Event::Started { container: id(name), pid }
}

fn exited(name: &str, code: i32) -> Event {
    Event::Exited { container: id(name), status: Some(code << 8), stderr_tail: None }
}

struct Scene {
    state: State,
    plans: BTreeMap<ContainerId, Rc<Plan>>,
}

impl Scene {
    fn new() -> Self {
        Self { state: State::new(host().into(), [], &[]), plans: BTreeMap::new() }
    }

    /// The jobs since the last call, in words.
    fn jobs(&mut self) -> Vec<String> {
        let word = |job| match job {
            Job::Create(id, plan, is_pulled) => {
                self.plans.insert(id.clone(), plan);
                format!("create {id}{}", if is_pulled { " again" } else { "" })
            }
            Job::Pull(_) => "pull".into(),
            Job::Abandon(_) => "abandon".into(),
            Job::Watch(id) => format!("watch {id}"),
            Job::Resize(id, limits) => format!("resize {id} {}", limits.shares),
            Job::Signal(id, number) => format!("signal {id} {number}"),
            Job::Close(id) => format!("close {id}"),
            Job::Remove(id) => format!("remove {id}"),
        };
        mem::take(&mut self.state.effects.jobs).into_iter().map(word).collect()
    }

    fn events(&mut self) -> Vec<Event> {
        mem::take(&mut self.state.effects.events)
    }

    fn commands(&mut self) -> Vec<Command> {
        mem::take(&mut self.state.effects.commands)
    }

    fn prepare(&mut self, name: &str) {
        self.state.command(Command::Launch(in_image(name)));
        self.state.event(Event::Prepared(id(name)));
        assert_eq!(self.jobs(), [format!("create {name}")]);
        self.commands();
    }

    fn created(&mut self, name: &str, creation: Creation) {
        self.state.outcome(Outcome::Created(id(name), self.plans[name].clone(), Ok(creation)));
    }

    fn attend(&mut self, name: &str) {
        self.prepare(name);
        self.created(name, Creation::Done);
        self.state.event(started(name, 7));
        assert_eq!((self.commands(), self.jobs()), (vec![Command::Resume(id(name))], vec![format!("watch {name}")]));
    }

    fn run(&mut self, name: &str) {
        self.attend(name);
        self.state.outcome(Outcome::Seen(id(name), Sighting { pid: Some(8), addresses: Vec::new() }));
        assert_eq!(self.events(), [started(name, 8)]);
    }

    fn end(&mut self, name: &str, code: i32, remains: Remains) -> Vec<Event> {
        self.state.event(exited(name, code));
        assert_eq!((self.jobs(), self.events()), (vec![format!("close {name}")], vec![]));
        self.state.outcome(Outcome::Closed(id(name), remains));
        self.events()
    }
}

#[test]
fn what_has_no_image_passes_through_unchanged() {
    let mut scene = Scene::new();
    let commands = [Command::Launch(launch("a", None)), Command::Resume(id("a")), Command::Kill(id("a"))];
    let events = [Event::Prepared(id("a")), started("a", 1), exited("a", 0)];
    commands.iter().for_each(|command| scene.state.command(command.clone()));
    events.iter().for_each(|event| scene.state.event(event.clone()));
    assert_eq!((scene.commands(), scene.events(), scene.jobs().len()), (commands.into(), events.into(), 0));
}

#[test]
fn a_kind_of_container_that_the_flags_leave_out_fails_with_the_flag() {
    let mut host = host();
    (host.config.runs_docker, host.config.runs_mesos) = (false, false);
    let mut state = State::new(host.into(), [], &[]);
    [in_image("a"), launch("b", None)].into_iter().for_each(|launch| state.command(Command::Launch(launch)));
    let names_flag =
        |event: &Event| matches!(event, Event::Failed { message, .. } if message.contains("--containerizers"));
    assert_eq!(
        (state.effects.events.iter().filter(|event| names_flag(event)).count(), state.effects.commands.len()),
        (2, 0)
    );
}

#[test]
fn launches_share_a_pull_which_ends_when_the_last_is_killed() {
    let mut scene = Scene::new();
    ["a", "b"].into_iter().for_each(|name| scene.prepare(name));
    ["a", "b"].into_iter().for_each(|name| scene.created(name, Creation::Needs(pull())));
    assert_eq!(scene.jobs(), ["pull"]);
    scene.state.command(Command::Kill(id("a")));
    assert!(scene.jobs().is_empty());
    scene.state.command(Command::Terminate(id("b")));
    scene.state.outcome(Outcome::Pulled(pull(), Ok(())));
    assert_eq!(scene.jobs(), ["abandon"]);
}

#[test]
fn the_cause_of_a_failed_pull_replaces_the_keepers_cancellation() {
    let mut scene = Scene::new();
    scene.prepare("a");
    scene.created("a", Creation::Needs(pull()));
    scene.state.outcome(Outcome::Pulled(pull(), Err("no such image".into())));
    assert_eq!(scene.commands(), [Command::Kill(id("a"))]);
    scene.state.event(failed("a", Stage::Cancelled, "killed"));
    assert_eq!(scene.events(), [failed("a", Stage::Isolation, "no such image")]);
}

#[test]
fn the_daemon_says_how_a_container_ended_and_the_attendant_only_in_its_absence() {
    let mut scene = Scene::new();
    ["a", "b", "c"].into_iter().for_each(|name| scene.run(name));
    assert_eq!(scene.end("a", 125, Remains::Ended { code: 3, exhausted: None }), [exited("a", 3)]);
    assert_eq!(scene.end("b", 4, Remains::Unknown), [exited("b", 4)]);
    let events = scene.end("c", 137, Remains::Ended { code: 137, exhausted: Some(64 << 20) });
    assert!(matches!(&events[..], [Event::Limited(_, limit), Event::Exited { .. }] if limit.message.contains("64MB")));
}

#[test]
fn a_container_that_ends_unseen_has_started_and_one_that_never_started_has_failed() {
    let mut scene = Scene::new();
    ["a", "b"].into_iter().for_each(|name| scene.attend(name));
    assert_eq!(scene.end("a", 0, Remains::Ended { code: 0, exhausted: None }), [started("a", 7), exited("a", 0)]);
    let refused = failed("b", Stage::Exec, "Docker cannot start its container: the port is taken");
    assert_eq!(scene.end("b", 125, Remains::NeverStarted(Some("the port is taken".into()))), [refused]);
}

#[test]
fn resizes_go_one_at_a_time_and_the_last_one_stands() {
    let mut scene = Scene::new();
    scene.run("a");
    for cpus in [1.0, 2.0, 3.0] {
        scene.state.command(Command::Resize(id("a"), Allowance { cpus, ..Allowance::default() }, Vec::new()));
    }
    (0..2).for_each(|_| scene.state.outcome(Outcome::Resized(id("a"))));
    assert_eq!(scene.jobs(), ["resize a 1024", "resize a 3072"]);
}

#[test]
fn a_visit_gets_an_attendant_and_a_nested_process_cannot_run_on_the_host() {
    let mut scene = Scene::new();
    scene.run("a");
    for (name, is_visit) in [("visit", true), ("nested", false)] {
        let mut launch = launch(name, None);
        launch.confinement.parent = Some(Parent { container: id("a"), is_visit });
        scene.state.command(Command::Launch(launch));
    }
    assert!(
        matches!(&scene.commands()[..], [Command::Launch(own)] if own.confinement.stands_in && own.argv[1] == "mesos-a")
    );
    assert!(matches!(&scene.events()[..], [Event::Failed { message, .. }] if message.contains("an image of its own")));
    ["a", "visit"].into_iter().for_each(|name| scene.state.command(Command::Signal(id(name), libc::SIGHUP)));
    assert_eq!((scene.jobs(), scene.commands()), (vec!["signal a 1".into()], vec![Command::Terminate(id("visit"))]));
}

#[test]
fn after_a_restart_orphans_are_removed_and_an_expected_container_can_only_exit() {
    let state = State::new(host().into(), ["kept", "orphan"].map(|name| (id(name), None)), &["kept", "plain"].map(id));
    let mut scene = Scene { state, ..Scene::new() };
    assert_eq!(scene.jobs(), ["remove orphan"]);
    let unknown = Event::Exited { container: id("kept"), status: None, stderr_tail: None };
    assert_eq!(scene.end("kept", 0, Remains::NeverStarted(None)), [unknown]);
}

#[test]
fn the_exit_of_a_parent_waits_for_that_of_a_container_in_it() {
    let mut state = State::new(host().into(), [(id("task"), Some(id("pod")))], &["pod", "task"].map(id));
    [exited("task", 137), exited("pod", 0)].into_iter().for_each(|event| state.event(event));
    assert_eq!(state.effects.events, []);
    state.outcome(Outcome::Closed(id("task"), Remains::Unknown));
    assert_eq!(state.effects.events, [exited("task", 137), exited("pod", 0)]);
}

/// The keeper and the daemon, as far as the state can tell.
#[derive(Default)]
struct World {
    /// What the keeper has to say, in order.
    reports: std::collections::VecDeque<Event>,
    paused: BTreeSet<ContainerId>,
    attendants: BTreeSet<ContainerId>,
    jobs: Vec<Job>,
    containers: BTreeSet<ContainerId>,
    story: BTreeMap<ContainerId, String>,
}

impl World {
    fn take(&mut self, effects: Effects) {
        self.jobs.extend(effects.jobs);
        for command in effects.commands {
            match command {
                Command::Launch(launch) => {
                    self.paused.insert(launch.container.clone());
                    self.reports.push_back(Event::Prepared(launch.container));
                }
                Command::Resume(own) if self.paused.remove(&own) => {
                    self.reports.push_back(started(own.as_str(), 1));
                    self.attendants.insert(own);
                }
                Command::Kill(own) if self.paused.remove(&own) => {
                    self.reports.push_back(failed(own.as_str(), Stage::Cancelled, ""));
                }
                Command::Kill(own) if self.attendants.remove(&own) => self.reports.push_back(exited(own.as_str(), 137)),
                _ => {}
            }
        }
        for event in effects.events {
            let (container, letter) = match event {
                Event::Started { container, .. } => (container, 'S'),
                Event::Failed { container, .. } => (container, 'F'),
                Event::Exited { container, .. } => (container, 'E'),
                other => panic!("{other:?}"),
            };
            self.story.entry(container).or_default().push(letter);
        }
    }

    fn work(&mut self, choice: usize) -> Option<Outcome> {
        let job = (!self.jobs.is_empty()).then(|| self.jobs.remove(choice % self.jobs.len()))?;
        Some(match (job, choice % 5) {
            (Job::Create(own, plan, _), 0) => Outcome::Created(own, plan, Err("no".into())),
            (Job::Create(own, plan, false), 1 | 2) => Outcome::Created(own, plan, Ok(Creation::Needs(pull()))),
            (Job::Create(own, plan, _), _) => {
                self.containers.insert(own.clone());
                Outcome::Created(own, plan, Ok(Creation::Done))
            }
            (Job::Pull(pull), luck) => Outcome::Pulled(pull, if luck == 0 { Err("no".into()) } else { Ok(()) }),
            (Job::Watch(own), _) => Outcome::Seen(own, Sighting { pid: Some(2), addresses: Vec::new() }),
            (Job::Close(own), luck) => {
                self.containers.remove(&own);
                Outcome::Closed(
                    own,
                    if luck == 0 { Remains::Unknown } else { Remains::Ended { code: 0, exhausted: None } },
                )
            }
            (Job::Remove(own), _) => return self.containers.remove(&own).then_some(None)?,
            _ => return None,
        })
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn in_any_order_each_launch_ends_once_and_leaves_nothing(steps in prop::collection::vec((0..8, 0..60_usize), 0..60)) {
        let (mut state, mut world, names) = (State::new(host().into(), [], &[]), World::default(), ["a", "b", "c"]);
        names.into_iter().for_each(|name| state.command(Command::Launch(in_image(name))));
        let ending = (0..3).map(|index| (0, index)).chain((0..80).map(|round| (1 + round % 2 * 6, 3)));
        for (kind, choice) in steps.into_iter().chain(ending) {
            world.take(mem::take(&mut state.effects));
            match kind {
                0 => state.command(Command::Kill(id(names[choice % 3]))),
                1..4 => world.reports.pop_front().into_iter().for_each(|event| state.event(event)),
                _ => world.work(choice).into_iter().for_each(|outcome| state.outcome(outcome)),
            }
        }
        prop_assert!(names.iter().all(|name| matches!(&*world.story[*name], "F" | "SE")), "{:?}", world.story);
        prop_assert!(world.containers.is_empty() && state.containers.is_empty() && state.pulls.is_empty());
    }
}
