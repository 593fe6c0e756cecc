//! Works out where a download comes from and where it goes.

use std::path::{Component, Path, PathBuf};

use reqwest::Url;

use crate::protocol::Fetch;

const ARCHIVES: [&str; 9] = [".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".zip", ".gz", ".bz2", ".xz"];

#[derive(Debug, PartialEq)]
pub enum Source {
    File(PathBuf),
    Web(Url),
}

/// A download that can be tried.
#[derive(Debug, PartialEq)]
pub struct Item {
    pub source: Source,
    /// Relative to the sandbox, and inside it.
    pub destination: PathBuf,
    pub executable: bool,
}

impl Item {
    pub fn parse(fetch: &Fetch) -> Result<Self, String> {
        let source = Source::parse(fetch.uri.trim_start())?;
        let name = match fetch.output_file.as_deref() {
            Some(name) => name,
            None => source.name().ok_or("its path does not end in a file name; set output_file")?,
        };
        let destination = inside_sandbox(name)
            .ok_or_else(|| format!("output_file {name:?} must be the relative path of a file inside the sandbox"))?;
        if fetch.extract && !fetch.executable && ARCHIVES.iter().any(|ending| name.ends_with(ending)) {
            return Err("unpacking archives is not supported; set extract to false and unpack it in the command".into());
        }
        Ok(Self { source, destination, executable: fetch.executable })
    }
}

impl Source {
    fn parse(uri: &str) -> Result<Self, String> {
        let local = |path: &str| match path.starts_with('/') {
            true => Ok(Self::File(path.into())),
            false => Err("a local path must be absolute".to_owned()),
        };
        let Some((scheme, rest)) = uri.split_once("://").filter(|_| !uri.starts_with('/')) else { return local(uri) };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => local(rest.strip_prefix("localhost").unwrap_or(rest)),
            "http" | "https" => Url::parse(uri).map(Self::Web).map_err(|error| error.to_string()),
            _ => Err(format!("the scheme {scheme:?} is not supported; use http, https, file or an absolute path")),
        }
    }

    fn name(&self) -> Option<&str> {
        let path = match self {
            Self::File(path) => path.to_str()?,
            Self::Web(url) => url.path(),
        };
        path.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."))
    }
}

fn inside_sandbox(name: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for component in Path::new(name).components() {
        match component {
            Component::Normal(part) => path.push(part),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    (path.file_name().is_some() && !name.ends_with('/')).then_some(path)
}

/// The URI as it may be shown.
pub fn without_password(uri: &str) -> String {
    let Some((scheme, rest)) = uri.split_once("://") else { return uri.to_owned() };
    // A password with an unescaped slash makes the URI invalid, and must not be shown either.
    let authority = if Url::parse(uri).is_ok() { rest.find(['/', '?', '#']) } else { None };
    let credentials = rest[..authority.unwrap_or(rest.len())].rfind('@').map(|at| rest.split_at(at));
    match credentials.and_then(|(credentials, after)| Some((credentials.split_once(':')?.0, after))) {
        Some((user, after)) => format!("{scheme}://{user}{after}"),
        None => uri.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(uri: &str, output_file: Option<&str>) -> Result<Item, String> {
        Item::parse(&Fetch {
            cache: false,
            uri: uri.into(),
            executable: false,
            extract: true,
            output_file: output_file.map(Into::into),
        })
    }

    #[test]
    fn a_file_is_named_after_the_end_of_the_path_or_as_asked() {
        for uri in ["/a/b", " file:///a/b", "file://localhost/a/b", "HTTP://host/a/b?c=/d.tgz#e", "/a://b"] {
            assert_eq!(parse(uri, None).unwrap().destination, Path::new("b"), "{uri}");
        }
        assert_eq!(parse("https://host", Some("./a/../b/c")).unwrap().destination, Path::new("b/c"));
    }

    #[test]
    fn what_cannot_be_fetched_is_refused_with_the_reason() {
        let cases = [
            ("relative/file", None, "must be absolute"),
            ("file://host/file", None, "must be absolute"),
            ("hdfs://host/file", None, "\"hdfs\" is not supported"),
            ("http://", None, "empty host"),
            ("http://host/", None, "set output_file"),
            ("http://host/app.tar.gz?sig=1", None, "set extract to false"),
            ("/file", Some("app.zip"), "not supported"),
            ("/file", Some("/absolute"), "inside the sandbox"),
            ("/file", Some("a/../../b"), "inside the sandbox"),
            ("/file", Some(""), "inside the sandbox"),
        ];
        for (uri, output_file, reason) in cases {
            let message = parse(uri, output_file).unwrap_err();
            assert!(message.contains(reason), "{uri}: {message}");
        }
    }

    #[test]
    fn only_the_password_is_removed() {
        assert_eq!(without_password("http://me:p@ss@host:80/a:b@c"), "http://me@host:80/a:b@c");
        assert_eq!(without_password("http://me:p/ss@host/file"), "http://me@host/file");
        assert_eq!(without_password("http://host:80/a@b"), "http://host:80/a@b");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_destination_never_leaves_the_sandbox(path in "[a./]{0,10}", output_file in prop::option::of("[a./]{0,10}")) {
            if let Ok(item) = parse(&format!("/{path}"), output_file.as_deref()) {
                prop_assert!(item.destination.components().all(|part| matches!(part, Component::Normal(_))));
            }
        }
    }
}
