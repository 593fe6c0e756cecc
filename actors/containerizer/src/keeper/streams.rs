//! Opens the standard streams of a container that has others than the files in its sandbox.

use std::{fs::File, io, os::unix::fs::fchown, path::Path};

use rustix::{
    fs::{Mode, OFlags, fcntl_setfl},
    termios,
};

use crate::{
    Stage,
    protocol::{self, Failure, Spec, cause},
    sandbox::Output,
};

pub fn nowhere() -> Result<Output, Failure> {
    let null = || open_one(Path::new("/dev/null"), OFlags::WRONLY);
    Ok(Output { stdout: null()?, stderr: null()?, input: None, is_terminal: false })
}

/// Those that the launch asks for, or else `usual`.
pub fn open(spec: &Spec, usual: Output) -> Result<Output, Failure> {
    let open = |path: &[u8], access| open_one(protocol::path(path), access);
    match &spec.streams[..] {
        [stdin, stdout, stderr] => Ok(Output {
            input: Some(open(stdin, OFlags::RDONLY)?),
            stdout: open(stdout, OFlags::WRONLY)?,
            stderr: open(stderr, OFlags::WRONLY)?,
            is_terminal: false,
        }),
        [path] => {
            let terminal = open(path, OFlags::RDWR)?;
            let share = || {
                spec.user.iter().try_for_each(|user| fchown(&terminal, Some(user.uid), None))?;
                if spec.stands_in {
                    make_raw(&terminal)?;
                }
                Ok((terminal.try_clone()?, terminal.try_clone()?))
            };
            let (stdout, stderr) = share().map_err(|error| cannot_open(protocol::path(path), error))?;
            Ok(Output { stdout, stderr, input: Some(terminal), is_terminal: true })
        }
        _ => Ok(usual),
    }
}

/// Leaves echoes and line editing to the terminal in the container. That cannot wait for the stand-in, since input
/// may come before it is ready: a Ctrl-D that this terminal has taken in would later be read as a NUL.
fn make_raw(terminal: &File) -> io::Result<()> {
    let mut settings = termios::tcgetattr(terminal)?;
    settings.make_raw();
    Ok(termios::tcsetattr(terminal, termios::OptionalActions::Now, &settings)?)
}

/// Does not wait for the other end of a pipe.
fn open_one(path: &Path, access: OFlags) -> Result<File, Failure> {
    let file = rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
    let blocking = file.and_then(|file| fcntl_setfl(&file, OFlags::empty()).map(|()| file.into()));
    blocking.map_err(|errno| cannot_open(path, errno.into()))
}

fn cannot_open(path: &Path, error: io::Error) -> Failure {
    Failure::new(Stage::Exec, format!("cannot open {path:?} for its input or output: {}", cause(error)))
}
