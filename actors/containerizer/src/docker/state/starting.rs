//! A container's way from its launch to its start.

use std::rc::Rc;

use mesolith_model::{ContainerId, docker::has_image};
use mesolith_wire::v1::{self, container_info::Type};

use super::{Container, Creation, Job, Phase, Sighting, State, disk_of};
use crate::{
    Command, Confinement, Event, Launch,
    docker::{
        attendant::Order,
        plan::{Outer, Plan},
        pull::Pull,
    },
};

impl State {
    pub(super) fn launch(&mut self, launch: Launch) {
        let id = launch.container.clone();
        if self.containers.contains_key(&id) || self.visits.contains(&id) {
            return tracing::warn!(container = %id, "ignoring a second launch of one container");
        }
        match self.route(launch) {
            Ok(launch) => {
                self.note_volumes(&id, &launch.confinement.volumes);
                self.effects.commands.push(Command::Launch(launch));
            }
            Err(message) => self.refuse(id, message),
        }
    }

    /// Returns what the keeper is to launch.
    fn route(&mut self, launch: Launch) -> Result<Launch, String> {
        let Confinement { info, parent, .. } = &launch.confinement;
        let outer = parent.as_ref().and_then(|parent| Some((parent, self.phase(&parent.container)?)));
        match (info.as_deref().filter(|info| has_image(info)), outer) {
            (_, Some((_, phase))) if !matches!(phase, Phase::Running) => Err("its parent is not running".into()),
            (Some(_), _) if parent.as_ref().is_some_and(|parent| parent.is_visit) => {
                Err("a session in another container cannot have an image".into())
            }
            (Some(info), _) => {
                let plan = self.plan(&launch, info)?;
                let order = Order::to_run(&self.host, &plan.name, &launch);
                let phase = Phase::Preparing(plan.into(), launch.pauses);
                let parent = parent.as_ref().map(|parent| parent.container.clone());
                self.add(launch.container.clone(), Container::new(phase, parent, launch.wants_stderr));
                Ok(Launch { pauses: true, wants_stderr: true, ..stand_in(launch, &order) })
            }
            (None, Some((parent, _))) if parent.is_visit && info.as_deref().is_some_and(has_wishes) => {
                Err("in a container with an image, a session can have no volumes, rlimits or 'linux_info'".into())
            }
            (None, Some((parent, _))) if parent.is_visit => {
                let order = Order::to_visit(&self.host, &parent.container, &launch);
                self.visits.insert(launch.container.clone());
                Ok(stand_in(launch, &order))
            }
            (None, Some(_)) => Err("a container that is nested in one with an image needs an image of its own".into()),
            (None, None) if self.host.config.runs_mesos => Ok(launch),
            (None, None) => Err("it has no DOCKER container, and this agent's --containerizers lack mesos".into()),
        }
    }

    fn plan(&self, launch: &Launch, info: &v1::ContainerInfo) -> Result<Plan, String> {
        let config = &self.host.config;
        let (is_allowed, flag) = match info.r#type() {
            Type::Docker => (config.runs_docker, "docker in --containerizers"),
            Type::Mesos if !config.runs_mesos => (false, "mesos in --containerizers"),
            Type::Mesos => (config.provides_images, "--image_providers=docker"),
        };
        if !is_allowed {
            return Err(format!(
                "a {} container with an image needs an agent with {flag}",
                info.r#type().as_str_name()
            ));
        }
        let outer = launch.confinement.parent.as_ref().map(|parent| Outer {
            exists: true,
            name: self.name_if_own(&parent.container),
            volumes: self.volumes.get(&parent.container).map_or(&[], Vec::as_slice),
        });
        Plan::new(launch, info, &outer.unwrap_or_default(), &self.host)
    }

    pub(super) fn prepared(&mut self, id: ContainerId) {
        let Some(Phase::Preparing(plan, pauses)) = self.phase(&id) else { return };
        if *pauses {
            self.enter(&id, Phase::Paused(plan.clone()));
            self.effects.events.push(Event::Prepared(id));
        } else {
            self.create(id, plan.clone(), false);
        }
    }

    pub(super) fn resume(&mut self, id: ContainerId) {
        if let Some(Phase::Paused(plan)) = self.phase(&id) {
            self.create(id, plan.clone(), false);
        }
    }

    fn create(&mut self, id: ContainerId, plan: Rc<Plan>, is_pulled: bool) {
        self.enter(&id, Phase::Creating(plan.clone()));
        self.effects.jobs.push(Job::Create(id, plan, is_pulled));
    }

    pub(super) fn created(&mut self, id: ContainerId, plan: Rc<Plan>, creation: Result<Creation, String>) {
        let is_awaited = matches!(self.phase(&id), Some(Phase::Creating(own)) if Rc::ptr_eq(own, &plan));
        match (creation, is_awaited) {
            (Ok(Creation::Done), false) => self.effects.jobs.push(Job::Remove(id)),
            (_, false) => {}
            (Ok(Creation::Done), true) => {
                self.enter(&id, Phase::Starting);
                self.effects.commands.push(Command::Resume(id));
            }
            (Ok(Creation::Needs(pull)), true) => {
                let waiting = self.pulls.entry(pull.clone()).or_default();
                self.effects.jobs.extend(waiting.is_empty().then(|| Job::Pull(pull.clone())));
                waiting.insert(id.clone());
                self.enter(&id, Phase::Pulling(plan, pull));
            }
            (Err(message), true) => self.give_up(id, message),
        }
    }

    pub(super) fn pulled(&mut self, pull: &Pull, result: &Result<(), String>) {
        for id in self.pulls.remove(pull).unwrap_or_default() {
            match (self.phase(&id), result) {
                (Some(Phase::Pulling(plan, _)), Ok(())) => self.create(id, plan.clone(), true),
                (Some(Phase::Pulling(..)), Err(message)) => self.give_up(id, message.clone()),
                _ => {}
            }
        }
    }

    fn give_up(&mut self, id: ContainerId, message: String) {
        self.enter(&id, Phase::Cancelling(Some(message)));
        self.effects.commands.push(Command::Kill(id));
    }

    pub(super) fn attended(&mut self, id: ContainerId, pid: u32) {
        self.containers.entry(id.clone()).and_modify(|container| container.attendant = Some(pid));
        self.effects.jobs.push(Job::Watch(id));
    }

    pub(super) fn seen(&mut self, id: ContainerId, Sighting { pid, addresses }: Sighting) {
        let Some(container) = self.containers.get_mut(&id).filter(|own| matches!(own.phase, Phase::Starting)) else {
            return;
        };
        let Some(attendant) = container.attendant else { return };
        (container.phase, container.is_known) = (Phase::Running, true);
        self.effects.events.extend((!addresses.is_empty()).then(|| Event::Networked(id.clone(), addresses)));
        self.effects.events.push(Event::Started { container: id.clone(), pid: pid.unwrap_or(attendant) });
        self.resize(id);
    }
}

fn has_wishes(info: &v1::ContainerInfo) -> bool {
    let is_set = info.linux_info.as_ref().is_some_and(|linux| *linux != v1::LinuxInfo::default());
    is_set || !info.volumes.is_empty() || info.rlimit_info.as_ref().is_some_and(|own| !own.rlimits.is_empty())
}

/// The launch of the attendant that takes the place of a program.
fn stand_in(launch: Launch, order: &Order) -> Launch {
    let (program, argv, environment) = order.command(&launch.sandbox);
    let allowance = disk_of(&launch.confinement.allowance);
    let confinement = Confinement { info: None, allowance, stands_in: true, ..launch.confinement };
    Launch { program, argv, environment, confinement, ..launch }
}
