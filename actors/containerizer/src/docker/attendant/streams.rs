//! Copies between the attendant's standard streams and a connection to the daemon.

use std::{io, os::fd::BorrowedFd, pin::Pin};

use bollard::{container::LogOutput, errors::Error};
use futures::{Stream, StreamExt};
use rustix::{stdio, termios};
use tokio::{
    fs::File,
    io::{AsyncWrite, AsyncWriteExt},
};

use super::order::Input;

/// The daemon ends a session at these keys, and by default at two that editors use.
pub const DETACH_KEYS: &str = "ctrl-^,ctrl-_,ctrl-^,ctrl-_,ctrl-^,ctrl-_,ctrl-@";

pub type Output = Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>;

/// Returns when the daemon has ended the output, and all of that is written.
pub async fn relay(output: Output, mut sink: Pin<Box<dyn AsyncWrite + Send>>, input: Input) {
    let feed = async {
        if input != Input::Nothing
            && let Ok(mut source) = open(stdio::stdin())
        {
            _ = tokio::io::copy(&mut source, &mut sink).await;
            _ = sink.shutdown().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        () = feed => {}
        () = drain(output) => {}
    }
}

/// What cannot be written is dropped: a full disk must not stop the container.
async fn drain(mut output: Output) {
    let (mut stdout, mut stderr) = (open(stdio::stdout()), open(stdio::stderr()));
    while let Some(Ok(piece)) = output.next().await {
        let file = if matches!(piece, LogOutput::StdErr { .. }) { &mut stderr } else { &mut stdout };
        if let Ok(file) = file {
            _ = file.write_all(piece.as_ref()).await;
            _ = file.flush().await;
        }
    }
}

/// As a file, it is served by another thread, so a reader that is slow does not keep signals waiting.
fn open(stream: BorrowedFd) -> io::Result<File> {
    Ok(File::from_std(stream.try_clone_to_owned()?.into()))
}

/// The rows and columns of the attendant's terminal, if it has one.
pub fn window() -> Option<(u16, u16)> {
    termios::tcgetwinsize(stdio::stdin()).ok().map(|size| (size.ws_row, size.ws_col)).filter(|size| *size != (0, 0))
}
