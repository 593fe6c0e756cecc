//! `mesolith registry`: backs up and restores a master's registry.

use std::{
    fs::File,
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use mesolith_detector::zookeeper::Url;
use mesolith_registry::{Fact, backup, file, zookeeper};
use mesolith_runtime::store::lock_dir;

use crate::terminal::printable;

const EXAMPLES: &str = "\
Examples:
  mesolith registry export --work_dir=/var/lib/mesolith backup.jsonl
  mesolith registry import --zk=zk://zk1:2181,zk2:2181,zk3:2181/mesos backup.jsonl";

enum Place {
    WorkDir(PathBuf),
    ZooKeeper(Url),
}

pub(crate) fn command() -> Command {
    let verb = |name, about, file, replace| {
        let work_dir = Arg::new("work_dir").long("work_dir").alias("work-dir").value_name("FOLDER");
        Command::new(name).about(about).group(ArgGroup::new("place").args(["work_dir", "zk"]).required(true)).args([
            work_dir.value_parser(value_parser!(PathBuf)).help("The --work_dir of a lone master"),
            Arg::new("zk").long("zk").value_name("URL").help("The --zk of several masters"),
            Arg::new("replace").long("replace").action(ArgAction::SetTrue).help(replace),
            Arg::new("file").value_name("FILE").required(true).value_parser(value_parser!(PathBuf)).help(file),
        ])
    };
    Command::new("registry")
        .about("Back up and restore a master's registry")
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(verb(
            "export",
            "Write a backup; masters may be running",
            "The backup to write, or - for standard output",
            "Overwrite FILE if it exists",
        ))
        .subcommand(verb(
            "import",
            "Restore a backup; no master may be running",
            "The backup to read, or - for standard input",
            "Overwrite a registry that is not empty, or is damaged",
        ))
}

pub(crate) fn main(matches: &ArgMatches) -> ExitCode {
    let Some((verb, matches)) = matches.subcommand() else { return ExitCode::from(2) };
    let path = matches.get_one::<PathBuf>("file").map_or(Path::new("-"), PathBuf::as_path);
    let work = if verb == "export" { export } else { import };
    let outcome = place(matches).map_err(|fault| (fault, 2));
    let (text, code) =
        match outcome.and_then(|own| work(&own, path, matches.get_flag("replace")).map_err(|fault| (fault, 1))) {
            Ok(facts) => (format!("{verb}ed {}", summary(&facts)), 0),
            Err((fault, code)) => (format!("mesolith registry {verb}: {}", printable(&fault, 2000)), code),
        };
    let _ = writeln!(io::stderr(), "{text}");
    ExitCode::from(code)
}

fn place(matches: &ArgMatches) -> Result<Place, String> {
    match matches.get_one::<String>("zk") {
        Some(url) => url.parse().map(Place::ZooKeeper).map_err(|fault| format!("--zk: {fault}")),
        None => Ok(Place::WorkDir(matches.get_one::<PathBuf>("work_dir").cloned().unwrap_or_default())),
    }
}

fn export(place: &Place, path: &Path, replace: bool) -> Result<Vec<Fact>, String> {
    let facts = match place {
        Place::WorkDir(folder) => file::read(&folder.join(file::NAME)).map_err(|error| error.to_string())?,
        Place::ZooKeeper(url) => {
            within(url, zookeeper::read(url))?.ok_or_else(|| format!("{url}: there is no registry"))?
        }
    };
    let written =
        if path == Path::new("-") { backup::write(&facts, io::stdout()) } else { save(&facts, path, replace) };
    written.map(|()| facts).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => format!("{} exists; give --replace to overwrite it", path.display()),
        _ => format!("cannot write {}: {error}", path.display()),
    })
}

/// The file appears whole or not at all, for this user alone.
fn save(facts: &[Fact], path: &Path, replace: bool) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file; - stands for standard output"));
    }
    let folder = File::open(path.parent().unwrap_or(&path))?;
    let new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    backup::write(facts, new.as_file())?;
    new.as_file().sync_all()?;
    if replace { new.persist(&path) } else { new.persist_noclobber(&path) }?;
    folder.sync_all()
}

fn import(place: &Place, path: &Path, replace: bool) -> Result<Vec<Fact>, String> {
    let named = |fault: &dyn std::fmt::Display| format!("{}: {fault}", path.display());
    let facts = match path == Path::new("-") {
        true => backup::read(io::stdin().lock()),
        false => backup::read(BufReader::new(File::open(path).map_err(|error| named(&error))?)),
    };
    let facts = facts.map_err(|fault| named(&fault))?;
    match place {
        Place::WorkDir(folder) => restore(folder, &facts, replace)?,
        Place::ZooKeeper(url) => within(url, zookeeper::replace(url, &facts, replace))?,
    }
    Ok(facts)
}

fn restore(folder: &Path, facts: &[Fact], replace: bool) -> Result<(), String> {
    let (_lock, path) = (lock_dir(folder).map_err(|error| error.to_string())?, folder.join(file::NAME));
    if !replace && path.exists() && !file::read(&path).map_err(|error| error.to_string())?.is_empty() {
        return Err(format!("{}: {}", path.display(), backup::OCCUPIED));
    }
    file::replace(&path, facts).map_err(|error| error.to_string())
}

fn within<T>(url: &Url, work: impl Future<Output = Result<T, zookeeper::Error>>) -> Result<T, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(work).map_err(|error| format!("{url}: {error}"))
}

fn summary(facts: &[Fact]) -> String {
    let count = |is_kind: fn(&Fact) -> bool, kind: &str| match facts.iter().filter(|fact| is_kind(fact)).count() {
        1 => format!("1 {kind}"),
        count => format!("{count} {kind}s"),
    };
    let counts = [
        count(|fact| matches!(fact, Fact::Agent(..)), "agent"),
        count(|fact| matches!(fact, Fact::Framework(..)), "framework"),
        count(|fact| matches!(fact, Fact::Quota(..)), "quota"),
        count(|fact| matches!(fact, Fact::Weight(..)), "weight"),
        count(|fact| matches!(fact, Fact::Maintenance(..)), "maintenance schedule"),
    ];
    counts.join(", ")
}
