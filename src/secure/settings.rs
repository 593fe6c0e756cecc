//! The flags and variables that put the files of `secure init` to use.

use std::{net::IpAddr, path::Path};

use super::folder::File;

const MASTER_SWITCHES: [&str; 5] = [
    "authenticate_http_readonly",
    "authenticate_http_readwrite",
    "authenticate_http_frameworks",
    "authenticate_frameworks",
    "authenticate_agents",
];
const AGENT_SWITCHES: [&str; 4] = [
    "authenticate_http_readonly",
    "authenticate_http_readwrite",
    "authenticate_http_executors",
    "authenticate_resource_providers",
];

/// Names and their values.
type Settings = Vec<(&'static str, String)>;

/// A folder that `secure init` writes.
pub struct Keys {
    /// An absolute path.
    pub(super) folder: String,
}

impl Keys {
    pub fn at(folder: &Path) -> Result<Self, String> {
        let absolute = std::path::absolute(folder).map_err(|error| format!("{folder:?}: {error}"))?;
        let text = absolute.to_str().filter(|text| !text.contains(char::is_control));
        let text = text.ok_or_else(|| format!("{absolute:?}: the path must be UTF-8, without control characters"))?;
        Ok(Self { folder: text.into() })
    }

    /// Like [`at`](Self::at), for a folder that has been written.
    pub fn existing(folder: &Path) -> Result<Self, String> {
        let keys = Self::at(folder)?;
        match Path::new(&keys.path("ca.pem")).try_exists() {
            Ok(false) => Err(format!("it has no ca.pem; `mesolith secure init {}` fills it", keys.word(""))),
            _ => Ok(keys),
        }
    }

    fn path(&self, name: &str) -> String {
        if name.is_empty() { self.folder.clone() } else { format!("{}/{name}", self.folder.trim_end_matches('/')) }
    }

    /// The path of a file, or with "" of the folder, for a shell.
    pub fn word(&self, name: &str) -> String {
        quote(&self.path(name))
    }

    fn daemon(&self, kind: &str, switches: &[&'static str], files: &[(&'static str, &str)]) -> Settings {
        let (certificate, key) = (format!("{kind}.pem"), format!("{kind}.key"));
        let tls = [("tls_cert_file", &*certificate), ("tls_key_file", &key), ("tls_ca_file", "ca.pem")];
        let files =
            tls.iter().chain(files).chain(&[("acls", "acls.json")]).map(|(flag, name)| (*flag, self.path(name)));
        files.chain(switches.iter().map(|flag| (*flag, "true".into()))).collect()
    }

    fn master(&self) -> Settings {
        self.daemon("master", &MASTER_SWITCHES, &[("credentials", "credentials.json")])
    }

    fn agent(&self) -> Settings {
        let files = [
            ("credential", "agent.credential"),
            ("http_credentials", "credentials.json"),
            ("jwt_secret_key", "jwt.key"),
        ];
        self.daemon("agent", &AGENT_SWITCHES, &files)
    }

    /// The flags of the master, and those of an agent.
    pub fn flags(&self) -> [Vec<String>; 2] {
        [self.master(), self.agent()].map(|all| all.iter().map(|(flag, value)| format!("--{flag}={value}")).collect())
    }

    /// A file of variables for each daemon and each client. They are private, since a `zk://` may hold a password.
    pub(super) fn environments(&self, master: &str, hosts: &[String]) -> Vec<File> {
        let names = Vec::from_iter(hosts.iter().map(String::as_str).filter(|host| host.parse::<IpAddr>().is_err()));
        let daemon = |kind: &str, flags: Settings| {
            let flags = flags.into_iter().chain([("allowed_hosts", names.join(","))]);
            let variables = flags.map(|(flag, value)| (format!("MESOS_{}", flag.to_uppercase()), value));
            environment(kind, &format!("The flags of `mesolith {kind}`. The command line goes before them."), variables)
        };
        let client = |principal: &str| {
            let variables = [
                ("MESOS_MASTER", master.into()),
                (mesolith_driver::CREDENTIAL_VARIABLE, self.path(&format!("{principal}.credential"))),
                ("LIBPROCESS_SSL_ENABLED", "1".into()),
                ("LIBPROCESS_SSL_CA_FILE", self.path("ca.pem")),
            ];
            let about = format!("For the commands of mesolith and for the drivers, as the principal `{principal}`.");
            environment(principal, &about, variables.map(|(name, value)| (name.into(), value)))
        };
        let agent = [("master", master.into())].into_iter().chain(self.agent()).collect();
        let zk = master.starts_with("zk://").then(|| ("zk", master.into()));
        let own = zk.into_iter().chain(self.master()).collect();
        let clients = ["operator", "viewer", "framework", "provider"].map(client);
        [daemon("master", own), daemon("agent", agent)].into_iter().chain(clients).collect()
    }
}

/// It suits a shell's `.` and systemd's `EnvironmentFile=`, which passes over a line without `=`.
fn environment(name: &str, about: &str, variables: impl IntoIterator<Item = (String, String)>) -> File {
    let (mut text, mut export) = (format!("# {about}\n"), String::from("export"));
    for (name, value) in variables {
        text += &format!("{name}={}\n", quote(&value));
        export += &format!(" {name}");
    }
    File::private(format!("{name}.env"), format!("{text}{export}\n"))
}

fn quote(text: &str) -> String {
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:,@".contains(c)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn masters_stand_for_election_where_the_others_look_for_them() {
        let of_master = |master| Keys::at(Path::new("/keys")).unwrap().environments(master, &[]).remove(0).text;
        assert!(of_master("zk://a:2181/mesos").contains("\nMESOS_ZK=zk://a:2181/mesos\n"));
        assert!(!of_master("https://a:5050").contains("MESOS_ZK"));
    }

    #[test]
    fn a_shell_reads_every_value_as_it_is() {
        let values = ["plain", "a b", "it's", "\"$HOME\" `id` \\ * ! # é"];
        for value in values {
            let file = environment("own", "About.", [("OWN".into(), value.into())]);
            let output = Command::new("/bin/sh").args(["-c", &format!("{}printenv OWN", file.text)]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{value}\n"));
        }
        assert!(Keys::at(Path::new("/a\nb")).is_err());
        assert!(Keys::existing(Path::new("/no/such")).err().unwrap().ends_with("init /no/such` fills it"));
    }
}
