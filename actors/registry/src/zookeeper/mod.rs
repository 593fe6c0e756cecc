//! Several masters: ZooKeeper elects one, and holds the registry.
//!
//! | Node | Holds |
//! |---|---|
//! | `PATH/json.info_NNNNNNNNNN` | A candidate's MasterInfo, as in Mesos |
//! | `PATH/log_replicas/registry` | The head: which pieces are the registry, and who wrote last |
//! | `PATH/log_replicas/registry/N` | A piece of a stream of writes, which never changes |
//!
//! Some clients take any child of `PATH` but `log_replicas` for a candidate.

mod candidacy;
mod journal;
mod layout;

use std::time::Duration;

use mesolith_detector::zookeeper::{
    Url,
    client::{self, Client, CreateMode},
    explain,
};

pub use self::{
    candidacy::Candidacy,
    journal::{Journal, read, replace},
};
use crate::fact::FORMAT;

const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Why ZooKeeper was of no use.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A new session may fare better.
    #[error("{0}")]
    Passing(String),
    /// Trying again would not help.
    #[error("{0}")]
    Refused(String),
    /// The registry's nodes are not as a master left them.
    #[error("the registry is damaged ({0}); restore it with `mesolith registry import --replace`")]
    Damaged(String),
    /// A later release wrote the registry.
    #[error("the registry has format version {0}, and this release reads only up to {FORMAT}; run a newer release")]
    NewerFormat(u32),
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        use client::Error::*;
        match error {
            NoAuth
            | AuthFailed
            | InvalidAcl
            | QuotaExceeded
            | Unimplemented
            | NoChildrenForEphemerals
            | BadArguments(_) => Self::Refused(explain(&error)),
            _ => Self::Passing(explain(&error)),
        }
    }
}

/// Whether a request may or may not have been carried out, while the session may still be there.
fn is_hiccup(error: &client::Error) -> bool {
    matches!(error, client::Error::ConnectionLoss | client::Error::Throttled | client::Error::Custom(_))
}

/// Repeats a request that does no harm twice, until it has an answer or the session has ended.
async fn insist<T, F>(request: impl Fn() -> F) -> Result<T, client::Error>
where
    F: Future<Output = Result<T, client::Error>>,
{
    loop {
        match request().await {
            Err(error) if is_hiccup(&error) => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}

/// Opens a session, and creates the URL's path if need be.
async fn enter(url: &Url, session_timeout: Duration) -> Result<Client, Error> {
    let client = url.connect(session_timeout).await?;
    if client.check_stat(layout::FOLDER).await?.is_none() {
        let root = client.clone().chroot("/").unwrap_or_else(|unchanged| unchanged);
        let folder = format!("{}{}", url.path().trim_end_matches('/'), layout::FOLDER);
        root.mkdir(&folder, &CreateMode::Persistent.with_acls(url.public_acls())).await?;
    }
    client.sync("/").await?;
    Ok(client)
}
