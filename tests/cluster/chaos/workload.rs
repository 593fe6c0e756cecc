//! A framework that wants each of its jobs run exactly once, and takes the cluster's word for what has run.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    time::{Duration, Instant},
};

use mesolith_driver::{
    Event, Framework, Plan, SchedulerDriver, TaskId, TaskState, TaskStateExt, TaskStatus, shell, v1,
};
use tokio::time::interval;

use crate::harness::PATIENCE;

const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// The last status of each task, whose id is `JOB.ATTEMPT`.
pub type Outcomes = BTreeMap<String, TaskStatus>;

#[derive(Default)]
struct Workload {
    due: VecDeque<usize>,
    /// The tasks that have not ended, with the last news of each.
    open: BTreeMap<String, (Instant, Option<TaskState>)>,
    ended: Outcomes,
}

/// Spreads the jobs over `duration`. Each appends its task's id to `record`.
pub async fn run(url: &str, jobs: usize, duration: Duration, record: &Path) -> Outcomes {
    let mut framework = Framework::new("chaos").failover_timeout(Duration::from_secs(3600)).wait_for_master(PATIENCE);
    let aware = v1::framework_info::capability::Type::PartitionAware;
    framework.info.capabilities.push(v1::framework_info::Capability { r#type: Some(aware.into()) });
    framework.info.checkpoint = Some(true);
    let master = url.parse::<mesolith_driver::Detector>().unwrap().with_session_timeout(super::SESSION_TIMEOUT);
    let (driver, mut events) = SchedulerDriver::connect(master, framework).await.unwrap();
    let (mut own, mut released, mut ticks) = (Workload::default(), 0, interval(Duration::from_secs(2)));
    let (start, mut progress) = (Instant::now(), Instant::now());
    while released < jobs || !own.due.is_empty() || !own.open.is_empty() {
        let wanted = jobs.min((jobs as f64 * start.elapsed().div_duration_f64(duration)) as usize);
        own.due.extend(released..wanted);
        released = wanted;
        assert!(
            progress.elapsed() < PATIENCE,
            "stuck, with {} jobs due and these open: {:#?}",
            own.due.len(),
            own.open
        );
        let event = tokio::select! {
            event = events.next() => event.unwrap(),
            _ = ticks.tick() => None,
        };
        match event {
            Some(Event::Offers(offers)) => offers.iter().for_each(|offer| own.launch(&driver, offer, record)),
            Some(Event::Update(status)) if own.note(&status) => progress = Instant::now(),
            Some(Event::Subscribed { .. }) => own.reconcile(&driver, Duration::ZERO),
            None => own.reconcile(&driver, LONGEST_SILENCE),
            _ => {}
        }
    }
    driver.stop();
    own.ended
}

impl Workload {
    fn launch(&mut self, driver: &SchedulerDriver, offer: &v1::Offer, record: &Path) {
        let (mut plan, needs) = (Plan::new(offer), "cpus:0.1;mem:32".parse().unwrap());
        while let Some(&job) = self.due.front()
            && let id = format!("{job}.{}", self.ended.len() + self.open.len())
            && let Some(task) = plan.add_task(&id, &needs)
        {
            let seconds = if job % 20 == 0 { 5.0 } else { (job % 5) as f64 / 5.0 };
            task.command = Some(shell(format!("echo {id} >> {}; exec sleep {seconds}", record.display())));
            self.open.insert(id, (Instant::now(), None));
            self.due.pop_front();
        }
        driver.launch(plan, Duration::from_millis(100));
    }

    fn reconcile(&self, driver: &SchedulerDriver, silence: Duration) {
        let quiet = self.open.iter().filter(|(_, (heard, _))| heard.elapsed() >= silence);
        let quiet: Vec<_> = quiet.map(|(id, _)| TaskId { value: id.clone() }).collect();
        if !quiet.is_empty() {
            driver.reconcile(quiet);
        }
    }

    /// Returns whether this ends the task. A job whose task is said not to have finished gets another.
    fn note(&mut self, status: &TaskStatus) -> bool {
        let (id, state) = (&status.task_id.value, status.state());
        let Some(last) = self.open.get_mut(id) else { return false };
        *last = (Instant::now(), Some(state));
        if !state.is_terminal() && state != TaskState::TaskUnknown {
            return false;
        }
        if state != TaskState::TaskFinished {
            self.due.push_back(job_of(id));
        }
        self.open.remove(id);
        self.ended.insert(id.clone(), status.clone());
        true
    }
}

fn job_of(id: &str) -> usize {
    id.split('.').next().unwrap().parse().unwrap()
}
