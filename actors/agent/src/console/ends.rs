//! The agent's ends of a container's pipes or terminal.

use std::{
    ffi::OsString,
    fs, io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStringExt, fs::DirBuilderExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use mesolith_containerizer::Streams;
use mesolith_wire::v1::{self, agent::process_io::data::Type};
use rustix::{
    fs::{CWD, Mode, OFlags, mkfifoat, open},
    pty,
    termios::{Winsize, tcsetwinsize},
};
use tokio::io::{Interest, unix::AsyncFd};
use uuid::Uuid;

/// Holds a folder of named pipes for each container, below the work_dir.
const FOLDER: &str = "meta/consoles";

/// Each end is open both ways, so that none waits for the container, or sees the end of its input before that starts.
const FLAGS: OFlags = OFlags::RDWR.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// The rows and columns of a terminal whose caller has named none.
const DEFAULT_SIZE: v1::tty_info::WindowSize = v1::tty_info::WindowSize { rows: 24, columns: 80 };

/// Removes the pipes that an earlier agent has left.
pub(crate) fn clear(work_dir: &Path) {
    _ = fs::remove_dir_all(work_dir.join(FOLDER));
}

pub(super) struct End(AsyncFd<OwnedFd>);

pub(super) struct Ends {
    pub outputs: Vec<(Type, Arc<End>)>,
    /// Keeps a terminal from hanging up while the container does not have it open.
    _inner_side: Option<OwnedFd>,
    folder: Option<PathBuf>,
}

impl Ends {
    /// Also returns the end for input.
    pub fn pipes(work_dir: &Path) -> io::Result<(Self, Arc<End>, Streams)> {
        let folder = work_dir.join(FOLDER).join(Uuid::new_v4().to_string());
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| folder.join(name));
        let mut ends = Self { outputs: Vec::new(), _inner_side: None, folder: Some(folder) };
        let make = |path: &Path| {
            // The folder keeps others out. The container's user must be able to open /dev/stdout again.
            mkfifoat(CWD, path, Mode::empty())?;
            rustix::fs::chmod(path, Mode::from_raw_mode(0o666))?;
            End::open(path)
        };
        ends.outputs = vec![(Type::Stdout, make(&stdout)?), (Type::Stderr, make(&stderr)?)];
        Ok((ends, make(&stdin)?, Streams::Pipes { stdin, stdout, stderr }))
    }

    pub fn terminal(wanted: &v1::TtyInfo) -> io::Result<(Self, Arc<End>, Streams)> {
        let end = End::open(Path::new("/dev/ptmx"))?;
        pty::unlockpt(&end.0)?;
        end.resize(&v1::TtyInfo { window_size: wanted.window_size.or(Some(DEFAULT_SIZE)) })?;
        let path = PathBuf::from(OsString::from_vec(pty::ptsname(&end.0, Vec::new())?.into_bytes()));
        let _inner_side = Some(open(&path, FLAGS, Mode::empty())?);
        let ends = Self { outputs: vec![(Type::Stdout, end.clone())], _inner_side, folder: None };
        Ok((ends, end, Streams::Terminal(path)))
    }
}

impl Drop for Ends {
    fn drop(&mut self) {
        self.folder.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    }
}

impl End {
    #[allow(deprecated, reason = "it is unsound only for a descriptor that is not owned, and its successor is unsafe")]
    fn open(path: &Path) -> io::Result<Arc<Self>> {
        Ok(Self(AsyncFd::new(open(path, FLAGS, Mode::empty())?)?).into())
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.async_io(Interest::READABLE, |_| self.read_now(buffer)).await
    }

    /// Fails if nothing is there.
    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.0.async_io(Interest::WRITABLE, |own| Ok(rustix::io::write(own, bytes)?)).await?..];
        }
        Ok(())
    }

    pub fn resize(&self, terminal: &v1::TtyInfo) -> io::Result<()> {
        let Some(size) = terminal.window_size else { return Ok(()) };
        let [ws_row, ws_col] = [size.rows, size.columns].map(|count| count.try_into().unwrap_or(u16::MAX));
        Ok(tcsetwinsize(&self.0, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?)
    }
}
