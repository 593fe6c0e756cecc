use std::fmt::Display;

use mesolith_model::{Format, Program, Resources};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::run::options::tests::template;

const HOLD: Duration = Duration::from_secs(1);
const NOTHING: [&str; 0] = [];

struct Harness {
    job: Job,
    now: Instant,
    master_id: &'static str,
    launched: Vec<v1::TaskInfo>,
}

impl Harness {
    fn new(line: &str) -> Self {
        let now = Instant::now();
        Self { job: Job::new(template(line), HOLD, now), now, master_id: "first", launched: Vec::new() }
    }

    /// Lets the job place tasks, and returns all that it wants done.
    fn actions(&mut self) -> Vec<String> {
        self.job.place(true, self.now);
        let list = |ids: &mut dyn Iterator<Item = &String>| ids.cloned().collect::<Vec<_>>().join(" ");
        let show = |action| match action {
            Action::Launch { plan, offer } => {
                self.launched.extend_from_slice(plan.tasks());
                let tasks = list(&mut plan.tasks().iter().map(|task| &task.task_id.value));
                format!("launch {tasks} on {}", offer.agent_id.value)
            }
            Action::Decline(ids) => format!("decline {}", list(&mut ids.iter().map(|id| &id.value))),
            Action::Reconcile(ids) => format!("reconcile {}", list(&mut ids.iter().map(|id| &id.value))),
            Action::Kill(id) => format!("kill {}", id.value),
            Action::Follow(status) => format!("follow {}", status.task_id.value),
            Action::Retry(status, remark) => format!("retry {}: {}", status.task_id.value, remark.unwrap_or_default()),
            Action::Explain(text) => text,
            Action::Suppress => "suppress".into(),
            Action::Revive => "revive".into(),
        };
        self.job.actions.drain(..).map(show).collect()
    }

    fn event(&mut self, event: Event) -> Vec<String> {
        self.job.handle(event, self.now);
        self.actions()
    }

    /// The first letter of the id is the agent's.
    fn offer(&mut self, id: &str, resources: &str) -> Vec<String> {
        self.event(Event::Offers(vec![v1::Offer {
            id: v1::OfferId { value: id.into() },
            agent_id: v1::AgentId { value: id[..1].into() },
            resources: resources.parse::<Resources>().unwrap().to_wire(Format::Refined, None),
            ..Default::default()
        }]))
    }

    fn update(&mut self, number: impl Display, state: TaskState, reason: Option<Reason>) -> Vec<String> {
        let (task_id, state, reason) = (task_id(&format!("task-{number}")), state.into(), reason.map(Into::into));
        self.event(Event::Update(TaskStatus { task_id, state, reason, ..Default::default() }.into()))
    }

    fn pass(&mut self, time: Duration) -> Vec<String> {
        self.now += time;
        self.job.tick(true, self.now);
        self.actions()
    }

    fn reconnect(&mut self) -> Vec<String> {
        self.job.handle(Event::Disconnected { reason: String::new() }, self.now);
        let master_id = self.master_id.into();
        self.event(Event::Subscribed { framework_id: Default::default(), master: String::new(), master_id })
    }
}

#[test]
fn offers_of_one_agent_are_held_and_merged_until_a_task_fits() {
    let mut run = Harness::new("--cpus 2 --mem 1 true");
    assert_eq!(run.offer("a1", "cpus:1;mem:9"), NOTHING);
    assert_eq!(run.offer("b1", "cpus:1;mem:9"), NOTHING);
    assert_eq!(run.offer("a2", "cpus(web):1"), ["suppress", "launch task-0 on a", "decline b1"]);
    assert_eq!(run.offer("c1", "cpus:9;mem:9"), ["decline c1"]);
    assert!(!run.job.is_over());
    assert_eq!(run.update(0, TaskState::TaskFinished, None), ["follow task-0"]);
    assert_eq!(run.update(0, TaskState::TaskFailed, None), NOTHING);
    assert!(run.job.is_over() && run.job.tally.exit_code(1) == 0);
}

