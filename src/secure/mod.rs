//! `mesolith secure init`: writes all that a closed cluster needs into one folder.

mod certificates;
mod folder;
mod rules;
mod settings;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use clap::{Arg, ArgAction, ArgMatches, Command, builder::NonEmptyStringValueParser, value_parser};
use mesolith_detector::Detector;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;
use time::OffsetDateTime;

pub use self::settings::Keys;
use self::{
    certificates::{Authority, LIFETIME},
    folder::File,
    rules::PRINCIPALS,
};
use crate::terminal;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// All of them fit into one handshake.
const MOST_HOSTS: usize = 200;

const EXAMPLES: &str = "\
Examples:
  mesolith secure init keys
  mesolith secure init /etc/mesolith --master m1.example --host 'node1.example,10.0.0.11' --user web";

struct Plan {
    keys: Keys,
    /// With `https://`, or `zk://`.
    master: String,
    hosts: Vec<String>,
    users: Vec<String>,
}

pub(crate) fn command() -> Command {
    let list = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name("NAME,...").value_delimiter(',').action(ArgAction::Append).help(help)
    };
    let about = "Write the certificates, credentials, ACLs and flags of a closed cluster";
    let init = Command::new("init").about(about).after_help(EXAMPLES).args([
        Arg::new("dir").value_name("DIR").required(true).value_parser(value_parser!(PathBuf)).help("Where to write"),
        list("host", "Names and IP addresses of masters and agents, beyond this machine's and loopback")
            .value_parser(certificates::host),
        list("user", "Whom the principal `framework` may run tasks as [default: you]")
            .value_parser(NonEmptyStringValueParser::new()),
        // It is not parsed here, since clap would repeat a password in its complaint.
        Arg::new("master")
            .long("master")
            .value_name("MASTER")
            .default_value("localhost:5050")
            .help("Where agents and clients find the master: HOST:PORT, several with commas, or zk://..."),
    ]);
    Command::new("secure")
        .about("Close a cluster")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(init)
}

pub(crate) fn main(matches: &ArgMatches) -> ExitCode {
    let (_, matches) = matches.subcommand().expect("clap requires one");
    let outcome =
        Plan::read(matches).map_err(|fault| (fault, 2)).and_then(|plan| plan.run().map_err(|fault| (fault, 1)));
    outcome.map_or_else(
        |(fault, code)| {
            terminal::remark("secure init", &fault);
            ExitCode::from(code)
        },
        |()| ExitCode::SUCCESS,
    )
}

impl Plan {
    fn read(matches: &ArgMatches) -> Result<Self, String> {
        let listed = |name| matches.get_many::<String>(name).into_iter().flatten().cloned();
        let (master, masters) = master(matches.get_one::<String>("master").expect("it has a default"))?;
        let named = this_machine().into_iter().chain(masters).filter_map(|host| certificates::host(&host).ok());
        let (mut hosts, mut seen) = (Vec::from(LOOPBACK.map(String::from)), BTreeSet::new());
        hosts.extend(named.chain(listed("host")));
        hosts.retain(|host| seen.insert(host.clone()));
        if hosts.len() > MOST_HOSTS {
            return Err(format!("--host: a certificate may have {MOST_HOSTS} names and addresses; use *.DOMAIN"));
        }
        let mut users = Vec::from_iter(listed("user"));
        users.extend(users.is_empty().then(own_name));
        let keys = Keys::at(matches.get_one::<PathBuf>("dir").expect("it is required"))?;
        Ok(Self { keys, master, hosts, users })
    }

    fn run(&self) -> Result<(), String> {
        let now = OffsetDateTime::now_utc();
        folder::write(Path::new(&self.keys.folder), &self.files(now)?)?;
        terminal::print(self.instructions(now)).map(drop)
    }

