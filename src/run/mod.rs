//! `mesolith run`: a small framework that runs one command, once or many times, and shows its output.
//!
//! [`job`] decides, without I/O. [`session`] feeds it the driver's events and carries out what it decides.
//! [`output`] copies what the tasks print.

mod console;
mod follower;
mod job;
mod lines;
mod options;
mod outcome;
mod output;
mod session;
mod signals;
mod template;

use std::{process::ExitCode, time::Duration};

use mesolith_driver::{Detector, Error, Events, Framework, SchedulerDriver};
use mesolith_model::Resources;

pub use self::options::command;
use self::{console::remark, options::Options, signals::Signals};
use crate::local::{LocalCluster, LocalOptions, WITH_DOCKER};

/// How long the tasks run on, and `run` tries to get back, when the connection to the master is lost.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(30);
/// Enough for a master that a script has started just before.
const MASTER_PATIENCE: Duration = Duration::from_secs(1);

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &clap::ArgMatches) -> ExitCode {
    let options = match Options::read(matches, std::env::var_os("MESOS_MASTER")) {
        Ok(options) => options,
        Err(fault) => {
            remark(&fault);
            return ExitCode::from(2);
        }
    };
    crate::logging::warnings_to_stderr();
    let system = actix::System::new();
    let outcome = system.block_on(run(options));
    // Dropping it would wait for blocking work, such as the lookup of a name.
    std::mem::forget(system);
    ExitCode::from(outcome.inspect_err(|fault| remark(fault)).unwrap_or(1))
}

async fn run(options: Options) -> Result<u8, String> {
    let mut signals = Signals::catch().map_err(|error| error.to_string())?;
    if let Some(master) = &options.master {
        return on_master(master.clone(), &options, &mut signals).await;
    }
    let agent_flags = if options.template.image.is_some() { WITH_DOCKER } else { &[] };
    let cluster = tokio::select! {
        cluster = LocalCluster::start_with(LocalOptions::default(), agent_flags, None) => cluster.map_err(|error| error.0)?,
        code = signals.first() => return Ok(code),
    };
    let work = async {
        check_fit(&options, cluster.resources())?;
        let master = cluster.address().to_string().parse::<Detector>().map_err(|error| error.to_string())?;
        on_master(master, &options, &mut signals).await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        error = cluster.failed() => Err(error.0),
    };
    cluster.stop().await;
    outcome
}

fn check_fit(options: &Options, total: &Resources) -> Result<(), String> {
    let available = total.filter(|resource| resource.is_available_to(&options.role));
    match options.template.needs.iter().find(|(name, amount)| available.quantity(name) < *amount) {
        Some((name, amount)) => {
            Err(format!("--{name} {amount} can never fit: the local agent has {}", available.quantity(name)))
        }
        None => Ok(()),
    }
}

async fn on_master(master: Detector, options: &Options, signals: &mut Signals) -> Result<u8, String> {
    let (driver, events) = tokio::select! {
        connected = connect(master.clone(), options) => connected?,
        code = signals.first() => return Ok(code),
    };
    session::run(options, master, driver, events, signals).await
}

async fn connect(master: Detector, options: &Options) -> Result<(SchedulerDriver, Events), String> {
    let framework = Framework::new(&options.template.name).role(options.role.as_str()).without_environment();
    let mut framework = framework.failover_timeout(FAILOVER_TIMEOUT).wait_for_master(MASTER_PATIENCE);
    options.user.iter().for_each(|user| framework.info.user.clone_from(user));
    let is_anonymous = master.credential().is_none();
    SchedulerDriver::connect(master, framework).await.map_err(|error| match error {
        Error::Refused { status: 401, .. } if is_anonymous => format!("{error}, or with --credential"),
        _ if error.is_tls_fault() => error.to_string(),
        Error::Master(_) | Error::Unanswered { .. } => {
            format!("{error}\nName the master with --master HOST:PORT, or add --local to run without a cluster.")
        }
        _ => error.to_string(),
    })
}
