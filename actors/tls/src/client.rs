//! The side that dials.

use std::{
    fmt, io,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use rustls::{
    ClientConfig,
    client::Resumption,
    pki_types::ServerName,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;

use crate::{
    Error, Settings, Stream,
    explain::{cause, explained, is_not_tls},
    files, provider,
    trust::Trust,
};

const PATIENCE: Duration = Duration::from_secs(10);

/// Verifies servers, and presents a certificate to those that ask, if it has one. Its clones share a reload.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    may_downgrade: bool,
}

struct Shared {
    settings: Settings,
    /// Whether the system's authorities count beside the named ones.
    is_public: bool,
    config: RwLock<Arc<ClientConfig>>,
}

impl Client {
    /// Reads the files that `settings` name.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Ok(Self::with(settings, false, load(settings, false)?))
    }

    /// Like [`new`](Self::new), for servers that may be outside the cluster: it also trusts the system's authorities.
    pub fn public(settings: &Settings) -> Result<Self, Error> {
        Ok(Self::with(settings, true, load(settings, true)?))
    }

    /// The client that the `LIBPROCESS_SSL_*` variables describe, if they turn TLS on.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Settings::from_env()?.as_ref().map(Self::new).transpose()
    }

    pub(crate) fn with(settings: &Settings, is_public: bool, config: ClientConfig) -> Self {
        let shared = Arc::new(Shared { settings: settings.clone(), is_public, config: RwLock::new(config.into()) });
        Self { shared, may_downgrade: settings.support_downgrade }
    }

    /// A clone that never falls back to plain text, whatever its settings say.
    #[must_use]
    pub fn without_downgrade(&self) -> Self {
        Self { may_downgrade: false, ..self.clone() }
    }

    /// Whether it dials a server that speaks no TLS again in plain text.
    pub fn may_downgrade(&self) -> bool {
        self.may_downgrade
    }

    /// What it was made from.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Reads the files again, for later connections. After an error the old ones stay in force.
    pub fn reload(&self) -> Result<(), Error> {
        load(self.settings(), self.shared.is_public).map(|config| self.replace(config))
    }

    pub(crate) fn replace(&self, config: ClientConfig) {
        *self.shared.config.write().unwrap_or_else(PoisonError::into_inner) = config.into();
    }

    /// The configuration in force. A reload puts another allocation in its place.
    pub fn current(&self) -> Arc<ClientConfig> {
        self.shared.config.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The present configuration, for reqwest's `tls_backend_preconfigured`. It follows no reload and no downgrade.
    pub fn config(&self) -> ClientConfig {
        ClientConfig::clone(&self.current())
    }

    /// Shakes hands over `socket` within 10 s, and verifies that the server is `host`: a name or an IP address,
    /// without a port. With `support_downgrade`, a server that speaks no TLS is dialled again in plain; one with a
    /// bad certificate never is.
    pub async fn secure(&self, socket: TcpStream, host: &str) -> io::Result<Stream> {
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("no TLS certificate can be for the name {host:?}"))
        })?;
        let address = socket.peer_addr()?;
        // A handshake has small writes in a row, which Nagle's rule would delay.
        socket.set_nodelay(true)?;
        let handshake = async {
            let error = match TlsConnector::from(self.current()).connect(name, socket).await {
                Ok(session) => return Ok(Stream::encrypted(session.into())),
                Err(error) => error,
            };
            let hung_up = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
            if self.may_downgrade && (hung_up || cause(&error).is_some_and(is_not_tls)) {
                let socket = TcpStream::connect(address).await?;
                return socket.set_nodelay(true).map(|()| socket.into());
            }
            let closed = "the peer closed the connection during the TLS handshake: it may not speak TLS";
            Err(if hung_up { io::Error::new(error.kind(), closed) } else { explained(error) })
        };
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no TLS handshake within {PATIENCE:?}"));
        timeout(PATIENCE, handshake).await.map_err(late)?
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Client").field(self.settings()).finish()
    }
}

fn load(settings: &Settings, is_public: bool) -> Result<ClientConfig, Error> {
    let named = files::authorities(settings)?;
    configure(
        settings,
        if is_public { Trust::with_system(named) } else { Trust::new(named) },
        files::identity(settings)?,
    )
}

pub(crate) fn configure(
    settings: &Settings,
    trust: Arc<Trust>,
    identity: Option<Arc<CertifiedKey>>,
) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_protocol_versions(settings.versions.list());
    let builder =
        builder.map_err(|error| Error(error.to_string()))?.dangerous().with_custom_certificate_verifier(trust);
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    // A resumed session shows no certificate, and so would outlive its expiry.
    config.resumption = Resumption::disabled();
    Ok(config)
}
