//! The operator's calls on containers.

use std::path::PathBuf;

use mesolith_access::Denied;
use mesolith_containerizer::{Command, Confinement, Launch, Parent, Streams};
use mesolith_model::{ContainerId, Invalid, Name, Program, Resources, Run, container, docker};
use mesolith_runtime::Time;
use mesolith_wire::{
    store::Login,
    v1::{self, agent::call::LaunchContainer, container_info::Type},
};

use super::{Address, Life, MOST_NESTED, Nested, folder};
use crate::state::{
    Agent, Effect,
    confinement::Demand,
    container::Phase,
    launch::{inherited, login},
};

const SIGKILL: i32 = 9;

/// Why a call on a container is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("The container {0} cannot be found")]
    Unknown(Address),
    #[error("The container {0} has ended")]
    Ended(Address),
    #[error("The container {0} has been launched already")]
    Launched(Address),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    Denied(#[from] Denied),
}

/// A launch that has been checked as far as that needs no state.
#[derive(Debug)]
pub(crate) struct Request {
    pub address: Address,
    pub is_session: bool,
    pub terminal: Option<v1::TtyInfo>,
    pub(super) program: Program,
    confinement: Confinement,
}

/// Where a container is, and how it fares.
#[derive(Debug)]
pub(crate) struct Site {
    pub id: ContainerId,
    pub life: Life,
    /// The sandbox of its executor or command task. Below that, the path is in a user's hands.
    pub base: PathBuf,
    /// Its sandbox, relative to that.
    pub folder: PathBuf,
    root: Run,
    is_session: bool,
    has_image: bool,
    pub(super) login: Login,
}

