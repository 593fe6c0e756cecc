//! The fetcher: a process that puts a container's downloads in its sandbox, with the rights of its user.
//!
//! Its standard input is a file in memory that holds its order. If it fails, it leaves the failure there.

mod archives;
mod cache;
mod config;
mod decoders;
mod job;
mod source;
#[cfg(test)]
mod tests;
mod transfer;
mod tree;
mod unpacker;
pub(crate) mod web;

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::{
        fd::AsFd,
        unix::{fs::FileExt, process::ExitStatusExt},
    },
    process::ExitStatus,
};

use prost::Message;
use rustix::fs::{MemfdFlags, memfd_create};

pub use self::config::Config;
use self::job::Job;
pub(crate) use self::source::without_password;
use crate::{
    Stage, helper,
    protocol::{Failure, Spec},
};

/// The exit code that says that the order has been replaced by a failure.
const FAILED: i32 = 3;
const MAX_FAILURE_SIZE: usize = 64 * 1024;
/// What the fetcher keeps of the agent's environment, in upper or lower case.
const VARIABLES: [&str; 7] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH"];

#[derive(Message)]
struct Order {
    #[prost(message, required, tag = "1")]
    spec: Spec,
    #[prost(message, required, tag = "2")]
    config: Config,
}

/// The standard input for the fetcher of a launch.
pub(crate) fn order(spec: &Spec, config: &Config) -> io::Result<File> {
    let (sandbox, user, downloads) = (spec.sandbox.clone(), spec.user.clone(), spec.downloads.clone());
    let file = File::from(memfd_create("fetch", MemfdFlags::CLOEXEC)?);
    let spec = Spec { sandbox, user, downloads, nesting: spec.nesting.clone(), ..Spec::default() };
    let order = Order { spec, config: config.clone() };
    file.write_all_at(&order.encode_to_vec(), 0)?;
    Ok(file)
}

/// The fetcher as a program. It switches user by itself, since the user may have no right to run this binary.
pub(crate) fn program(spec: &Spec) -> Spec {
    let inherited = VARIABLES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
    let environment = inherited.filter_map(|name| Some(format!("{name}={}", std::env::var(&name).ok()?))).collect();
    let (program, argv) = (helper::OWN_BINARY.into(), vec![helper::FETCHER.into()]);
    Spec { sandbox: spec.sandbox.clone(), program, argv, environment, ..Spec::default() }
}

/// What came of an order, given the wait status of its fetcher.
pub(crate) fn outcome(order: &File, status: i32) -> Result<(), Failure> {
    let status = ExitStatus::from_raw(status);
    if status.success() {
        return Ok(());
    }
    let mut bytes = vec![0; MAX_FAILURE_SIZE];
    let length = order.read_at(&mut bytes, 0).unwrap_or(0);
    let failure = Failure::decode(&bytes[..length]).ok().filter(|_| status.code() == Some(FAILED));
    Err(failure.unwrap_or_else(|| Failure::new(Stage::Fetch, format!("the fetcher ended with {status}"))))
}

/// The fetcher's `main`.
pub(crate) fn run() -> io::Result<()> {
    let mut order = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut bytes = Vec::new();
    order.rewind()?;
    order.read_to_end(&mut bytes)?;
    let Order { spec, config } = Order::decode(&*bytes)?;
    let Err(failure) = (Job { spec: &spec, config: &config }).run() else { return Ok(()) };
    eprintln!("{}", failure.message);
    order.set_len(0)?;
    order.write_all_at(&failure.encode_to_vec(), 0)?;
    std::process::exit(FAILED)
}
