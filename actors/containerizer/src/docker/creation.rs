//! Carries out a [`Plan`]: looks at the image, the network and the sandbox, and creates the container.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bollard::{
    errors::Error,
    models::{ContainerCreateBody, ImageConfig, IpamConfig},
    query_parameters::CreateContainerOptions,
};

use super::{
    Logins,
    doors::Doors,
    engine::{Engine, explain, is_missing},
    image::{self, DOCKER_HUB},
    plan::{DOOR_LABEL, Folder, Plan},
    pull::Pull,
    state::Creation,
};
use crate::{
    beneath::{self, Missing},
    protocol::cause,
    users,
};

/// The variables that hold the agent's address.
pub const ADDRESSES: [&str; 3] = ["MESOS_AGENT_ENDPOINT", "MESOS_EXPORT_URL", "MESOS_SLAVE_PID"];

pub struct Creator {
    pub engine: Engine,
    pub doors: Doors,
    pub logins: Logins,
    pub sandbox_directory: String,
}

impl Creator {
    /// `is_pulled` says that the image has been pulled for this launch.
    pub async fn create(&self, plan: &Plan, is_pulled: bool) -> Result<Creation, String> {
        if plan.forces_pull && !is_pulled {
            return self.pull_for(plan).await;
        }
        let image = match self.engine.0.inspect_image(&plan.image).await {
            Ok(image) => image.config.unwrap_or_default(),
            Err(error) if is_missing(&error) && !is_pulled => return self.pull_for(plan).await,
            Err(error) => return Err(format!("cannot use the image {:?}: {}", plan.image, explain(error))),
        };
        let mut body = plan.body.clone();
        if plan.is_mesos {
            self.follow_mesos(plan, image, &mut body).await?;
        }
        if !plan.folders.is_empty() {
            let folders = plan.folders.clone();
            blocking(move || folders.iter().try_for_each(provide)).await?;
        }
        if let Some(agent) = plan.unreachable_agent {
            self.lead_to_agent(agent, &mut body).await?;
        }
        let options = CreateContainerOptions { name: Some(plan.name.clone()), ..Default::default() };
        let Err(error) = self.engine.0.create_container(Some(options), body).await else { return Ok(Creation::Done) };
        if !matches!(error, Error::DockerResponseServerError { .. }) {
            let (engine, name) = (self.engine.clone(), plan.name.clone());
            actix::spawn(async move { engine.remove_at_last(&name).await });
        }
        Err(format!("Docker cannot create its container: {}", explain(error)))
    }

    async fn pull_for(&self, plan: &Plan) -> Result<Creation, String> {
        let (registry, (top, inner)) = (image::registry(&plan.image).unwrap_or(DOCKER_HUB), plan.sandbox.clone());
        let fetched = blocking(move || Logins::in_sandbox(&top, &inner)).await?;
        let login = [&plan.logins, &fetched, &self.logins].into_iter().find_map(|logins| logins.of(registry));
        Ok(Creation::Needs(Pull { image: plan.image.clone(), login: login.cloned() }))
    }

    /// A MESOS container runs as the task's user and starts in its sandbox. Its arguments follow the image's command.
    async fn follow_mesos(
        &self,
        plan: &Plan,
        image: ImageConfig,
        body: &mut ContainerCreateBody,
    ) -> Result<(), String> {
        if image.working_dir.is_none_or(|folder| folder.is_empty()) {
            body.working_dir = Some(self.sandbox_directory.clone());
        }
        if body.entrypoint.is_none() && body.cmd.is_some() && image.entrypoint.is_none_or(|words| words.is_empty()) {
            let program = image.cmd.and_then(|words| words.into_iter().next());
            body.entrypoint = Some(vec![program.ok_or("neither the command nor the image names a program")?]);
        }
        let name = plan.user.clone();
        let user = blocking(move || name.map_or(Ok(None), |name| users::look_up(&name))).await?;
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let (uid, gid) = user.as_ref().map_or(own, |user| (user.uid, user.gid));
        body.user = Some(format!("{uid}:{gid}"));
        body.host_config.get_or_insert_default().group_add =
            user.map(|user| user.groups.iter().map(u32::to_string).collect());
        Ok(())
    }

    /// Gives the container a door in place of the agent's address, if its network is a bridge.
    async fn lead_to_agent(&self, agent: SocketAddr, body: &mut ContainerCreateBody) -> Result<(), String> {
        let name = body.host_config.as_ref().and_then(|host| host.network_mode.clone()).unwrap_or_default();
        let network = self.engine.0.inspect_network(&name, None).await;
        let network = network.map_err(|error| format!("cannot use the network {name:?}: {}", explain(error)))?;
        let pools = network.ipam.and_then(|ipam| ipam.config).filter(|_| network.driver.as_deref() == Some("bridge"));
        let Some(gateway) = pools.iter().flatten().filter_map(gateway).min() else { return Ok(()) };
        let door = match self.doors.on(SocketAddr::new(gateway, agent.port())) {
            Ok(door) => door.to_string(),
            Err(error) => {
                tracing::warn!(network = name, %gateway, %error, "containers on this network cannot reach the agent");
                return Ok(());
            }
        };
        for entry in body.env.iter_mut().flatten() {
            if entry.split_once('=').is_some_and(|(name, _)| ADDRESSES.contains(&name)) {
                *entry = entry.replacen(&agent.to_string(), &door, 1);
            }
        }
        body.labels.get_or_insert_default().insert(DOOR_LABEL.into(), door);
        Ok(())
    }
}

/// A daemon does not state the gateway of a network that it has made since its start. That is then the first address.
fn gateway(pool: &IpamConfig) -> Option<IpAddr> {
    let first = || {
        let range = pool.ip_range.as_ref().filter(|range| !range.is_empty()).or(pool.subnet.as_ref())?;
        let base: Ipv4Addr = range.split('/').next()?.parse().ok()?;
        Some(Ipv4Addr::from_bits(base.to_bits().checked_add(1)?).into())
    };
    pool.gateway.as_ref().and_then(|address| address.parse().ok()).or_else(first)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

fn provide(folder: &Folder) -> Result<(), String> {
    let (path, outcome) = match folder {
        Folder::OnHost(path) if path.exists() => return Ok(()),
        Folder::OnHost(path) => (path.clone(), crate::sandbox::create_traversable(path)),
        Folder::Within(root, relative) => {
            (root.join(relative), beneath::open(root, relative, Missing::Folder).map(drop))
        }
    };
    outcome.map_err(|error| format!("cannot use {path:?} as a volume: {}", cause(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_made_in_the_sandbox_but_not_through_a_link_that_leaves_it() {
        let root = tempfile::tempdir().unwrap();
        let sandbox = root.path().join("sandbox");
        std::fs::create_dir(&sandbox).unwrap();
        std::os::unix::fs::symlink(root.path(), sandbox.join("out")).unwrap();
        let make = |relative: &str| provide(&Folder::Within(sandbox.clone(), relative.into()));
        assert_eq!(make("a/b"), Ok(()));
        assert!(make("out/c").unwrap_err().contains("is a link"));
        assert!(sandbox.join("a/b").is_dir() && !root.path().join("c").exists());
    }

    #[test]
    fn a_gateway_that_is_not_stated_is_the_first_address() {
        let pool = IpamConfig { subnet: Some("172.17.0.0/16".into()), ..Default::default() };
        assert_eq!(gateway(&pool), "172.17.0.1".parse().ok());
        assert_eq!(gateway(&IpamConfig { gateway: Some("172.17.0.9".into()), ..pool }), "172.17.0.9".parse().ok());
    }
}