#[test]
fn a_rescinded_offer_is_not_used_and_neither_is_one_from_before_a_disconnection() {
    let mut run = Harness::new("--cpus 2 --mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    run.event(Event::Rescind(v1::OfferId { value: "a1".into() }));
    assert_eq!(run.offer("a2", "cpus:1;mem:9"), NOTHING);
    assert_eq!(run.reconnect(), NOTHING);
    assert_eq!(run.offer("a3", "cpus:1;mem:9"), NOTHING);
}

#[test]
fn offers_that_stop_growing_are_given_back_and_the_wait_is_explained_once() {
    let mut run = Harness::new("--cpus 8 true");
    run.offer("a1", "cpus:4;mem:512");
    run.offer("b1", "cpus:16;mem:1");
    assert_eq!(run.pass(HOLD), ["decline a1 b1"]);
    assert_eq!(run.pass(HOLD), ["waiting for cpus:8;mem:128 on one agent; the largest offer has cpus:4;mem:512"]);
    assert_eq!(run.pass(QUIET_WAIT), NOTHING);
    assert!(Harness::new("true").pass(QUIET_WAIT)[0].contains("there are no offers"));
}

#[test]
fn waiting_for_its_own_tasks_or_for_a_reader_needs_no_explanation() {
    let mut run = Harness::new("-n 3 --cpus 1 --mem 1 true");
    assert_eq!(run.offer("a1", "cpus:2;mem:9"), ["launch task-0 task-1 on a"]);
    assert_eq!(run.pass(QUIET_WAIT * 2), NOTHING);
    let mut blocked = Harness::new("true");
    blocked.job.tick(false, blocked.now + QUIET_WAIT);
    assert_eq!(blocked.actions(), NOTHING);
}

#[test]
fn a_task_whose_offer_had_gone_is_launched_again() {
    let mut run = Harness::new("--mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    assert_eq!(run.update(0, TaskState::TaskLost, Some(Reason::InvalidOffers)), ["revive"]);
    assert_eq!(run.offer("b1", "cpus:1;mem:9"), ["suppress", "launch task-0.1 on b"]);
    assert_eq!(run.update(0, TaskState::TaskLost, Some(Reason::Reconciliation)), NOTHING);
}

#[test]
fn a_task_that_the_master_does_not_know_is_launched_again_only_if_it_cannot_have_run() {
    for (has_run, master_id, expected) in
        [(false, "first", "revive"), (true, "first", "follow task-0"), (false, "second", "follow task-0")]
    {
        let mut run = Harness::new("--mem 1 true");
        run.reconnect();
        run.offer("a1", "cpus:1;mem:9");
        if has_run {
            run.update(0, TaskState::TaskRunning, None);
        }
        run.master_id = master_id;
        run.reconnect();
        assert_eq!(run.update(0, TaskState::TaskLost, Some(Reason::Reconciliation)), [expected]);
    }
}

#[test]
fn a_reconnect_reconciles_and_waits_for_the_update_that_has_the_exit_code() {
    let mut run = Harness::new("-n 2 --mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    assert_eq!(run.reconnect(), ["reconcile task-0 task-1", "suppress"]);
    assert_eq!(run.update(0, TaskState::TaskFailed, Some(Reason::Reconciliation)), NOTHING);
    assert_eq!(run.update(1, TaskState::TaskLost, Some(Reason::Reconciliation)), ["follow task-1"]);
    let agent_id = Some(v1::AgentId { value: "a".into() });
    assert_eq!(
        run.event(Event::Failure(v1::scheduler::event::Failure { agent_id, ..Default::default() })),
        ["follow task-0"]
    );
    assert!(run.job.is_over() && run.job.tally.exit_code(2) == 1);
}

#[test]
fn a_failed_task_is_retried_after_a_pause_that_grows_and_a_lost_offer_costs_no_retry() {
    let mut run = Harness::new("--retries 2 --mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    assert_eq!(
        run.update(0, TaskState::TaskFailed, None),
        ["retry task-0: the task ended as TASK_FAILED; retry 1 of 2"]
    );
    assert!(!run.job.is_over());
    assert_eq!(run.pass(FIRST_PAUSE), ["revive"]);
    run.offer("a2", "cpus:1;mem:9");
    run.update(0.1, TaskState::TaskLost, Some(Reason::InvalidOffers));
    run.offer("a3", "cpus:1;mem:9");
    assert!(run.update(0.2, TaskState::TaskLost, None)[0].ends_with("retry 2 of 2"));
    assert_eq!((run.pass(FIRST_PAUSE), run.pass(FIRST_PAUSE)), (vec![], vec!["revive".into()]));
    run.offer("a4", "cpus:1;mem:9");
    assert_eq!(run.update(0.3, TaskState::TaskFailed, None), ["follow task-0.3"]);
    assert!(run.job.is_over() && run.job.tally.exit_code(1) == 1);
    let attempt =
        |task: &v1::TaskInfo| Program::parse(task.command.as_ref().unwrap()).unwrap().environment[2].1.clone();
    assert_eq!(Vec::from_iter(run.launched.iter().map(attempt)), ["1", "2", "2", "3"]);
}

#[test]
fn an_invalid_task_and_a_killed_one_are_not_retried_unless_a_drain_killed_it() {
    for (state, reason, is_retried) in [
        (TaskState::TaskError, None, false),
        (TaskState::TaskKilled, None, false),
        (TaskState::TaskKilled, Some(Reason::AgentDraining), true),
        (TaskState::TaskGone, None, true),
    ] {
        let mut run = Harness::new("--retries 1 --mem 1 true");
        run.offer("a1", "cpus:1;mem:9");
        run.update(0, state, reason);
        assert_eq!(run.job.is_over(), !is_retried, "{state:?}");
        run.job.stop();
        assert!(run.job.is_over());
    }
}

#[test]
fn progress_counts_a_task_once_however_often_it_is_retried() {
    let mut run = Harness::new("-n 3 --retries 1 --mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    run.update(0, TaskState::TaskFailed, None);
    run.update(1, TaskState::TaskError, None);
    assert_eq!(run.job.progress(), (1, "1 running, 1 failed, 1 retry".into()));
}

#[test]
fn a_stop_kills_what_runs_and_does_so_again_after_a_reconnect() {
    let mut run = Harness::new("-n 9 --cpus 1 --mem 1 true");
    run.offer("a1", "cpus:1;mem:9");
    run.job.stop();
    assert_eq!(run.offer("a2", "cpus:1;mem:9"), ["kill task-0", "suppress", "decline a2"]);
    assert_eq!(run.reconnect(), ["reconcile task-0", "kill task-0", "suppress"]);
    run.update(0, TaskState::TaskKilled, None);
    assert!(run.job.is_over());
}

#[test]
fn one_word_goes_to_a_shell_several_do_not_and_each_task_knows_its_place() {
    for (words, argv) in [("a;b", &["sh", "-c", "a;b"][..]), ("a ;b", &["a", ";b"])] {
        let mut run = Harness::new(&format!("-n 2 --env A=b=c -- {words}"));
        run.offer("a1", "cpus:1;mem:999");
        let program = Program::parse(run.launched[1].command.as_ref().unwrap()).unwrap();
        let variables: Vec<_> = program.environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(program.argv, argv);
        assert_eq!(variables, ["A=b=c", "MESOLITH_TASK_INDEX=1", "MESOLITH_TASK_COUNT=2"]);
    }
}

#[test]
fn tasks_share_one_executor_and_carry_the_command_as_data() {
    let mut run = Harness::new("-n 2 --executor /opt/worker -- two words");
    run.offer("a1", "cpus:1;mem:999");
    let [first, second] = &run.launched[..] else { panic!("{:?}", run.launched) };
    assert_eq!((&first.executor, &first.command, first.data()), (&second.executor, &None, &b"two words"[..]));
    assert_eq!(first.executor.as_ref().unwrap().command.as_ref().unwrap().value(), "./worker");
}

#[test]
fn large_tasks_are_spread_over_several_calls() {
    let mut run = Harness::new(&format!("-n 100 --cpus 0.001 --mem 1 --env A={} true", "a".repeat(100_000)));
    run.offer("a1", "cpus:1;mem:999");
    assert_eq!(run.launched.len(), 10);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_task_is_counted_once_whatever_happens(steps in vec((0..7_u8, 0..8_u64), 0..80)) {
        let mut run = Harness::new("-n 8 --retries 99 --cpus 1 --mem 1 true");
        for (number, (step, pick)) in steps.into_iter().enumerate() {
            match step {
                0 | 1 => run.offer(&format!("{}{number}", pick % 2), &format!("cpus:0.{}5;mem:1", pick + 1)),
                2 => run.update(pick, TaskState::TaskFinished, None),
                3 => run.update(pick, TaskState::TaskLost, Some(Reason::InvalidOffers)),
                4 => run.reconnect(),
                5 => run.update(pick, TaskState::TaskFailed, None),
                _ => run.pass(HOLD / 2),
            };
            prop_assert!(run.job.live.values().all(|task| !run.job.returned.contains_key(&task.index)));
        }
        run.pass(LONGEST_PAUSE);
        run.offer("last", "cpus:8;mem:8");
        for task in run.launched.clone() {
            run.update(&task.task_id.value["task-".len()..], TaskState::TaskFinished, None);
        }
        prop_assert!(run.job.is_over() && run.job.offers.release(Duration::ZERO, run.now).is_empty());
        prop_assert!(run.job.tally.summary(8, Duration::ZERO).unwrap().starts_with("8 tasks in 0.00 s: 8 succeeded, 0 failed"));
    }
}
