//! Feeds a job with the driver's events, carries out its actions, and ends the run in good order.

use std::{
    future::ready,
    io,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use mesolith_driver::{Detector, Error, Event, Events, SchedulerDriver, TaskId, v1};
use tokio::{
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval, timeout},
};

use super::{
    FAILOVER_TIMEOUT,
    console::Console,
    job::{Action, Job},
    options::Options,
    output::Output,
    signals::Signals,
};
use crate::operator::{Master, explain};

const TICK: Duration = Duration::from_millis(100);
/// Declined resources come back sooner if more is free by then.
const REFUSAL: Duration = Duration::from_secs(5);
/// For killed tasks to end, which have 3 s of grace, and for executors to exit.
const END_WAIT: Duration = Duration::from_secs(5);
/// For the teardown, and for the last output of a run that was cut short.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// What a shell reports of a program that SIGPIPE has ended.
const CLOSED_PIPE: u8 = 141;
/// And of one that it cannot find.
const NOT_FOUND: u8 = 127;

/// Why a run ends early.
struct Abort {
    code: u8,
    complaint: Option<String>,
}

impl Abort {
    fn failure(complaint: impl ToString) -> Self {
        Self { code: 1, complaint: Some(complaint.to_string()) }
    }

    fn signal(code: u8) -> Self {
        Self { code, complaint: None }
    }

    fn stdout(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::signal(CLOSED_PIPE),
            _ => Self::failure(format!("cannot write to stdout: {error}")),
        }
    }
}

type Launch = LocalBoxFuture<'static, (Vec<TaskId>, Result<(), Error>)>;

struct Session<'a> {
    job: Job,
    output: Output,
    driver: SchedulerDriver,
    events: Events,
    signals: &'a mut Signals,
    stdout_failure: mpsc::Receiver<io::Error>,
    launches: FuturesOrdered<Launch>,
    explanations: FuturesOrdered<oneshot::Receiver<String>>,
    master: Detector,
    framework_id: Option<String>,
    disconnected_since: Option<Instant>,
}

/// Runs the tasks, and returns the exit code.
pub async fn run(
    options: &Options,
    master: Detector,
    driver: SchedulerDriver,
    events: Events,
    signals: &mut Signals,
) -> Result<u8, String> {
    let (start, template) = (Instant::now(), &options.template);
    let (console, stdout_failure) = Console::open(options.shows_progress.then_some(template.count))
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    // Runs that hold parts of one agent must not all let go at once, or they would only swap them.
    let hold = Duration::from_millis(1000 + (uuid::Uuid::new_v4().as_u128() % 1000) as u64);
    let (job, output) =
        (Job::new(template.clone(), hold, start), Output::new(console, template, driver.access().clone()));
    let launches = FuturesOrdered::new();
    let mut session = Session {
        job,
        output,
        driver,
        events,
        signals,
        stdout_failure,
        launches,
        explanations: FuturesOrdered::new(),
        master,
        framework_id: None,
        disconnected_since: None,
    };
    let mut ended = session.serve(|session| session.job.is_over()).await;
    session.wind_down().await;
    if ended.is_ok() {
        ended = session.drain().await;
    }
    let Session { job, mut output, .. } = session;
    if matches!(ended, Err(Abort { code: CLOSED_PIPE, .. })) {
        return Ok(CLOSED_PIPE);
    }
    if ended.is_err() {
        let _ = timeout(LAST_WAIT, output.drain()).await;
    }
    let summary = job.tally.summary(template.count, start.elapsed());
    let (code, complaint) = match ended {
        Ok(()) => (job.tally.exit_code(template.count).max(output.is_incomplete().into()), None),
        Err(Abort { code, complaint }) => (code, complaint),
    };
    let hint = template.words.first().filter(|_| code == NOT_FOUND).and_then(|word| relative_path_hint(word));
    summary.iter().chain(&hint).chain(&complaint).for_each(|text| super::remark(text));
    Ok(code)
}

fn relative_path_hint(command: &str) -> Option<String> {
    let program = command.split_whitespace().next().filter(|path| path.contains('/') && !path.starts_with('/'))?;
    let absolute = std::path::absolute(program).ok().filter(|path| path.is_file())?;
    Some(format!("a task starts in its own sandbox, not in this folder: try {}", absolute.display()))
}

/// Asks the master why the run waits, on a thread that nothing waits for. A master that cannot say is not mentioned.
fn ask_why(master: Detector, framework: String) -> oneshot::Receiver<String> {
    let (sender, receiver) = oneshot::channel();
    let _ = std::thread::Builder::new().name("explain".into()).spawn(move || {
        let explanation: explain::Explanation = explain::fetch(&Master::new(master).ok()?, &framework, None).ok()?;
        sender.send(format!("`mesolith explain {framework}` says:\n{}", explanation.in_brief().trim_end())).ok()
    });
    receiver
}

