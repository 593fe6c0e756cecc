//! How a container on a bridge reaches an agent that listens on loopback: by a further socket on the bridge's gateway.

use std::{
    cell::RefCell,
    io,
    net::{SocketAddr, TcpListener},
};

/// Serves on a socket those routes of the agent that containers need, and no others, for as long as the agent runs.
pub type Door = Box<dyn Fn(TcpListener) -> io::Result<()>>;

pub struct Doors {
    serve: Door,
    open: RefCell<Vec<SocketAddr>>,
}

impl Doors {
    pub fn new(serve: Door) -> Self {
        Self { serve, open: RefCell::default() }
    }

    /// The door on a gateway. A new one has the agent's port if that is free, since the next agent needs it again.
    pub fn on(&self, wanted: SocketAddr) -> io::Result<SocketAddr> {
        let known = self.open.borrow().iter().copied().find(|own| own.ip() == wanted.ip());
        known.map_or_else(|| self.open(wanted).or_else(|_| self.open(SocketAddr::new(wanted.ip(), 0))), Ok)
    }

    /// Opens a door at exactly this address, unless it is open.
    pub fn open(&self, address: SocketAddr) -> io::Result<SocketAddr> {
        if self.open.borrow().contains(&address) {
            return Ok(address);
        }
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        (self.serve)(listener)?;
        tracing::info!(%address, "serving executors and exports to the containers on a bridge");
        self.open.borrow_mut().push(address);
        Ok(address)
    }
}