impl Request {
    pub fn parse(call: LaunchContainer, is_session: bool) -> Result<Self, Invalid> {
        let refuse = |text: &str| Err(Invalid(text.into()));
        let address = Address::parse(&call.container_id).map_err(|fault| fault.within("container_id"))?;
        let mut info = call.container;
        let terminal = info.as_mut().and_then(|info| info.tty_info.take());
        let info = info.filter(|own| *own != v1::ContainerInfo { r#type: Type::Mesos.into(), ..Default::default() });
        let program =
            Program::parse_in(call.command.as_ref(), info.as_ref()).map_err(|fault| fault.within("command"))?;
        let resources = Resources::from_wire(&call.resources).map_err(|fault| fault.within("resources"))?;
        let shares_cgroups =
            info.as_ref().and_then(|own| own.linux_info.as_ref()).is_none_or(|own| own.share_cgroups());
        if info.as_ref().is_some_and(|own| own.r#type() == Type::Docker) {
            return refuse("container: the type of a nested container must be MESOS");
        }
        if is_session && (info.as_ref().is_some_and(docker::has_image) || !program.uris.is_empty()) {
            return refuse("a session shares the files of its parent, so it can have no image and no 'uris'");
        }
        if resources.volumes().next().is_some() || !resources.quantity(&Name::GPUS).is_zero() {
            return refuse("resources: GPUs and persistent volumes are not supported for nested containers");
        }
        if (shares_cgroups || is_session) && !(resources.is_empty() && call.limits.is_empty()) {
            return refuse("'resources' and 'limits' need 'container.linux_info.share_cgroups' false, and no session");
        }
        container::check_supported(info.as_ref())?;
        let mut demand = Demand::default();
        demand.add(&resources, Some(&call.limits), 1);
        let confinement = Confinement { info: info.map(Box::new), allowance: demand.allowance(), ..Default::default() };
        Ok(Self { address, is_session, terminal, program, confinement })
    }
}

impl Agent {
    /// Finds a nested container, or a task or an executor that has not ended.
    pub(super) fn locate(&self, address: &Address) -> Result<Site, Fault> {
        let nested = self.nested.all.get(address);
        let is_meant = |run: &Run| Address::of(&self.containers[run].facts) == *address;
        let root = nested.map(|own| own.root).or_else(|| self.processes.get(address.name()).copied().filter(is_meant));
        let Some(root) = root else { return self.locate_ended(address).ok_or_else(|| Fault::Unknown(address.clone())) };
        let container = &self.containers[&root];
        let base = self.sandbox(&self.containers[&container.pod().unwrap_or(root)].facts);
        let sandbox = nested.map_or_else(|| self.sandbox(&container.facts), |own| self.nested_sandbox(address, own));
        let own_life = if container.phase == Phase::Starting { Life::Starting } else { Life::Running };
        Ok(Site {
            id: nested.map_or(&container.facts.id, |own| &own.id).clone(),
            life: nested.map_or(own_life, Nested::life),
            folder: sandbox.strip_prefix(&base).map(PathBuf::from).unwrap_or_default(),
            base,
            root,
            is_session: nested.is_some_and(|own| own.is_session),
            has_image: nested.map_or_else(|| self.has_image(root), |own| own.has_image),
            login: nested.map_or(&container.login, |own| &own.login).clone(),
        })
    }

    /// Finds a member that has ended, while its pod runs.
    fn locate_ended(&self, address: &Address) -> Option<Site> {
        let pod = self.locate(&address.parent()?).ok().filter(|own| self.processes.contains_key(&own.id))?;
        let (id, end) = self.containers[&pod.root].load.as_ref()?.ends.iter().find(|(id, _)| id == address.name())?;
        Some(Site { id: id.clone(), life: Life::Ended(end.clone().into()), folder: folder(id), ..pod })
    }

    /// Finds a container. If it has not ended, an [`Effect::Life`] follows for each change.
    pub(crate) fn watch(&mut self, address: &Address) -> Result<Site, Fault> {
        let site = self.locate(address)?;
        if !matches!(site.life, Life::Ended(_)) {
            self.nested.watched.insert(site.id.clone());
        }
        Ok(site)
    }

    /// Launches a container and [watches](Self::watch) it. One whose streams the agent holds ends with the agent.
    pub(crate) fn launch_nested(&mut self, request: Request, streams: Streams, now: Time) -> Result<Site, Fault> {
        self.now = now;
        let parent = self.find_parent(&request)?;
        let Request { address, is_session, program, confinement, .. } = request;
        self.check_program(&program, confinement.info.as_deref()).map_err(Invalid)?;
        self.make_room(parent.root)?;

        let login = match is_session {
            true => inherited(&parent.login, &program),
            false => Login { user: program.user.clone().or(parent.login.user), ..login(&program) },
        };
        let mut nested = Nested::new((self.new_uuid)().into(), parent.root, login, is_session);
        nested.has_image = is_session && parent.has_image || confinement.info.as_deref().is_some_and(docker::has_image);
        nested.allowance = Some(confinement.allowance).filter(|own| *own != Default::default());
        let sandbox = self.nested_sandbox(&address, &nested);
        let launch = self.launch_within(
            parent.root,
            nested.id.clone(),
            sandbox,
            &nested.login,
            Some(&program),
            nested.has_image,
        );
        let parent = Some(Parent { container: parent.id, is_visit: is_session });
        self.effects.push(Effect::Container(Command::Launch(Launch {
            survives_agent: launch.survives_agent && streams == Streams::Sandbox,
            confinement: Confinement { parent, streams, ..confinement },
            ..launch
        })));
        self.nested.live.insert(nested.id.clone(), address.clone());
        self.nested.all.insert(address.clone(), nested);
        self.store_nested(&address);
        self.watch(&address)
    }

    fn find_parent(&self, Request { address, .. }: &Request) -> Result<Site, Fault> {
        match self.locate(address).map(|site| site.life) {
            Ok(Life::Ended(_)) => {
                return Err(Fault::Conflict(format!(
                    "The container {address} has ended; remove it to use its id again"
                )));
            }
            Ok(_) => return Err(Fault::Launched(address.clone())),
            Err(_) => {}
        }
        let outer = address.parent().ok_or_else(|| Fault::Unknown(address.clone()))?;
        let cause = match self.locate(&outer) {
            Ok(Site { is_session: true, .. }) => "is a session, in which nothing can be nested",
            Ok(site @ Site { life: Life::Running, .. }) => return Ok(site),
            Ok(_) => "is not running",
            Err(_) => "cannot be found",
        };
        Err(Invalid(format!("The parent container {outer} {cause}")).into())
    }

    /// Nobody needs to remove a session, so the one that ended first makes way.
    fn make_room(&mut self, root: Run) -> Result<(), Fault> {
        let outer = Address::of(&self.containers[&root].facts);
        let own = || self.nested.within(&outer).filter(|(_, own)| own.root == root);
        if own().count() < MOST_NESTED {
            return Ok(());
        }
        let ended = own().filter_map(|(address, own)| Some((own.end.as_ref().filter(|_| own.is_session)?.0, address)));
        let Some(oldest) = ended.min().map(|(_, address)| address.clone()) else {
            return Err(Fault::Conflict(format!("{outer} has {MOST_NESTED} nested containers; remove some first")));
        };
        self.drop_nested(&oldest);
        Ok(())
    }

    /// Sends a signal, by default SIGKILL.
    pub(crate) fn kill_nested(&mut self, address: &Address, signal: Option<i32>) -> Result<(), Fault> {
        let Site { id, life, root, .. } = self.locate(address)?;
        match (life, signal.unwrap_or(SIGKILL)) {
            (Life::Ended(_), _) => return Err(Fault::Ended(address.clone())),
            (Life::Starting, _) if self.processes.contains_key(&id) => self.signal(root, Command::Kill),
            (Life::Starting, _) | (_, SIGKILL) => self.effects.push(Effect::Container(Command::Kill(id))),
            (_, signal) => self.effects.push(Effect::Container(Command::Signal(id, signal))),
        }
        Ok(())
    }

    /// Ends a session whose caller has gone.
    pub(crate) fn end_session(&mut self, id: ContainerId) {
        if self.nested.live.contains_key(&id) {
            self.effects.push(Effect::Container(Command::Kill(id)));
        }
    }

    /// Forgets a container that has ended, with all within it. Returns the sandbox to delete, as in a [`Site`].
    pub(crate) fn remove_nested(&mut self, address: &Address) -> Result<Option<(PathBuf, PathBuf)>, Fault> {
        let site = self.locate(address).ok();
        let is_live = site.as_ref().is_some_and(|own| !matches!(own.life, Life::Ended(_)));
        if is_live || self.nested.within(address).any(|(_, own)| own.end.is_none()) {
            return Err(Fault::Conflict(format!(
                "The container {address} has not ended; kill it and wait for it first"
            )));
        }
        let all: Vec<_> = self.nested.within(address).map(|(address, _)| address.clone()).collect();
        all.iter().for_each(|address| self.drop_nested(address));
        if let Some(own) = &site
            && let Some(load) = self.containers.get_mut(&own.root).and_then(|root| root.load.as_mut())
        {
            load.ends.retain(|(id, _)| *id != own.id);
        }
        let parent = address.parent().and_then(|outer| self.locate(&outer).ok());
        let has_sandbox = |parent: &Site| !parent.is_session && site.as_ref().is_none_or(|own| !own.is_session);
        Ok(parent.filter(has_sandbox).map(|parent| (parent.base, parent.folder.join(folder(address.name())))))
    }
}
