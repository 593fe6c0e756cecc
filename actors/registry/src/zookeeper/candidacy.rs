//! One master's place in the election, for the life of one session.

use std::time::Duration;

use mesolith_detector::zookeeper::{
    CANDIDATE, Candidate, Url, candidates,
    client::{self, Client, CreateMode},
};
use mesolith_wire::{json, v1::MasterInfo};

use super::{Error, enter, insist};

/// A candidate's node. It goes when this and its [`Journal`](super::Journal) are dropped, or the session expires.
pub struct Candidacy {
    pub(super) client: Client,
    pub(super) url: Url,
    pub(super) node: String,
}

impl Candidacy {
    /// Joins the queue with a new session.
    ///
    /// `former` are ids under which this master has stood and no longer acts. A node with one of them and this master's
    /// address is removed, so that nobody waits for its session to expire.
    pub async fn new(
        url: &Url,
        session_timeout: Duration,
        info: &MasterInfo,
        former: &[String],
    ) -> Result<Self, Error> {
        let (client, data) = (enter(url, session_timeout).await?, json::to_vec(info));
        let address = Candidate::read(&data).map(|own| own.address());
        let is_former = |other: Candidate| former.iter().any(|id| id == other.id()) && Some(other.address()) == address;
        for node in candidates(&client).await?.0.iter().map(|name| format!("/{name}")) {
            if describe(&client, &node).await?.is_some_and(is_former) {
                client.delete(&node, None).await.or_else(unless_gone)?;
            }
        }
        let (prefix, options) = (format!("/{CANDIDATE}"), CreateMode::EphemeralSequential.with_acls(url.public_acls()));
        let (_, number) = client.create(&prefix, &data, &options).await?;
        Ok(Self { client, url: url.clone(), node: format!("{prefix}{number}") })
    }

    /// The session timeout that ZooKeeper has granted.
    pub fn session_timeout(&self) -> Duration {
        self.client.session_timeout()
    }

    /// Waits until this candidate is the first, and tells `follow` of each that is so meanwhile.
    pub async fn await_election(&self, follow: impl Fn(Option<Candidate>)) -> Result<(), Error> {
        loop {
            let (names, watch) = insist(|| candidates(&self.client)).await?;
            match names.iter().position(|name| *name == self.node[1..]) {
                None => return Err(removed()),
                Some(0) => return Ok(()),
                Some(_) => follow(describe(&self.client, &format!("/{}", names[0])).await?),
            }
            watch.changed().await;
        }
    }

    /// Succeeds if the node was still there at some time during the call. A read would not prove that, since the server
    /// may be cut off from its quorum, so this is a write that changes nothing.
    pub async fn confirm(&self) -> Result<(), Error> {
        let check = || async {
            let mut request = self.client.new_multi_writer();
            request.add_check_version(&self.node, -1)?;
            Ok(request.commit().await?)
        };
        match insist(check).await {
            Err(client::Error::NoNode) => Err(removed()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// Resolves when the node or the session is known to be gone.
    pub async fn lost(&self) -> Error {
        loop {
            match insist(|| self.client.check_and_watch_stat(&self.node)).await {
                Ok((Some(_), watch)) => _ = watch.changed().await,
                Ok((None, _)) => return removed(),
                Err(error) => return error.into(),
            }
        }
    }

    /// Makes way for the next candidate.
    pub async fn withdraw(&self) -> Result<(), Error> {
        Ok(self.client.delete(&self.node, None).await.or_else(unless_gone)?)
    }
}

async fn describe(client: &Client, node: &str) -> Result<Option<Candidate>, client::Error> {
    match insist(|| client.get_data(node)).await {
        Ok((data, _)) => Ok(Candidate::read(&data)),
        Err(error) => unless_gone(error).map(|()| None),
    }
}

fn unless_gone(error: client::Error) -> Result<(), client::Error> {
    if error == client::Error::NoNode { Ok(()) } else { Err(error) }
}

pub(super) fn removed() -> Error {
    Error::Passing("this master's node in ZooKeeper is gone".into())
}
