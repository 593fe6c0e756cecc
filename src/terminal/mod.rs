//! What the subcommands write, and ask, at a terminal or into a pipe.

pub mod table;
mod text;

use std::{
    io::{self, IsTerminal, Write},
    os::fd::{AsFd, BorrowedFd},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

pub use self::text::{Screener, printable, printable_json};

const LONGEST_REMARK: usize = 4000;

/// Writes to stdout. Returns whether anybody still reads it.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<bool, String> {
    write(io::stdout().as_fd(), bytes.as_ref())
}

/// Like [`print`], to stdout or stderr.
pub fn write(target: BorrowedFd<'_>, bytes: &[u8]) -> Result<bool, String> {
    match write_all(target, bytes) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write the output: {error}")),
    }
}

/// Whether stdout is a pipe that has been closed. A command that follows something quiet would not learn it otherwise.
pub fn reader_has_gone() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(PollFlags::ERR)
}

/// Says something on stderr, in the name of a subcommand.
pub fn remark(command: &str, text: &str) {
    let _ = write_all(io::stderr().as_fd(), signed(command, text).as_bytes());
}

/// What [`remark`] writes.
pub fn signed(command: &str, text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| printable(line, LONGEST_REMARK)).collect();
    format!("mesolith {command}: {}\n", lines.join("\n"))
}

/// The answer to a question of yes or no, or `None` if there is no terminal to ask on.
pub fn ask(question: &str) -> Option<bool> {
    io::stdin().is_terminal().then(|| {
        let mut answer = String::new();
        let _ = write!(io::stderr(), "{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    })
}

/// Also for a descriptor that another program has left in non-blocking mode.
pub fn write_all(target: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR | Errno::AGAIN) => {
                let _ = poll(&mut [PollFd::new(&target, PollFlags::OUT)], None);
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