    fn files(&self, now: OffsetDateTime) -> Result<Vec<File>, String> {
        let unmade = |fault| format!("cannot make a certificate: {fault}");
        let authority = Authority::new(&random()?[..8], now).map_err(unmade)?;
        let sign = |name, hosts| authority.sign(name, hosts).map(|pair| (name, pair)).map_err(unmade);
        let signed = [sign("master", &self.hosts)?, sign("agent", &self.hosts)?, sign("client", &[])?];
        let mut files = vec![File::public("acls.json", rules::acls(&self.users)), File::private("jwt.key", random()?)];
        for (name, pair) in signed.into_iter().chain([("ca", authority.own)]) {
            files.push(File::public(format!("{name}.pem"), pair.certificate));
            files.push(File::private(format!("{name}.key"), pair.key));
        }
        let mut all = Vec::new();
        for principal in PRINCIPALS {
            let credential = json!({"principal": principal, "secret": random()?});
            files.push(File::private(format!("{principal}.credential"), format!("{credential}\n")));
            all.push(format!("  {credential}"));
        }
        files.push(File::private("credentials.json", format!("{{\"credentials\": [\n{}\n]}}\n", all.join(",\n"))));
        files.extend(self.keys.environments(&self.master, &self.hosts));
        Ok(files)
    }

    fn instructions(&self, now: OffsetDateTime) -> String {
        let Self { keys, hosts, users, .. } = self;
        let (folder, file) = (keys.word(""), |name| keys.word(name));
        let caution = match users.iter().any(|user| user == "root" || *user == own_name()) {
            true => {
                "Caution:      such tasks can read these keys. On a shared cluster, name another user with --user.\n"
            }
            false => "",
        };
        format!(
            "Wrote the keys of a closed cluster to {folder}\n\n\
             Certificates: until {}, for {}\n\
             Principals:   operator, viewer, framework (tasks as {}), agent, provider\n{caution}\n\
             Start the cluster on this machine:\n\n    mesolith local --secure {folder}\n\n\
             Or start each daemon. For other machines to reach it, add --ip with an address in the certificates:\n\n    \
             (. {} && mesolith master --work_dir=/var/lib/mesolith/master)\n    \
             (. {} && mesolith agent --work_dir=/var/lib/mesolith/agent)\n\n\
             Use it:\n\n    . {}\n    mesolith run -- echo hello\n\n\
             For the web UI, have your browser trust ca.pem, and sign in with what operator.credential holds.\n",
            (now + LIFETIME).date(),
            hosts.join(", "),
            terminal::printable(&users.join(", "), 200),
            file("master.env"),
            file("agent.env"),
            file("operator.env"),
        )
    }
}

/// The address for the files, and the hosts in it.
fn master(text: &str) -> Result<(String, Vec<String>), String> {
    let shown = text.parse::<Detector>().map_err(|fault| format!("--master: {fault}"))?.to_string();
    if text.contains("http://") || text.contains(char::is_control) {
        return Err(
            "--master: expected HOST:PORT, several with commas, or zk://..., on one line and without http://".into()
        );
    }
    if shown.starts_with("zk://") {
        return Ok((text.trim().into(), Vec::new()));
    }
    let list = shown.trim_start_matches("https://");
    Ok((format!("https://{list}"), list.split(',').filter_map(|one| Some(one.rsplit_once(':')?.0.into())).collect()))
}

/// Its name, the addresses that this stands for, and their names: all that a daemon here gives out by default.
fn this_machine() -> Vec<String> {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let addresses = Vec::from_iter(dns_lookup::lookup_host(&name).into_iter().flatten());
    let names = addresses.iter().filter_map(|ip| dns_lookup::lookup_addr(ip).ok());
    [name].into_iter().chain(names).chain(addresses.iter().map(ToString::to_string)).collect()
}

/// The user that `mesolith run` and the drivers ask for.
fn own_name() -> String {
    mesolith_driver::Framework::new("").info.user
}

/// 256 bits.
fn random() -> Result<String, String> {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).map_err(|_| "the system gives no random numbers")?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_master_gets_https_and_its_hosts_get_into_the_certificates() {
        assert_eq!(master("a,[::1]:7"), Ok(("https://a:5050,[::1]:7".into(), vec!["a".into(), "[::1]".into()])));
        assert_eq!(master("zk://u:p@z/mesos"), Ok(("zk://u:p@z/mesos".into(), Vec::new())));
        assert!(
            ["http://a", "a:b", "zk://a\nb/m"].iter().all(|bad| master(bad).unwrap_err().starts_with("--master: "))
        );
    }
}
