//! Has the daemon pull an image.

use std::{pin::pin, time::Duration};

use bollard::{auth::DockerCredentials, query_parameters::CreateImageOptions};
use futures::StreamExt;
use mesolith_model::units::format_duration;

use super::{
    engine::{Engine, explain},
    image,
    logins::Login,
};

/// Launches share a pull if this is equal, so that none gets by with the credentials of another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pull {
    pub image: String,
    pub login: Option<Login>,
}

impl Pull {
    /// Dropping the future closes the connection, at which the daemon gives up.
    pub async fn run(&self, engine: &Engine, stall_timeout: Duration) -> Result<(), String> {
        let (repository, tag) = image::split(&self.image);
        let options =
            CreateImageOptions { from_image: Some(repository.into()), tag: Some(tag.into()), ..Default::default() };
        let credentials = self.login.clone().map(|login| DockerCredentials {
            username: login.user,
            password: login.password,
            identitytoken: login.identity_token,
            registrytoken: login.registry_token,
            serveraddress: image::registry(&self.image).map(String::from),
            ..Default::default()
        });
        let docker = engine.0.clone().with_timeout(stall_timeout.saturating_add(Duration::from_secs(2)));
        let mut progress = pin!(docker.create_image(Some(options), None, credentials));
        let fault = loop {
            match tokio::time::timeout(stall_timeout, progress.next()).await {
                Ok(Some(Ok(_))) => {}
                Ok(None) => return Ok(()),
                Ok(Some(Err(error))) => break explain(error),
                Err(_) => {
                    break format!("no progress for {} (--docker_pull_stall_timeout)", format_duration(stall_timeout));
                }
            }
        };
        Err(format!("cannot pull the image {:?}: {fault}", self.image))
    }
}
