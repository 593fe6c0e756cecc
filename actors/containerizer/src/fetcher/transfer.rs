//! Gets the content of a URI.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{Client, Url};

use super::{
    source::percent_decoded,
    web::{client_builder, root_cause},
};
use crate::protocol::cause;

/// Opens a local file. A path from a `file` URI is tried as it stands first, which is how Mesos reads it.
pub fn open(path: &Path, is_uri: bool) -> Result<File, String> {
    let path = if is_uri && !path.exists() { PathBuf::from(percent_decoded(path.as_os_str())) } else { path.into() };
    // Opening a named pipe or a device could wait for ever.
    if !fs::metadata(&path).map_err(cause)?.is_file() {
        return Err("it is not a regular file".into());
    }
    File::open(path).map_err(cause)
}

/// Downloads into the file that `create` makes once the server has agreed.
pub fn download(url: &Url, stall_timeout: Duration, create: impl FnOnce() -> io::Result<File>) -> Result<File, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cause)?;
    let result = runtime.block_on(async {
        let failed = |error| explain(error, stall_timeout);
        let mut response = client(url, stall_timeout).map_err(failed)?.get(url.clone()).send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        }
        let mut file = create().map_err(cannot_write)?;
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            file.write_all(&chunk).map_err(cannot_write)?;
        }
        Ok(file)
    });
    // A name server that hangs is not waited for.
    runtime.shutdown_background();
    result
}

pub fn cannot_write(error: io::Error) -> String {
    format!("cannot write it to the sandbox: {}", cause(error))
}

fn client(url: &Url, stall_timeout: Duration) -> reqwest::Result<Client> {
    let builder = || match stall_timeout {
        Duration::ZERO => client_builder(),
        timeout => client_builder().connect_timeout(timeout).read_timeout(timeout),
    };
    // A machine without root certificates can still speak plain HTTP.
    builder().build().or_else(|error| match url.scheme() {
        "http" => builder().tls_certs_only([]).build(),
        _ => Err(error),
    })
}

fn explain(error: reqwest::Error, stall_timeout: Duration) -> String {
    if error.is_timeout() && !stall_timeout.is_zero() {
        return format!("nothing arrived for {stall_timeout:?}; see --fetcher_stall_timeout");
    }
    let scheme = error.url().filter(|_| error.is_connect()).map(|url| url.scheme().to_owned());
    let names = scheme.iter().flat_map(|scheme| [format!("{scheme}_proxy"), "all_proxy".into()]);
    let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let proxy = names.flat_map(|name| [name.to_uppercase(), name]).find(is_set);
    let hint = proxy.map(|name| format!(" (the agent's environment sets {name})"));
    root_cause(&error.without_url()) + &hint.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_uri_is_read_as_it_stands_or_else_decoded() {
        let folder = tempfile::tempdir().unwrap();
        let read = |name, is_uri| open(&folder.path().join(name), is_uri).map(|file| io::read_to_string(file).unwrap());
        fs::write(folder.path().join("a b"), "decoded").unwrap();
        assert_eq!(read("a%20b", true).unwrap(), "decoded");
        assert_eq!(read("a%20b", false).unwrap_err(), "no such file or directory");
        fs::write(folder.path().join("a%20b"), "literal").unwrap();
        assert_eq!(read("a%20b", true).unwrap(), "literal");
    }
}
