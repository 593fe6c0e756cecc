//! Copies or downloads one file into the working directory.

use std::{
    error::Error,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    time::Duration,
};

use reqwest::{Client, Url};

use super::source::{Item, Source};
use crate::protocol::cause;

const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub fn transfer(item: &Item) -> Result<(), String> {
    let file = match &item.source {
        Source::File(path) => copy(path, &item.destination)?,
        Source::Web(url) => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cause)?;
            runtime.block_on(download(url, &item.destination, STALL_TIMEOUT))?
        }
    };
    if item.executable {
        file.set_permissions(Permissions::from_mode(0o755)).map_err(cannot_write(&item.destination))?;
    }
    Ok(())
}

/// Keeps the permissions, as `cp` does, but lets the owner write.
fn copy(source: &Path, destination: &Path) -> Result<File, String> {
    let metadata = fs::metadata(source).map_err(cause)?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut source = File::open(source).map_err(cause)?;
    let mut file = create(destination, metadata.permissions().mode() & 0o777 | 0o600)?;
    io::copy(&mut source, &mut file).map_err(|error| format!("cannot copy it to {destination:?}: {}", cause(error)))?;
    Ok(file)
}

async fn download(url: &Url, destination: &Path, stall_timeout: Duration) -> Result<File, String> {
    let failed = |error: reqwest::Error| match error.is_timeout() {
        true => format!("nothing arrived for {stall_timeout:?}"),
        false => root_cause(&error.without_url()),
    };
    let mut response = client(url, stall_timeout).map_err(failed)?.get(url.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()));
    }
    let mut file = create(destination, 0o644)?;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        file.write_all(&chunk).map_err(cannot_write(destination))?;
    }
    Ok(file)
}

fn client(url: &Url, stall_timeout: Duration) -> reqwest::Result<Client> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let builder = Client::builder().user_agent(concat!("mesolith/", env!("CARGO_PKG_VERSION")));
        builder.connect_timeout(stall_timeout).read_timeout(stall_timeout).referer(false)
    };
    // A machine without root certificates can still speak plain HTTP.
    builder().build().or_else(|error| match url.scheme() {
        "http" => builder().tls_certs_only([]).build(),
        _ => Err(error),
    })
}

fn create(destination: &Path, mode: u32) -> Result<File, String> {
    destination.parent().map(fs::create_dir_all).transpose().map_err(cannot_write(destination))?;
    let file = File::options().write(true).create(true).truncate(true).mode(mode).open(destination);
    file.map_err(cannot_write(destination))
}

fn cannot_write(destination: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot write {destination:?}: {}", cause(error))
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| cause(io::Error::other(error.to_string())), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_download_that_stalls_is_given_up() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}/file", silent.local_addr().unwrap())).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let result = download(&url, &directory.path().join("file"), Duration::from_millis(50)).await;
        assert_eq!(result.unwrap_err(), "nothing arrived for 50ms");
    }
}
