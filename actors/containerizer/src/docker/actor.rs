//! The actix shell: feeds the state, and carries its effects to the containerizer, the agent and the daemon.

use std::{collections::BTreeMap, io, mem, path::Path, rc::Rc, time::Duration};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Recipient, StreamHandler};
use mesolith_model::ContainerId;
use tokio::{
    sync::{
        Semaphore,
        mpsc::{UnboundedSender, unbounded_channel},
    },
    task::JoinHandle,
};
use tracing::{info, warn};

use super::{
    Config, Door, StartError,
    creation::Creator,
    doors::Doors,
    engine::{Engine, Survey, explain},
    plan::{Host, name_of},
    pull::Pull,
    state::{Job, Outcome, Remains, State},
};
use crate::{Commands, Containerizer, Events};

/// How many containers the daemon is asked to create at once.
const CREATIONS: usize = 16;

struct Front {
    state: State,
    behind: Addr<Containerizer>,
    events: Recipient<Events>,
    host: Rc<Host>,
    creator: Rc<Creator>,
    creations: Rc<Semaphore>,
    pulls: BTreeMap<Pull, JoinHandle<()>>,
    outcomes: UnboundedSender<Outcome>,
}

pub fn start(
    config: Config,
    settings: crate::Config,
    expected: Vec<ContainerId>,
    events: Recipient<Events>,
    door: Door,
) -> Result<(Recipient<Commands>, Addr<Containerizer>), StartError> {
    let work_dir =
        text_of(&settings.work_dir).map_err(|error| StartError::WorkDir(settings.work_dir.clone(), error))?;
    let Survey { engine, has_init, own } =
        survey(&config.socket, &work_dir).map_err(|fault| StartError::Daemon(config.socket.clone(), fault))?;
    let (version, doors) = (engine.0.client_version(), Doors::new(door));
    info!(%version, found = own.len(), "using Docker");
    for address in own.iter().filter(|survivor| expected.contains(&survivor.id)).filter_map(|survivor| survivor.door) {
        if let Err(error) = doors.open(address) {
            warn!(%address, %error, "containers that expect the agent at this address cannot reach it");
        }
    }
    let (logins, sandbox_directory) = (config.logins.clone(), config.sandbox_directory.clone());
    let host = Rc::new(Host { config, isolation: settings.isolation.clone(), work_dir, version, has_init });
    let state = State::new(host.clone(), own.into_iter().map(|survivor| (survivor.id, survivor.parent)), &expected);

    let mut context = Context::<Front>::new();
    let behind = Containerizer::start(settings, expected, context.address().recipient())?;
    let (outcomes, mut received) = unbounded_channel();
    context.add_stream(futures::stream::poll_fn(move |waker| received.poll_recv(waker)));
    let front = context.run(Front {
        state,
        behind: behind.clone(),
        events,
        host,
        creator: Creator { engine, doors, logins, sandbox_directory }.into(),
        creations: Semaphore::new(CREATIONS).into(),
        pulls: BTreeMap::new(),
        outcomes,
    });
    Ok((front.recipient(), behind))
}

fn text_of(work_dir: &Path) -> io::Result<String> {
    work_dir.canonicalize()?.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
}

/// On a thread of its own, since the caller's runtime is busy with this call.
fn survey(socket: &Path, owner: &str) -> Result<Survey, String> {
    let ask = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(Engine::survey(socket, owner))
    };
    std::thread::scope(|scope| scope.spawn(ask).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Front {
    fn carry_out_effects(&mut self) {
        let effects = mem::take(&mut self.state.effects);
        if !effects.commands.is_empty() {
            self.behind.do_send(Commands(effects.commands));
        }
        if !effects.events.is_empty() {
            self.events.do_send(Events(effects.events));
        }
        effects.jobs.into_iter().for_each(|job| self.begin(job));
    }

    fn begin(&mut self, job: Job) {
        let (engine, outcomes) = (self.creator.engine.clone(), self.outcomes.clone());
        let tell = move |outcome| _ = outcomes.send(outcome);
        match job {
            Job::Create(id, plan, is_pulled) => {
                let (creator, creations) = (self.creator.clone(), self.creations.clone());
                actix::spawn(async move {
                    let _turn = creations.acquire().await;
                    let creation = creator.create(&plan, is_pulled).await;
                    tell(Outcome::Created(id, plan, creation));
                });
            }
            Job::Pull(pull) => {
                info!(image = pull.image, "pulling an image");
                let (key, stall_timeout) = (pull.clone(), self.host.config.pull_stall_timeout);
                let pulling = actix::spawn(async move {
                    let result = pull.run(&engine, stall_timeout).await;
                    tell(Outcome::Pulled(pull, result));
                });
                self.pulls.insert(key, pulling);
            }
            Job::Abandon(pull) => self.abandon(&pull),
            Job::Watch(id) => drop(actix::spawn(async move {
                engine.await_start(&name_of(&id)).await.map(|sighting| tell(Outcome::Seen(id, sighting)))
            })),
            Job::Resize(id, limits) => drop(actix::spawn(async move {
                complain(&id, "resize", engine.resize(&name_of(&id), limits).await);
                tell(Outcome::Resized(id));
            })),
            Job::Signal(id, number) => drop(actix::spawn(async move {
                complain(&id, "signal", engine.signal(&name_of(&id), &number.to_string()).await);
            })),
            Job::Close(id) => drop(actix::spawn(close(engine, id, self.host.config.remove_delay, tell))),
            Job::Remove(id) => drop(actix::spawn(async move { engine.remove_at_last(&name_of(&id)).await })),
        }
    }

    fn abandon(&mut self, pull: &Pull) {
        if let Some(pulling) = self.pulls.remove(pull) {
            pulling.abort();
        }
    }
}

/// Without a delay the container is removed before its end is told, so an agent that stops at that leaves nothing.
async fn close(engine: Engine, id: ContainerId, delay: Duration, tell: impl FnOnce(Outcome)) {
    let name = name_of(&id);
    let (remains, is_left) = engine.close(&name, !delay.is_zero()).await;
    let delay = if matches!(remains, Remains::Ended { .. }) { delay } else { Duration::ZERO };
    tell(Outcome::Closed(id, remains));
    if is_left {
        tokio::time::sleep(delay).await;
        engine.remove_at_last(&name).await;
    }
}

fn complain(container: &ContainerId, action: &str, result: Result<(), bollard::errors::Error>) {
    if let Err(error) = result {
        warn!(%container, error = explain(error), "cannot {action} a Docker container");
    }
}

impl Actor for Front {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.carry_out_effects();
    }
}

impl Handler<Commands> for Front {
    type Result = ();

    fn handle(&mut self, Commands(commands): Commands, _: &mut Context<Self>) {
        commands.into_iter().for_each(|command| self.state.command(command));
        self.carry_out_effects();
    }
}

impl Handler<Events> for Front {
    type Result = ();

    fn handle(&mut self, Events(events): Events, _: &mut Context<Self>) {
        events.into_iter().for_each(|event| self.state.event(event));
        self.carry_out_effects();
    }
}

impl StreamHandler<Outcome> for Front {
    fn handle(&mut self, outcome: Outcome, _: &mut Context<Self>) {
        if let Outcome::Pulled(pull, _) = &outcome {
            self.abandon(pull);
        }
        self.state.outcome(outcome);
        self.carry_out_effects();
    }
}
