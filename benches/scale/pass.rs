//! What gets the emulation into a closed master: TLS and a credential.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::Path,
    sync::Arc,
};

use mesolith_access::Credential;
use mesolith_tls::testing::{self, Authority};
use rustls::{ClientConfig, ClientConnection};

use crate::Result;

const CLOSED: [&str; 4] = ["agents", "http_frameworks", "http_readonly", "http_readwrite"];

/// The default suits an open master.
#[derive(Clone, Default)]
pub struct Pass {
    tls: Option<Arc<ClientConfig>>,
    /// Whole lines for the head of each request.
    pub headers: String,
}

impl Pass {
    /// Writes certificates and credentials to `folder`, and returns the flags of a master that asks for them.
    pub fn issue(folder: &Path) -> Result<(Self, Vec<String>)> {
        let (authority, credentials) = (Authority::new(folder, "ca"), folder.join("credentials"));
        let credential = Credential::new("bench", uuid::Uuid::new_v4().simple().to_string())?;
        fs::write(&credentials, format!("bench {}", credential.secret()))?;
        let mut flags = testing::flags(&authority.issue("master"));
        flags.push(format!("--credentials={}", credentials.display()));
        flags.extend(CLOSED.map(|realm| format!("--authenticate_{realm}")));
        let tls = Some(mesolith_tls::Client::new(&authority.trusted())?.current());
        Ok((Self { tls, headers: format!("Authorization: {}\r\n", credential.to_basic()) }, flags))
    }

    /// A new connection's TLS, if there is to be any.
    pub fn session(&self) -> Result<Option<Box<Session>>> {
        let Some(config) = self.tls.clone() else { return Ok(None) };
        let mut connection = ClientConnection::new(config, Ipv4Addr::LOCALHOST.into())?;
        connection.set_buffer_limit(None);
        Ok(Some(Box::new(Session(connection))))
    }
}

/// TLS without I/O.
pub struct Session(ClientConnection);

impl Session {
    /// Turns all of `plain` into records, or holds it until the handshake is over.
    pub fn seal(&mut self, plain: &mut Vec<u8>, records: &mut Vec<u8>) -> io::Result<()> {
        self.0.writer().write_all(plain)?;
        plain.clear();
        while self.0.wants_write() {
            self.0.write_tls(records)?;
        }
        Ok(())
    }

    /// Takes records, and returns what is whole in them.
    pub fn open<'a>(&mut self, mut records: &[u8], plain: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        plain.clear();
        while !records.is_empty() && self.0.read_tls(&mut records)? > 0 {
            self.0.process_new_packets()?;
            match self.0.reader().read_to_end(plain) {
                Err(fault) if fault.kind() != ErrorKind::WouldBlock => return Err(fault.into()),
                _ => {}
            }
        }
        Ok(plain)
    }

    /// Whether it has something of its own to send, as during the handshake.
    pub fn wants_write(&self) -> bool {
        self.0.wants_write()
    }

    /// For a socket that blocks.
    pub fn over(self, socket: TcpStream) -> impl Read + Write {
        rustls::StreamOwned::new(self.0, socket)
    }
}
