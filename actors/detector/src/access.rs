//! How a master is spoken to: with TLS or without, and which of them may hear the credential.

use std::{io, sync::OnceLock};

use mesolith_access::Credential;
use mesolith_tls::{Client, Settings, Stream};

use crate::{Detector, Hosts, Source, address::Address, dial};

#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    pub is_https: bool,
    tls: Option<Client>,
    /// For `https://` without `tls`. It trusts the system's authorities.
    public: OnceLock<Client>,
    credential: Option<Credential>,
    trusted: Hosts,
}

impl Access {
    pub fn new(is_https: bool) -> Self {
        Self { is_https, ..Self::default() }
    }
}

impl Detector {
    /// Speaks TLS to every master, however its address is written. Without this, only `https://` does, and trusts the
    /// system's authorities.
    #[must_use]
    pub fn with_tls(mut self, tls: Client) -> Self {
        self.access.tls = Some(if self.access.is_https { tls.without_downgrade() } else { tls });
        self
    }

    /// Sets the credential that [`authorization`](Self::authorization) gives, and that a list of masters is asked with.
    #[must_use]
    pub fn with_credential(mut self, credential: Credential) -> Self {
        self.access.credential = Some(credential);
        self
    }

    /// Adds to the hosts that it [`trusts`](Self::trusts) in plain text.
    #[must_use]
    pub fn with_trusted_hosts(mut self, hosts: &Hosts) -> Self {
        self.access.trusted = self.access.trusted.and(hosts);
        self
    }

    /// The hosts that the user has named: as masters, or in [`with_trusted_hosts`](Self::with_trusted_hosts).
    pub fn trusted_hosts(&self) -> Hosts {
        let masters = match &self.source {
            Source::One(address) => std::slice::from_ref(address),
            Source::Several(addresses) => addresses,
            #[cfg(feature = "zk")]
            Source::ZooKeeper(_) => &[],
        };
        Hosts::of(masters).and(&self.access.trusted)
    }

    /// Whether it speaks TLS.
    pub fn is_tls(&self) -> bool {
        self.access.is_https || self.access.tls.is_some()
    }

    /// Whether the address began with `https://`, and [`with_tls`](Self::with_tls) has not said whom to trust.
    pub fn lacks_tls(&self) -> bool {
        self.access.is_https && self.access.tls.is_none()
    }

    /// What it speaks TLS with.
    pub fn tls(&self) -> io::Result<Option<&Client>> {
        if self.lacks_tls() && self.access.public.get().is_none() {
            let _ = self.access.public.set(Client::new(&Settings::default()).map_err(io::Error::other)?);
        }
        Ok(self.access.tls.as_ref().or(self.access.public.get()))
    }

    /// What [`with_credential`](Self::with_credential) has set.
    pub fn credential(&self) -> Option<&Credential> {
        self.access.credential.as_ref()
    }

    /// Whether a secret may go to the daemon at `host:port`, over a connection from [`dial`](Self::dial). It may if the
    /// certificate is verified first, or the user or ZooKeeper has named that host. Anybody could have forged a
    /// redirect in plain text, or have registered an agent.
    pub fn trusts(&self, address: &str) -> bool {
        #[cfg(feature = "zk")]
        if let (Source::ZooKeeper(follower), Ok(asked)) = (&self.source, Address::parse(address))
            && follower.names(&asked)
        {
            return true;
        }
        let Access { is_https, tls, .. } = &self.access;
        *is_https || tls.as_ref().is_some_and(|own| !own.may_downgrade()) || self.trusted_hosts().has(address)
    }

    /// The `Authorization` header for the daemon at `host:port`, if there is a credential and it
    /// [`trusts`](Self::trusts) that one.
    pub fn authorization(&self, address: &str) -> Option<String> {
        self.credential().filter(|_| self.trusts(address)).map(Credential::to_basic)
    }

    /// Connects to a daemon at `host:port`, such as one that a redirect names, with TLS if it is on.
    pub async fn dial(&self, address: &str) -> io::Result<Stream> {
        dial_with(address, self.tls()?).await
    }
}

/// The `host:port` in the authority of a redirect, which may lack the port.
pub fn host_and_port(authority: &str) -> Result<String, crate::Error> {
    let invalid = |problem| crate::Error::Invalid { text: authority.chars().take(300).collect(), problem };
    Address::parse(authority).map(|address| address.to_string()).map_err(invalid)
}

/// Like [`dial`], and with `tls` verifies that the certificate is for the host in `address`.
pub async fn dial_with(address: &str, tls: Option<&Client>) -> io::Result<Stream> {
    let socket = dial(address).await?;
    match tls {
        Some(tls) => tls.secure(socket, address.rsplit_once(':').map_or(address, |(host, _)| host)).await,
        None => Ok(socket.into()),
    }
}

/// Like [`dial_with`], for a daemon that is known by `ip:port` and by `name:port`, of which its certificate may have
/// only one. Returns the one that it has.
pub async fn dial_either<'a>([by_ip, by_name]: [&'a str; 2], tls: Option<&Client>) -> io::Result<(Stream, &'a str)> {
    match dial_with(by_ip, tls).await {
        Err(fault) if by_name != by_ip && mesolith_tls::explain(&fault).is_some() => {
            dial_with(by_name, tls).await.map(|stream| (stream, by_name)).map_err(|_| fault)
        }
        outcome => outcome.map(|stream| (stream, by_ip)),
    }
}

#[cfg(test)]
mod tests;
