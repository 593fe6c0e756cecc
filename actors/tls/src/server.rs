//! The side that listens.

use std::{
    fmt, io,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{
    ClientConfig, ServerConfig,
    client::verify_server_name,
    pki_types::{CertificateDer, ServerName},
    server::{NoServerSessionStorage, ParsedCertificate},
    sign::SingleCertAndKey,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::{Client, Error, Settings, Stream, client, explain::explained, files, provider, trust::Trust};

/// The first byte of a handshake, with which no HTTP request begins.
const HANDSHAKE: u8 = 0x16;

/// The TLS of a daemon: it accepts connections, and has a [`Client`] for those that the daemon dials. Its clones
/// share a reload.
#[derive(Clone)]
pub struct Server {
    loaded: Arc<RwLock<Loaded>>,
    client: Client,
}

struct Loaded {
    config: Arc<ServerConfig>,
    certificate: CertificateDer<'static>,
    authorities: Vec<CertificateDer<'static>>,
}

/// A connection that was not accepted. It comes back, since closing it at once could destroy the answer.
#[derive(Debug)]
pub enum Rejected {
    /// The peer speaks no TLS. Nothing was read or written.
    Plain(TcpStream),
    /// The handshake has failed, and the peer was told so.
    Failed(TcpStream, io::Error),
}

impl Server {
    /// Reads the files that `settings` name.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let (loaded, client) = load(settings)?;
        Ok(Self { loaded: Arc::new(RwLock::new(loaded)), client: Client::with(settings, false, client) })
    }

    /// What it was made from.
    pub fn settings(&self) -> &Settings {
        self.client.settings()
    }

    /// The client with the same certificate and authorities.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The certificates that `ca_file` and `ca_dir` held, as PEM. It has no key, even if those files do.
    pub fn authorities(&self) -> String {
        let section = |certificate: &CertificateDer<'_>| {
            let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
            format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
        };
        self.loaded().authorities.iter().map(section).collect()
    }

    /// Whether its certificate is for `host`, a name or an IP address.
    pub fn is_for(&self, host: &str) -> bool {
        let loaded = self.loaded();
        match (ParsedCertificate::try_from(&loaded.certificate), ServerName::try_from(host)) {
            (Ok(certificate), Ok(name)) => verify_server_name(&certificate, &name).is_ok(),
            _ => false,
        }
    }

    fn loaded(&self) -> RwLockReadGuard<'_, Loaded> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the files again, for later connections of both sides. After an error the old ones stay in force.
    pub fn reload(&self) -> Result<(), Error> {
        let (loaded, client) = load(self.settings())?;
        *self.loaded.write().unwrap_or_else(PoisonError::into_inner) = loaded;
        self.client.replace(client);
        Ok(())
    }

    /// Waits for the peer's first byte and shakes hands, for as long as that takes.
    pub async fn accept(&self, socket: TcpStream) -> Result<Stream, Rejected> {
        let mut first = [0];
        match socket.peek(&mut first).await {
            Err(error) => return Err(Rejected::Failed(socket, error)),
            Ok(0) => return Err(Rejected::Failed(socket, io::ErrorKind::UnexpectedEof.into())),
            Ok(_) if first == [HANDSHAKE] => {}
            Ok(_) if self.settings().support_downgrade => return Ok(socket.into()),
            Ok(_) => return Err(Rejected::Plain(socket)),
        }
        let config = self.loaded().config.clone();
        match Box::pin(TlsAcceptor::from(config).accept(socket).into_fallible()).await {
            Ok(session) => Ok(Stream::encrypted(session.into())),
            Err((error, socket)) => Err(Rejected::Failed(socket, explained(error))),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Server").field(self.settings()).finish()
    }
}

fn load(settings: &Settings) -> Result<(Loaded, ClientConfig), Error> {
    let lacks = |what: &str| Error(what.into());
    let identity = files::identity(settings)?.ok_or_else(|| {
        lacks(
            "TLS needs a certificate and its key: --tls_cert_file and --tls_key_file, or LIBPROCESS_SSL_CERT_FILE \
             and LIBPROCESS_SSL_KEY_FILE",
        )
    })?;
    let trust = Trust::new(files::authorities(settings)?);
    let builder = ServerConfig::builder_with_provider(provider()).with_protocol_versions(settings.versions.list());
    let builder = builder.map_err(|error| Error(error.to_string()))?;
    let builder = match settings.require_client_cert {
        false => builder.with_no_client_auth(),
        true => builder.with_client_cert_verifier(trust.of_clients().ok_or_else(|| {
            lacks("to require client certificates, name their authority: --tls_ca_file or LIBPROCESS_SSL_CA_FILE")
        })?),
    };
    let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
    // Connections last long, and a resumed one would skip the check of a certificate that has expired since.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    let loaded =
        Loaded { config: config.into(), certificate: identity.cert[0].clone(), authorities: trust.named.clone() };
    Ok((loaded, client::configure(settings, trust, Some(identity))?))
}
