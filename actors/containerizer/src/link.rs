//! The actor's end of a keeper: its process and its socket.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    path::Path,
    process::{Child, Command, Stdio},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    sync::mpsc::UnboundedReceiver,
};

use crate::{frame, helper, protocol::Report};

const READ_SIZE: usize = 16 * 1024;

/// A running keeper. Dropping this tells it that its agent is gone.
pub struct Link {
    socket: UnixStream,
    process: Option<Child>,
}

impl Link {
    pub fn start(work_dir: &Path) -> io::Result<Self> {
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut command = Command::new(helper::OWN_BINARY);
        command.arg0(helper::KEEPER).current_dir(work_dir).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        Ok(Self { socket, process: Some(command.spawn()?) })
    }

    /// Carries frames out and reports in until the keeper ends. Reading never waits for writing.
    pub async fn serve(mut self, mut frames: UnboundedReceiver<Vec<u8>>, deliver: impl Fn(Vec<Report>)) {
        let (mut reader, mut writer) = self.socket.split();
        let write = async {
            while let Some(mut bytes) = frames.recv().await {
                while let Ok(more) = frames.try_recv() {
                    bytes.extend(more);
                }
                // If the keeper has died, its last reports are still to be read.
                let _ = writer.write_all(&bytes).await;
            }
        };
        let read = async {
            let mut bytes = Vec::with_capacity(READ_SIZE);
            while let Ok(1..) = reader.read_buf(&mut bytes).await {
                let (reports, used) = frame::take(&bytes);
                bytes.drain(..used);
                deliver(reports);
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // The keeper may live on for long, and must not stay a zombie afterwards.
        if let Some(mut process) = self.process.take() {
            let _ = std::thread::Builder::new().name("keeper-wait".into()).spawn(move || process.wait());
        }
    }
}