impl Session<'_> {
    /// Ends the tasks and executors that still run, and then the framework.
    async fn wind_down(&mut self) {
        self.job.stop();
        let _ = timeout(END_WAIT, self.serve(|session| session.job.is_over() || session.is_cut_off())).await;
        for (agent_id, executor_id) in self.output.executors() {
            self.driver.shutdown(&agent_id, executor_id);
        }
        // An executor may print until it exits.
        let have_exited = |session: &Self| session.output.executors().next().is_none() || session.is_cut_off();
        let _ = timeout(END_WAIT, self.serve(have_exited)).await;
        self.output.end_all();
        let _ = timeout(LAST_WAIT, self.driver.teardown()).await;
    }

    fn is_cut_off(&self) -> bool {
        self.disconnected_since.is_some()
    }

    async fn drain(&mut self) -> Result<(), Abort> {
        tokio::select! {
            biased;
            code = self.signals.first() => Err(Abort::signal(code)),
            Some(error) = self.stdout_failure.recv() => Err(Abort::stdout(error)),
            () = self.output.drain() => match self.stdout_failure.try_recv() {
                Ok(error) => Err(Abort::stdout(error)),
                Err(_) => Ok(()),
            },
        }
    }

    async fn serve(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), Abort> {
        let (mut ticks, mut changed) = (interval(TICK), true);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !is_done(self) {
            self.act();
            let has_room = self.output.has_room();
            // Tasks are placed when nothing else is ready, so that offers that came together make one call.
            tokio::select! {
                biased;
                code = self.signals.first() => return Err(Abort::signal(code)),
                Some(error) = self.stdout_failure.recv() => return Err(Abort::stdout(error)),
                _ = ticks.tick() => self.tick(has_room)?,
                Some((task_ids, verdict)) = self.launches.next() => match verdict {
                    Err(error) if error.is_temporary() => task_ids.iter().for_each(|id| self.job.put_back(id)),
                    Err(error @ Error::Refused { .. }) => {
                        task_ids.iter().for_each(|id| self.job.put_back(id));
                        return Err(Abort::failure(error));
                    }
                    // After a call that got no answer, reconciliation tells what became of its tasks.
                    _ => {}
                },
                Some(Ok(text)) = self.explanations.next() => self.output.remark(text),
                true = self.output.reap() => {}
                event = self.events.next() => self.handle(event)?,
                () = ready(()), if changed && !self.is_cut_off() => {
                    self.job.place(has_room, Instant::now());
                    changed = false;
                    continue;
                }
            }
            changed = true;
        }
        self.act();
        Ok(())
    }

    fn tick(&mut self, has_room: bool) -> Result<(), Abort> {
        if self.disconnected_since.is_some_and(|since| since.elapsed() > FAILOVER_TIMEOUT) {
            return Err(Abort::failure(format!("the master has been out of reach for {FAILOVER_TIMEOUT:?}")));
        }
        self.job.tick(has_room && !self.is_cut_off(), Instant::now());
        let (ended, remark) = self.job.progress();
        self.output.show_progress(ended, remark);
        Ok(())
    }

    fn handle(&mut self, event: Result<Option<Event>, Error>) -> Result<(), Abort> {
        let event = event.and_then(|event| event.ok_or(Error::Disconnected)).map_err(|error| {
            self.disconnected_since = Some(Instant::now());
            Abort::failure(error)
        })?;
        match &event {
            Event::Subscribed { framework_id, .. } => {
                (self.framework_id, self.disconnected_since) = (Some(framework_id.value.clone()), None);
            }
            Event::Disconnected { reason } => {
                self.disconnected_since = Some(Instant::now());
                self.output.remark(format!("lost the master ({reason}); reconnecting"));
            }
            Event::Failure(v1::scheduler::event::Failure { agent_id: Some(id), .. }) => self.output.executor_ended(id),
            _ => {}
        }
        self.job.handle(event, Instant::now());
        Ok(())
    }

    fn act(&mut self) {
        for action in self.job.actions.drain(..) {
            match action {
                Action::Launch { plan, offer } => {
                    self.output.expect(&offer);
                    let task_ids = plan.tasks().iter().map(|task| task.task_id.clone()).collect();
                    let verdict = self.driver.launch(plan, Duration::ZERO);
                    self.launches.push_back(verdict.map(|verdict| (task_ids, verdict)).boxed_local());
                }
                Action::Decline(offer_ids) => drop(self.driver.decline(offer_ids, REFUSAL)),
                Action::Suppress => drop(self.driver.suppress()),
                Action::Revive => drop(self.driver.revive()),
                Action::Kill(task_id) => drop(self.driver.kill(&task_id, None)),
                Action::Reconcile(task_ids) => drop(self.driver.reconcile(task_ids)),
                Action::Follow(status) => self.output.follow(&status),
                Action::Retry(status, remark) => self.output.retry(&status, remark),
                Action::Explain(text) => {
                    self.output.remark(text);
                    self.explanations.extend(self.framework_id.clone().map(|id| ask_why(self.master.clone(), id)));
                }
            }
        }
    }
}
