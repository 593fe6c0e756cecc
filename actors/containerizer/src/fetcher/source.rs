//! Works out where a download comes from and where it goes.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Component, Path, PathBuf},
};

use reqwest::Url;

use super::archives::Packing;
use crate::protocol::Fetch;

/// Linux's `NAME_MAX`.
const MAX_FILE_NAME: usize = 255;

#[derive(Debug, PartialEq)]
pub enum Source {
    File { path: PathBuf, is_uri: bool },
    Web(Url),
}

/// A download that can be tried.
#[derive(Debug, PartialEq)]
pub struct Item {
    pub source: Source,
    /// Relative to the sandbox, and inside it.
    pub destination: PathBuf,
    /// The name as the URI spells it, if that differs. Commands that were written for Mesos use it.
    pub alias: Option<PathBuf>,
    pub executable: bool,
    /// How it is packed, if it is to be unpacked.
    pub packing: Option<Packing>,
}

impl Item {
    /// Relative paths start in `home`, unless that is empty.
    pub fn parse(fetch: &Fetch, home: &Path) -> Result<Self, String> {
        let uri = fetch.uri.trim_start();
        let source = Source::parse(uri, home)?;
        let (destination, alias) = match fetch.output_file.as_deref() {
            Some(name) => {
                let fault = || format!("output_file {name:?} must be the relative path of a file inside the sandbox");
                (inside_sandbox(name).ok_or_else(fault)?, None)
            }
            None => source.names(uri).ok_or("its path does not end in a file name; set output_file")?,
        };
        let packing = Packing::of(&destination).filter(|_| fetch.extract && !fetch.executable);
        Ok(Self { source, destination, alias, executable: fetch.executable, packing })
    }
}

impl Source {
    fn parse(uri: &str, home: &Path) -> Result<Self, String> {
        let Some((scheme, rest)) = uri.split_once("://").filter(|_| !uri.starts_with('/')) else {
            return match home.join(uri) {
                path if path.is_absolute() => Ok(Self::File { path, is_uri: false }),
                _ => Err("a local path must be absolute, unless the agent has --frameworks_home".into()),
            };
        };
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("localhost").unwrap_or(rest)) {
            ("file", path) if path.starts_with('/') => Ok(Self::File { path: path.into(), is_uri: true }),
            ("file", _) => Err("the path of a file URI must be absolute".into()),
            ("http" | "https", _) => Url::parse(uri).map(Self::Web).map_err(|error| error.to_string()),
            _ => Err(format!("the scheme {scheme:?} is not supported; use http, https, file or an absolute path")),
        }
    }

    /// The name of its file, and the alias.
    fn names(&self, uri: &str) -> Option<(PathBuf, Option<PathBuf>)> {
        let (path, is_encoded) = match self {
            Self::File { is_uri, .. } => (uri, *is_uri),
            Self::Web(url) if url.path().ends_with('/') => return None,
            Self::Web(_) => (uri.trim_end().split(['?', '#']).next()?, true),
        };
        let is_name = |name: &OsStr| Path::new(name).file_name() == Some(name) && !name.as_bytes().contains(&0);
        let spelled = OsStr::new(path.rsplit('/').next()?);
        match percent_decoded(spelled) {
            name if is_encoded && name != spelled && is_name(&name) => {
                Some((name.into(), (spelled.len() <= MAX_FILE_NAME).then(|| spelled.into())))
            }
            _ => is_name(spelled).then(|| (spelled.into(), None)),
        }
    }
}

/// A `%` without two hexadecimal digits stands for itself.
pub fn percent_decoded(text: &OsStr) -> OsString {
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while let Some(first) = rest.first() {
        let (byte, length) = match (first, digit(rest.get(1)), digit(rest.get(2))) {
            (b'%', Some(high), Some(low)) => ((high * 16 + low) as u8, 3),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    OsString::from_vec(bytes)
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
        let fetch =
            Fetch { uri: uri.into(), extract: true, output_file: output_file.map(Into::into), ..Fetch::default() };
        Item::parse(&fetch, Path::new(""))
    }

    #[test]
    fn a_name_is_decoded_unless_that_makes_it_a_path() {
        let names = |uri| parse(uri, None).map(|item| (item.destination, item.alias)).unwrap();
        assert_eq!(names("http://host/caf%C3%A9%20100%"), ("café 100%".into(), Some("caf%C3%A9%20100%".into())));
        assert_eq!(names("http://host/café"), ("café".into(), None));
        assert_eq!(names("http://host/..%2Fup"), ("..%2Fup".into(), None));
        assert_eq!(names("/plain%20path"), ("plain%20path".into(), None));
    }

    #[test]
    fn the_name_in_the_sandbox_decides_what_is_unpacked() {
        let packing = |uri, output_file| parse(uri, output_file).unwrap().packing;
        assert_eq!(packing("http://host/app.tar.gz?sig=1", None), Some(Packing::Archive));
        assert_eq!(packing("/app", Some("in/app.zip")), Some(Packing::Archive));
        assert_eq!(packing("/app", Some("in/data.csv.gz")), Some(Packing::Gzip("data.csv".into())));
        for uri in ["/app.jar", "/data.xz", "/.gz"] {
            assert_eq!(packing(uri, None), None, "{uri}");
        }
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
            ("http://host", None, "set output_file"),
            ("http://host/a/%2e%2e", None, "set output_file"),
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
        fn a_destination_never_leaves_the_sandbox(path in "(a|\\.|/|%2e|%2F|%00){0,6}", output_file in prop::option::of("[a./]{0,10}")) {
            if let Ok(item) = parse(&format!("file:///{path}"), output_file.as_deref()) {
                prop_assert!(item.destination.components().all(|part| matches!(part, Component::Normal(_))));
            }
        }
    }
}
