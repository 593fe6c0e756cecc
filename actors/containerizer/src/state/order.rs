//! Turns the agent's launches and resizes into the keeper's requests.

use std::{
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use mesolith_model::ContainerId;

use super::{Container, Phase, State, watch::Room};
use crate::{
    Allowance, Download, Launch, Streams, Volume,
    isolation::{
        cgroups::Limits,
        wishes::{self, Surroundings},
    },
    protocol::{Failure, Fetch, Nesting, Request, Resize, Run, Spec, User},
};

impl State {
    pub(super) fn send(&mut self, mut launch: Launch, user: Option<User>) {
        let id = launch.container.clone();
        let confined = match self.confine(&launch) {
            Ok(spec) => spec,
            Err(message) => return self.fail(id, Failure::isolation(message)),
        };
        let room =
            Room::new(&self.isolation, &launch.confinement.allowance, std::mem::take(&mut launch.confinement.volumes));
        let spec = spec(launch, user, confined);
        let (container, sandbox, nesting) = (spec.container.clone(), spec.sandbox.clone(), spec.nesting.clone());
        self.effects.requests.push(Request::Launch(spec));
        let phase = Phase::Launching(Run { container, sandbox, nesting, ..Run::default() });
        let remembered = self.containers.get(&id).is_none_or(|waiting| waiting.remembered);
        self.containers.insert(id, Container { room, remembered, ..Container::new(phase) });
    }

    pub(super) fn resize(&mut self, id: &ContainerId, allowance: Allowance, volumes: Vec<Volume>) {
        let Some(container) = self.containers.get_mut(id) else { return };
        if let Phase::Waiting(launch) = &mut container.phase {
            return (launch.confinement.allowance, launch.confinement.volumes) = (allowance, volumes);
        }
        let resize = Resize {
            container: id.to_string(),
            limits: Limits::of(&self.isolation, &allowance),
            read_only: wishes::folders(&volumes, true),
            writable: wishes::folders(&volumes, false),
        };
        if resize.limits.is_some() || !volumes.is_empty() {
            self.effects.requests.push(Request::Resize(resize));
        }
        let used = container.room.as_ref().and_then(|room| room.used);
        container.room = Room::new(&self.isolation, &allowance, volumes);
        container.room.iter_mut().for_each(|room| room.used = used);
    }

    /// The parts of a spec that isolate it.
    fn confine(&self, launch: &Launch) -> Result<Spec, String> {
        let parent = self.surroundings(launch)?;
        let nesting = launch.confinement.parent.as_ref().zip(parent).map(|(wanted, (run, _))| {
            let top = run.anchor().0.as_os_str().as_bytes().into();
            Box::new(Nesting { parent: run.container.clone(), is_visit: wanted.is_visit, top })
        });
        if launch.confinement.stands_in {
            return Ok(Spec { nesting, stands_in: true, ..Spec::default() });
        }
        let limits = wishes::limits(&self.isolation, launch, parent)?;
        Ok(Spec { nesting, limits, wishes: wishes::wishes(&self.isolation, launch, parent)?, ..Spec::default() })
    }

    fn surroundings(&self, launch: &Launch) -> Result<Surroundings<'_>, String> {
        let Some(parent) = &launch.confinement.parent else { return Ok(None) };
        let running = self.containers.get(&parent.container).and_then(|own| Some((own.run()?, own.volumes())));
        running.map(Some).ok_or_else(|| format!("the container {} that is to hold it does not run", parent.container))
    }
}

fn spec(launch: Launch, user: Option<User>, confined: Spec) -> Spec {
    let fetch = |Download { uri, executable, extract, cache, output_file }| Fetch {
        uri,
        executable,
        extract,
        cache,
        output_file,
    };
    let bytes = |path: PathBuf| path.into_os_string().into_vec();
    let streams = match launch.confinement.streams {
        Streams::Sandbox => Vec::new(),
        Streams::Nowhere => vec!["/dev/null".into(); 3],
        Streams::Pipes { stdin, stdout, stderr } => vec![stdin, stdout, stderr],
        Streams::Terminal(path) => vec![path],
    };
    Spec {
        container: launch.container.to_string(),
        sandbox: bytes(launch.sandbox),
        user,
        program: launch.program,
        argv: launch.argv,
        environment: launch.environment.iter().map(|(name, value)| [name, "=", value].concat()).collect(),
        downloads: launch.downloads.into_iter().map(fetch).collect(),
        survives_agent: launch.survives_agent,
        wants_stderr: launch.wants_stderr,
        pauses: launch.pauses,
        label: launch.confinement.label,
        streams: streams.into_iter().map(bytes).collect(),
        ..confined
    }
}
