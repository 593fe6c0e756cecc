//! `mesolith logs`: what a task has written, or writes.

use std::{
    io::{self, IsTerminal},
    os::fd::{AsFd, BorrowedFd},
    thread::sleep,
    time::{Duration, Instant},
};

use clap::{Arg, ArgMatches, Command, value_parser};
use mesolith_model::quoted;
use reqwest::StatusCode;

use super::{
    Master,
    master::{patiently, wait_for},
    names::Named,
    options::{self, switch},
    sandbox::{self, File},
    tasks::{self, Task},
};
use crate::{
    client::Fault,
    terminal::{self, Screener},
};

const NOTES: &str = "The task's stdout goes to stdout, and its stderr to stderr. A task of a custom executor has the \
executor's.

Examples:
  mesolith logs web.1 -f -n 20
  mesolith logs web.1 --file stderr | grep -i error";

const PIECE: u64 = 1 << 20;
/// Each read repeats this much of the last, which shows whether the file is still the same.
const OVERLAP: usize = 64;
const PAUSE: Duration = Duration::from_millis(200);
/// How often the master is asked whether a quiet task has ended.
const STATE_INTERVAL: Duration = Duration::from_secs(1);

pub fn command() -> Command {
    let lines = Arg::new("lines").long("lines").short('n').alias("tail").value_name("COUNT");
    let file = Arg::new("file").long("file").value_name("NAME");
    Command::new("logs")
        .about("Show what a task has written")
        .after_help(NOTES)
        .args(tasks::subject())
        .args([
            switch("follow", "Go on until the task has ended").short('f'),
            lines.value_parser(value_parser!(u64)).help("Start this many lines before the end of each file"),
            file.help("Show only this file of the sandbox, such as stderr, and on stdout"),
            switch("raw", "Let colours and other control characters through to a terminal"),
            options::master_option(),
        ])
        .args(crate::access::options())
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (mut task, follows) = (tasks::find(master, matches)?, matches.get_flag("follow"));
    if follows && task.history.is_empty() {
        // Until its first update it has no sandbox, or still that of an earlier task with its id.
        let has_begun = |own: &Task| own.has_ended() || !own.history.is_empty();
        let probe = || Ok(task.refreshed(master)?.or(Some(task.clone())).filter(has_begun));
        task = wait_for(probe)?;
    }
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let files = match options::word(matches, "file") {
        Some(name) => vec![(name, stdout.as_fd())],
        None => vec![("stdout", stdout.as_fd()), ("stderr", stderr.as_fd())],
    };
    let open = |(name, target)| {
        Copy::open(File::new(master, &task, name), target, matches).map_err(|fault| match fault.status {
            Some(StatusCode::NOT_FOUND) => missing(&task, name, &fault),
            _ => fault.text,
        })
    };
    let mut copies: Vec<_> = files.into_iter().map(open).collect::<Result<_, _>>()?;
    if follows && !task.has_ended() {
        follow(master, &task, &mut copies)?;
    }
    copies.into_iter().try_for_each(Copy::finish).map(|()| String::new())
}

fn missing(task: &Task, name: &str, fault: &Fault) -> String {
    let hint = match task.has_ended() && ["stdout", "stderr"].contains(&name) {
        true => "; it never started, or its sandbox has been removed",
        false => "",
    };
    format!("task {} has no file {}{hint}\n{}", task.label(), quoted(name), fault.text)
}

/// Returns when the task has ended, or nobody reads on.
fn follow(master: &Master, task: &Task, copies: &mut [Copy<'_>]) -> Result<(), String> {
    let mut checked = Instant::now();
    while copies.iter().all(|copy| copy.is_read) && !terminal::reader_has_gone() {
        let mut is_quiet = true;
        for copy in &mut *copies {
            is_quiet &= !copy.advance(patiently(|| copy.fetch(PIECE))?)?;
        }
        if checked.elapsed() >= STATE_INTERVAL {
            if patiently(|| task.refreshed(master))?.is_none_or(|own| own.has_ended()) {
                for copy in copies.iter_mut() {
                    copy.end = patiently(|| copy.file.size())?;
                }
                return Ok(());
            }
            checked = Instant::now();
        }
        if is_quiet {
            sleep(PAUSE);
        }
    }
    copies.iter_mut().for_each(|copy| copy.is_read = false);
    Ok(())
}

/// One file on its way to stdout or stderr.
struct Copy<'a> {
    file: File<'a>,
    target: BorrowedFd<'a>,
    /// Only for a terminal.
    screener: Option<Screener>,
    offset: u64,
    /// The bytes before `offset`.
    overlap: Vec<u8>,
    /// Where [`Copy::finish`] stops, since a task may write faster than it reads.
    end: u64,
    is_read: bool,
}

impl<'a> Copy<'a> {
    fn open(file: File<'a>, target: BorrowedFd<'a>, matches: &ArgMatches) -> Result<Self, Fault> {
        let end = file.size()?;
        let offset = match matches.get_one::<u64>("lines") {
            Some(lines) => sandbox::start_of_last_lines(end, *lines, |offset, length| file.read(offset, length))?,
            None => 0,
        };
        let before = offset.min(OVERLAP as u64);
        let overlap = if before > 0 { file.read(offset - before, before)? } else { Vec::new() };
        let screener = (target.is_terminal() && !matches.get_flag("raw")).then(Screener::default);
        Ok(Self { file, target, screener, offset, overlap, end, is_read: true })
    }

    /// The overlap, and up to `length` new bytes.
    fn fetch(&self, length: u64) -> Result<Vec<u8>, Fault> {
        let overlap = self.overlap.len() as u64;
        self.file.read(self.offset.saturating_sub(overlap), overlap + length)
    }

    /// Shows what [`Copy::fetch`] gave. Returns whether there may be more at once.
    fn advance(&mut self, bytes: Vec<u8>) -> Result<bool, String> {
        let Some(new) = bytes.strip_prefix(&self.overlap[..]) else {
            // The file has begun again, as it does when the task writes to `> /dev/stderr`.
            (self.offset, self.overlap) = (0, Vec::new());
            return Ok(true);
        };
        self.offset += new.len() as u64;
        self.is_read = match &mut self.screener {
            Some(screener) => terminal::write(self.target, screener.pass(new).as_bytes())?,
            None => terminal::write(self.target, new)?,
        };
        let has_grown = !new.is_empty();
        self.overlap = bytes[bytes.len().saturating_sub(OVERLAP)..].into();
        Ok(has_grown)
    }

    fn finish(mut self) -> Result<(), String> {
        while self.is_read && self.offset < self.end && self.advance(self.fetch(PIECE.min(self.end - self.offset))?)? {}
        terminal::write(self.target, self.screener.map(Screener::finish).unwrap_or_default().as_bytes()).map(drop)
    }
}
