//! Credentials for registries, as Docker's own command line stores them.

use std::{collections::BTreeMap, fmt, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use super::image::DOCKER_HUB;
use crate::files;

/// The files that a task may fetch, in the order in which they count.
const FILES: [&str; 2] = [".docker/config.json", ".dockercfg"];
const LARGEST_FILE: usize = 1 << 20;

/// What opens one registry.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    pub identity_token: Option<String>,
    pub registry_token: Option<String>,
}

/// The contents of a `config.json` or a `.dockercfg`.
#[derive(Clone, Default, PartialEq)]
pub struct Logins(BTreeMap<String, Login>);

impl Logins {
    /// Reads either format. The error quotes nothing that could be secret.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut document: Map<String, Value> = serde_json::from_slice(text)
            .map_err(|error| format!("it is not a JSON object (line {}, column {})", error.line(), error.column()))?;
        let entries = match document.remove("auths") {
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err("\"auths\" is not an object".into()),
            None => document,
        };
        let mut logins = BTreeMap::new();
        for (address, entry) in &entries {
            let login = login(entry).map_err(|fault| format!("the \"auth\" of {address:?} {fault}"))?;
            if login != Login::default() {
                logins.insert(host(address).to_owned(), login);
            }
        }
        Ok(Self(logins))
    }

    pub(super) fn of_one(registry: &str, user: &str, password: Option<&str>) -> Self {
        let login = Login { user: Some(user.into()), password: password.map(String::from), ..Login::default() };
        Self([(host(registry).to_owned(), login)].into())
    }

    /// Reads what a task has fetched. Blocks.
    pub(super) fn in_sandbox(top: &Path, inner: &Path) -> Result<Self, String> {
        let read = |name: &'static str| Some((name, files::read(top, &inner.join(name), Some(0), LARGEST_FILE).ok()?));
        let Some((name, file)) = FILES.into_iter().find_map(read) else { return Ok(Self::default()) };
        if file.size > LARGEST_FILE as u64 {
            return Err(format!("cannot use the fetched {name}: it is larger than 1 MB"));
        }
        Self::parse(&file.data).map_err(|fault| format!("cannot use the fetched {name}: {fault}"))
    }

    pub(super) fn of(&self, registry: &str) -> Option<&Login> {
        self.0.get(host(registry))
    }
}

impl fmt::Debug for Logins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

fn login(entry: &Value) -> Result<Login, &'static str> {
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    let (mut user, mut password) = (field("username"), field("password"));
    if let Some(auth) = field("auth") {
        // The `base64` program breaks long lines, and `echo` ends the password with a line break.
        let pair = STANDARD.decode(auth.split_whitespace().collect::<String>()).map_err(|_| "is not base64")?;
        let pair = String::from_utf8_lossy(&pair);
        let (name, word) = pair.trim_end_matches(['\r', '\n']).split_once(':').ok_or("is not USER:PASSWORD")?;
        (user, password) = (Some(name.into()), Some(word.into()));
    }
    Ok(Login { user, password, identity_token: field("identitytoken"), registry_token: field("registrytoken") })
}

/// The one spelling of a registry's address.
fn host(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or(rest) {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn pair(logins: &Logins, registry: &str) -> Option<(String, String)> {
        let login = logins.of(registry)?.clone();
        login.user.zip(login.password)
    }

    #[test]
    fn both_formats_are_read_and_a_login_is_for_its_own_registry_alone() {
        let entries =
            json!({"https://index.docker.io/v1/": {"auth": "YTpi"}, "h:5000": {"username": "c", "password": "d"}});
        for text in [entries.to_string(), format!("\u{feff}{}\r\n", json!({"auths": entries, "psFormat": "x"}))] {
            let logins = Logins::parse(text.as_bytes()).unwrap();
            assert_eq!(pair(&logins, DOCKER_HUB), Some(("a".into(), "b".into())));
            assert_eq!(pair(&logins, "h:5000"), Some(("c".into(), "d".into())));
            assert_eq!(pair(&logins, "h"), None);
            assert_eq!(format!("{logins:?}"), r#"["docker.io", "h:5000"]"#);
        }
    }

    #[test]
    fn a_fault_is_named_without_the_secret() {
        let cases = [(r#""hunter2""#, "not a JSON object"), (r#"{"h": {"auth": "hunter2!"}}"#, "is not base64")];
        for (text, expected) in cases {
            let fault = Logins::parse(text.as_bytes()).unwrap_err();
            assert!(fault.contains(expected) && !fault.contains("hunter2"), "{fault}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_password_is_read_back(user in "[a-z]{1,8}", password in "\\PC{0,40}") {
            let text = json!({"auths": {"h": {"auth": STANDARD.encode(format!("{user}:{password}"))}}}).to_string();
            prop_assert_eq!(pair(&Logins::parse(text.as_bytes()).unwrap(), "h"), Some((user, password)));
        }
    }
}
