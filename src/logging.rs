//! Sends the log to stderr, and to a file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use mesolith_runtime::logging::{file_in, verbosity};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    filter::filter_fn,
    fmt::{self, MakeWriter},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::{Error, flags::Flags};

static QUIET: AtomicBool = AtomicBool::new(false);

/// Logs as a daemon's flags say.
pub fn for_daemon(flags: &Flags, daemon: &str) -> Result<(), Error> {
    let open = |folder| open(Path::new(folder), daemon).map_err(|error| flags.error("log_dir", error));
    install(flags, Outputs { file: flags.text("log_dir").map(open).transpose()?, quiet: flags.get("quiet") });
    Ok(())
}

/// Logs to stderr, at the level and in the format of the flags.
pub fn to_stderr(flags: &Flags) {
    install(flags, Outputs::default());
}

/// Logs warnings and errors to stderr, as text.
pub fn warnings_to_stderr() {
    let _ = subscriber(Level::WARN, false, Outputs::default()).try_init();
}

/// Logs all but debugging to stderr, as text.
pub fn info_to_stderr() {
    let _ = subscriber(Level::INFO, false, Outputs::default()).try_init();
}

/// From now on stderr gets nothing but errors. This does not affect an embedder's own subscriber.
pub fn be_quiet() {
    QUIET.store(true, Ordering::Relaxed);
}

fn install(flags: &Flags, outputs: Outputs) {
    let level = match flags.text("logging_level") {
        Some("DEBUG") => Level::DEBUG,
        Some("WARNING") => Level::WARN,
        Some("ERROR") => Level::ERROR,
        _ => Level::INFO,
    };
    // This fails only where an embedder has a subscriber already, which then stays.
    let _ = subscriber(level, flags.text("log_format") == Some("json"), outputs).try_init();
}

fn subscriber(level: Level, json: bool, outputs: Outputs) -> tracing::Dispatch {
    let filter = filter_fn(move |event| is_logged(event.target(), *event.level(), level, verbosity()));
    let format = fmt::fmt().with_max_level(Level::DEBUG).with_writer(outputs);
    match json {
        true => format.json().flatten_event(true).finish().with(filter).into(),
        false => format.with_target(false).finish().with(filter).into(),
    }
}

fn is_logged(target: &str, level: Level, flag: Level, verbosity: u32) -> bool {
    match verbosity {
        // It warns at every retry, and the cause is logged where it matters.
        _ if target.starts_with("zookeeper_client") => false,
        // Below warnings, libraries speak of their own threads and sockets.
        _ if !target.starts_with("mesolith") => level <= flag.min(Level::WARN),
        0 => level <= flag,
        1.. => level <= Level::DEBUG,
    }
}

fn open(folder: &Path, daemon: &str) -> io::Result<File> {
    crate::work_dir::create(folder)?;
    // Tasks of other users must not get round `access_mesos_logs`.
    std::os::unix::fs::OpenOptionsExt::mode(fs::OpenOptions::new().create(true).append(true), 0o640)
        .open(file_in(folder, daemon))
}

#[derive(Default)]
struct Outputs {
    file: Option<File>,
    quiet: bool,
}

/// Where one line goes.
struct Line<'a> {
    file: Option<&'a File>,
    stderr: bool,
}

impl<'a> MakeWriter<'a> for Outputs {
    type Writer = Line<'a>;

    fn make_writer(&'a self) -> Line<'a> {
        Line { file: self.file.as_ref(), stderr: true }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Line<'a> {
        let quiet = self.quiet || QUIET.load(Ordering::Relaxed);
        Line { file: self.file.as_ref(), stderr: !quiet || *event.level() == Level::ERROR }
    }
}

impl Write for Line<'_> {
    /// Never fails: a closed stderr or a full disk must not stop a daemon.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(mut file) = self.file {
            let _ = file.write_all(line);
        }
        if self.stderr {
            let _ = io::stderr().write_all(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_into(file: File, level: Level, json: bool) {
        tracing::dispatcher::with_default(&subscriber(level, json, Outputs { file: Some(file), quiet: true }), || {
            tracing::info!(port = 1, "started");
            tracing::info!(target: "actix_server", "a library's detail");
            tracing::warn!("careful");
        });
    }

    fn logged(level: Level, json: bool) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        log_into(open(&folder.path().join("new"), "master").unwrap(), level, json);
        fs::read_to_string(folder.path().join("new/mesolith-master.log")).unwrap().lines().map(String::from).collect()
    }

    #[test]
    fn the_file_gets_lines_from_the_level_up_without_the_details_of_libraries() {
        assert!(matches!(&logged(Level::INFO, false)[..], [first, _] if first.ends_with("INFO started port=1")));
        assert!(matches!(&logged(Level::WARN, false)[..], [only] if only.ends_with("WARN careful")));
    }

    #[test]
    fn a_raised_verbosity_opens_our_own_details_only() {
        let debug = |target, verbosity| is_logged(target, Level::DEBUG, Level::ERROR, verbosity);
        assert_eq!([debug("mesolith_agent", 0), debug("mesolith_agent", 1), debug("actix", 9)], [false, true, false]);
    }

    #[test]
    fn a_json_line_is_one_flat_object() {
        let line: serde_json::Value = serde_json::from_str(&logged(Level::INFO, true)[0]).unwrap();
        assert_eq!((&line["level"], &line["message"], &line["port"]), (&"INFO".into(), &"started".into(), &1.into()));
    }

    #[test]
    fn an_output_that_cannot_be_written_is_no_error() {
        let read_only = File::open("/dev/null").unwrap();
        assert_eq!(Line { file: Some(&read_only), stderr: false }.write(b"lost").unwrap(), 4);
    }
}
