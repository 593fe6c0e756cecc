//! What the actor tells an attendant, in its arguments and its environment.

use std::path::{Path, PathBuf};

use bollard::ClientVersion;
use mesolith_model::ContainerId;

use crate::{
    Launch, Streams,
    docker::{
        creation::ADDRESSES,
        plan::{Host, name_of},
    },
    helper,
};

/// Goes in front of the variables of a visit, which must not act on the attendant: it runs as the agent's user.
const INNER: &str = "INNER_";
/// What a container has of its own, in the form that suits it.
const PLACES: [&str; 3] = ["MESOS_SANDBOX", "MESOS_DIRECTORY", "LIBPROCESS_IP"];

#[derive(Debug, PartialEq)]
pub struct Order {
    /// The container.
    pub(super) name: String,
    pub(super) socket: PathBuf,
    pub(super) version: ClientVersion,
    pub(super) input: Input,
    pub(super) errand: Errand,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Nothing,
    Pipe,
    Terminal,
}

#[derive(Debug, PartialEq)]
pub enum Errand {
    Run { work_dir: String },
    Visit { words: Vec<String>, variables: Vec<(String, String)> },
}

const INPUTS: [(Input, &str); 3] = [(Input::Nothing, "nothing"), (Input::Pipe, "pipe"), (Input::Terminal, "terminal")];

impl Order {
    pub fn to_run(host: &Host, name: &str, launch: &Launch) -> Self {
        Self::new(host, name.into(), launch, Errand::Run { work_dir: host.work_dir.clone() })
    }

    pub fn to_visit(host: &Host, visited: &ContainerId, launch: &Launch) -> Self {
        let words = [&launch.program].into_iter().chain(launch.argv.iter().skip(1)).cloned().collect();
        let is_passed = |name: &str| !PLACES.contains(&name) && !ADDRESSES.contains(&name);
        let variables = launch.environment.iter().filter(|(name, _)| is_passed(name)).cloned().collect();
        Self::new(host, name_of(visited), launch, Errand::Visit { words, variables })
    }

    fn new(host: &Host, name: String, launch: &Launch, errand: Errand) -> Self {
        let input = match launch.confinement.streams {
            Streams::Pipes { .. } => Input::Pipe,
            Streams::Terminal(_) => Input::Terminal,
            _ => Input::Nothing,
        };
        Self { name, socket: host.config.socket.clone(), version: host.version, input, errand }
    }

    /// The program, the arguments and the environment of its attendant.
    pub fn command(&self, sandbox: &Path) -> (String, Vec<String>, Vec<(String, String)>) {
        let input = INPUTS.iter().find(|(input, _)| *input == self.input).map_or("", |(_, word)| word);
        let head = [helper::ATTENDANT, &self.name, &self.socket.to_string_lossy(), &self.version.to_string(), input];
        let mut argv = Vec::from(head.map(String::from));
        let mut environment = vec![("MESOS_SANDBOX".to_owned(), sandbox.to_string_lossy().into_owned())];
        match &self.errand {
            Errand::Run { work_dir } => argv.extend(["run".into(), work_dir.clone()]),
            Errand::Visit { words, variables } => {
                argv.extend(["visit".into()].into_iter().chain(words.iter().cloned()));
                environment.extend(variables.iter().map(|(name, value)| (format!("{INNER}{name}"), value.clone())));
            }
        }
        (helper::OWN_BINARY.into(), argv, environment)
    }

    /// The order of this process.
    pub(super) fn received() -> Option<Self> {
        Self::read(&std::env::args().collect::<Vec<_>>(), std::env::vars())
    }

    fn read(argv: &[String], environment: impl Iterator<Item = (String, String)>) -> Option<Self> {
        let [_, name, socket, version, input, errand, rest @ ..] = argv else { return None };
        let (major, minor) = version.split_once('.')?;
        let inner = |(name, value): (String, String)| Some((name.strip_prefix(INNER)?.to_owned(), value));
        Some(Self {
            name: name.clone(),
            socket: socket.into(),
            version: ClientVersion { major_version: major.parse().ok()?, minor_version: minor.parse().ok()? },
            input: INPUTS.iter().find(|(_, word)| word == input)?.0,
            errand: match (errand.as_str(), rest) {
                ("run", [work_dir]) => Errand::Run { work_dir: work_dir.clone() },
                ("visit", words) => {
                    Errand::Visit { words: words.into(), variables: environment.filter_map(inner).collect() }
                }
                _ => return None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::docker::plan::tests::{host, launch};

    #[test]
    fn an_order_arrives_whole_and_no_variable_of_a_visit_acts_on_the_attendant() {
        let mut launch = launch("a", None);
        launch.environment.push(("LD_PRELOAD".into(), "own.so".into()));
        launch.confinement.streams = Streams::Terminal("/dev/pts/9".into());
        for order in [Order::to_run(&host(), "name", &launch), Order::to_visit(&host(), &launch.container, &launch)] {
            let (_, argv, environment) = order.command(&launch.sandbox);
            assert!(environment.iter().all(|(name, _)| name == "MESOS_SANDBOX" || name == "INNER_LD_PRELOAD"));
            assert_eq!(Order::read(&argv, environment.into_iter()), Some(order));
        }
    }
}
