//! Starts a container in its cgroups and namespaces, and changes what it may use.

use std::rc::Rc;

use libc::{CLONE_NEWNS, CLONE_NEWPID};

use super::{
    Keeper,
    fork::fork,
    procfs,
    program::{self, Setting},
};
use crate::{
    isolation::{
        cgroups::{Cgroups, Entrance},
        enclosure::{Enclosure, Namespaces},
        init,
        wishes::Wishes,
    },
    protocol::{Failure, Report, Resize, Run, Spec},
    sandbox::Output,
};

impl Keeper {
    /// Fills in `run`. After a failure that has the cgroups which are to be removed.
    pub(super) fn start_confined(
        &mut self,
        id: &Rc<str>,
        spec: &Spec,
        output: &Output,
        run: &mut Run,
    ) -> Result<(), Failure> {
        let gone = || Failure::isolation("the container that was to hold it has ended");
        let parent =
            spec.nesting.as_ref().map(|own| self.containers.get(own.parent.as_str()).ok_or_else(gone)).transpose()?;
        let joined = parent.filter(|_| !spec.stands_in);
        let namespaces = joined.map(Namespaces::of).transpose().map_err(Failure::isolation)?.unwrap_or_default();
        run.cgroups = self.choose_cgroups(spec, parent).map(Box::new);
        let entrance = run.cgroups.as_ref().map(|cgroups| self.make_cgroups(id, spec, cgroups)).transpose()?;

        let nothing = Wishes::default();
        let enclosure = Enclosure { spec, wishes: spec.wishes.as_deref().unwrap_or(&nothing), parent: namespaces };
        let setting = Setting { cgroups: entrance.as_ref(), ..Setting::plain(output) };
        let pid = self.start_enclosed(&enclosure, setting)?;
        (run.process, run.capabilities) = (procfs::identify(pid), enclosure.wishes.capabilities);
        run.namespaces = if run.has_process() { enclosure.namespaces() } else { 0 };
        Ok(())
    }

    fn choose_cgroups(&self, spec: &Spec, parent: Option<&Run>) -> Option<Cgroups> {
        match parent.map(|parent| &parent.cgroups) {
            _ if spec.stands_in => None,
            None => Some(self.layout.as_ref()?.container(&spec.container)),
            Some(Some(outer)) => Some(outer.nested(&spec.container, spec.limits.is_some())),
            Some(None) => Some(self.layout.as_ref()?.tree(&spec.container)),
        }
    }

    fn make_cgroups(&mut self, id: &Rc<str>, spec: &Spec, cgroups: &Cgroups) -> Result<Entrance, Failure> {
        self.claim(id, cgroups);
        let made = match &self.layout {
            Some(layout) => layout.create(cgroups, spec.limits.as_ref()),
            None => cgroups.create(spec.limits.as_ref()),
        };
        made.map_err(|error| Failure::isolation(error.to_string()))
    }

    /// Returns the pid of the main process, or zero if none is needed.
    fn start_enclosed(&mut self, enclosure: &Enclosure, plain: Setting) -> Result<i32, Failure> {
        let Enclosure { spec, wishes, .. } = enclosure;
        let _nursery = enclosure.prepare().map_err(Failure::isolation)?;
        let is_needed = spec.wishes.is_some() || enclosure.namespaces() != 0;
        let setting = Setting { enclosure: is_needed.then_some(enclosure), ..plain };
        if spec.program.is_empty() {
            // Nested containers make their own mount namespaces, so an empty one is not worth a process.
            let has_mounts =
                enclosure.has_own(CLONE_NEWNS) && !(wishes.mounts.is_empty() && wishes.read_only.is_empty());
            let needs_holder = has_mounts || enclosure.namespaces() & !CLONE_NEWNS != 0;
            return if needs_holder { program::start(&mut self.spawner, &init::program(spec), setting) } else { Ok(0) };
        }
        if enclosure.has_own(CLONE_NEWPID) {
            // It ends when the container's cgroup is emptied.
            let nowhere = super::streams::nowhere()?;
            program::start(
                &mut self.spawner,
                &init::program(spec),
                Setting { cgroups: plain.cgroups, ..Setting::plain(&nowhere) },
            )?;
        }
        program::start(&mut self.spawner, spec, setting)
    }

    pub(super) fn resize(&mut self, resize: Resize) {
        if let Some(spec) = self.launches.find(&resize.container) {
            spec.limits = spec.limits.and(resize.limits);
            spec.wishes.iter_mut().for_each(|wishes| wishes.read_only.clone_from(&resize.read_only));
        } else if let Some(Err(reason)) =
            self.containers.get(resize.container.as_str()).map(|run| resize_running(run, &resize))
        {
            self.channel.send(Report::Warning(format!("cannot resize the container {}: {reason}", resize.container)));
        }
    }
}

fn resize_running(run: &Run, resize: &Resize) -> Result<(), String> {
    let limits = run.cgroups.as_ref().zip(resize.limits.as_ref());
    let limited = limits.map_or(Ok(()), |(cgroups, limits)| cgroups.limit(limits, false));
    if run.namespaces & CLONE_NEWNS != 0 && !(resize.read_only.is_empty() && resize.writable.is_empty()) {
        let namespaces = Namespaces::of(run)?;
        let change = || namespaces.change_volumes(&resize.read_only, &resize.writable).map_err(Failure::isolation);
        fork(None, change).map_err(|failure| failure.message)?;
    }
    limited.map_err(|error| error.to_string())
}
