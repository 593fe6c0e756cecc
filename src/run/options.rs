//! The command line.

use std::{ffi::OsString, path::Path};

use clap::{Arg, ArgAction, ArgMatches, Command};
use mesolith_driver::Detector;
use mesolith_model::{Invalid, Role, Scalar, docker, quoted};

use super::template::{ExecutorFile, Template};
use crate::operator::{self, options::switch};

const ABOUT: &str = "\
Run a command on a cluster, show its output, and exit with its exit code

Several words are a program and its arguments. A single one goes to a shell.
With --image, several words follow the image's entrypoint, and none run its own command.";

const EXAMPLES: &str = "\
Examples:
  mesolith run --local -- echo hello
  mesolith run --master 10.0.0.1:5050 --cpus 2 --mem 4096 -- 'hostname; nproc'
  mesolith run --local --image alpine:3 -- cat /etc/os-release
  mesolith run --local -n 100 -- 'echo $MESOLITH_TASK_INDEX of $MESOLITH_TASK_COUNT'";

pub struct Options {
    /// `None` with `--local`.
    pub master: Option<Detector>,
    pub role: Role,
    /// `None` for the one who runs the command.
    pub user: Option<String>,
    pub shows_progress: bool,
    pub template: Template,
}

/// The options of `mesolith run`.
pub fn command() -> Command {
    let option =
        |name, value, help| Arg::new(name).long(name).value_name(value).help(help).allow_negative_numbers(true);
    let words = Arg::new("command").value_name("COMMAND").num_args(1..).trailing_var_arg(true);
    Command::new("run")
        .about(ABOUT)
        .after_help(EXAMPLES)
        .override_usage("mesolith run [OPTIONS] -- COMMAND...")
        .args([
            switch("local", "Start a cluster on this machine, for this run alone").conflicts_with_all([
                "master",
                "credential",
                "tls_ca_file",
                "tls_cert_file",
                "tls_key_file",
                "trusted_hosts",
            ]),
            operator::master_option(),
            option("cpus", "NUMBER", "Cpus for each task").default_value("0.1").value_parser(amount),
            option("mem", "MB", "Memory for each task").default_value("128").value_parser(amount),
            option("image", "IMAGE", "Run it in this Docker image, on agents that have --containerizers=docker,mesos")
                .value_parser(image),
            option("env", "NAME=VALUE", "A variable for the command; may be repeated")
                .action(ArgAction::Append)
                .value_parser(variable),
            option("role", "ROLE", "The role whose share and reservations to use")
                .default_value("*")
                .value_parser(Role::parse),
            option("user", "NAME", "The user on the agents whom it runs as [default: you]")
                .value_parser(clap::builder::NonEmptyStringValueParser::new()),
            option("name", "NAME", "The name of the framework and its tasks").default_value("mesolith-run"),
            option("count", "COUNT", "How many tasks to run; each gets MESOLITH_TASK_INDEX and MESOLITH_TASK_COUNT")
                .short('n')
                .default_value("1")
                .value_parser(count),
            option(
                "retries",
                "COUNT",
                "How often to run a task again that fails or is lost; it gets MESOLITH_TASK_ATTEMPT",
            )
            .default_value("0")
            .value_parser(retries),
            switch("no-progress", "Draw no progress bar for several tasks at a terminal"),
            option("executor", "PATH_OR_URL", "Hand the tasks to this executor, with COMMAND as their data")
                .value_parser(ExecutorFile::parse),
            words.help("What to run"),
        ])
        .args(crate::access::options())
}

impl Options {
    /// `variable` is the value of `MESOS_MASTER`.
    pub fn read(matches: &ArgMatches, variable: Option<OsString>) -> Result<Self, String> {
        let template = Template {
            name: given(matches, "name"),
            count: given(matches, "count"),
            retries: given(matches, "retries"),
            needs: format!("cpus:{};mem:{}", given::<Scalar>(matches, "cpus"), given::<Scalar>(matches, "mem"))
                .parse()
                .map_err(|fault| format!("--cpus and --mem: {fault}"))?,
            words: matches.get_many("command").into_iter().flatten().cloned().collect(),
            environment: matches.get_many("env").into_iter().flatten().cloned().collect(),
            image: matches.get_one("image").cloned(),
            executor: matches.get_one("executor").cloned(),
        };
        let is_blank = template.words.first().map_or(template.image.is_none(), |word| word.trim().is_empty());
        if template.executor.is_none() && is_blank {
            return Err("no COMMAND given; it goes after --, as in: mesolith run --local -- echo hello".into());
        }
        let master = (!matches.get_flag("local")).then(|| operator::master(matches, variable)).transpose()?;
        // Elsewhere the path is the agent's, and need not exist here.
        let here =
            template.executor.as_ref().map(|file| &file.uri).filter(|uri| master.is_none() && uri.starts_with('/'));
        if let Some(path) = here.filter(|path| !Path::new(path).is_file()) {
            return Err(format!("--executor: {} is not a file", quoted(path)));
        }
        let shows_progress = template.count > 1 && !matches.get_flag("no-progress");
        Ok(Self {
            master,
            role: given(matches, "role"),
            user: matches.get_one("user").cloned(),
            shows_progress,
            template,
        })
    }
}

fn given<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> T {
    matches.get_one::<T>(name).expect("the option has a default").clone()
}

fn amount(text: &str) -> Result<Scalar, &'static str> {
    let amount = text.parse::<Scalar>().ok().filter(|amount| !amount.is_zero());
    amount.ok_or("expected a number from 0.001 to 1e12, without a unit")
}

fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("-n takes a whole number of at least 1")
}

fn retries(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|retries| *retries <= 1_000_000).ok_or("expected a whole number from 0 to 1000000")
}

fn image(text: &str) -> Result<String, Invalid> {
    docker::check_image_name(text).map(|()| text.into())
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn read(line: &str, variable: Option<&str>) -> Result<Options, String> {
        let matches = command().no_binary_name(true).try_get_matches_from(line.split_whitespace());
        Options::read(&matches.map_err(|error| error.to_string())?, variable.map(OsString::from))
    }

    pub fn template(line: &str) -> Template {
        read(line, None).unwrap().template
    }

    #[test]
    fn the_master_comes_from_the_option_then_the_variable_then_the_default() {
        let master = |line, variable| read(line, variable).unwrap().master.map(|master| master.to_string());
        assert_eq!(master("--master a:1 true", Some("b:2")).unwrap(), "a:1");
        assert_eq!(master("true", Some("b:2")).unwrap(), "b:2");
        assert_eq!(master("true", Some("")).unwrap(), operator::options::USUAL_MASTER);
        assert_eq!(master("--local true", Some("no address")), None);
        assert!(read("true", Some("b:x")).err().unwrap().starts_with("MESOS_MASTER: \"b:x\""));
    }

    #[test]
    fn options_after_the_first_word_belong_to_the_command() {
        assert_eq!(template("-n 2 echo -n --local").words, ["echo", "-n", "--local"]);
    }

    #[test]
    fn a_bad_option_is_named_with_its_value() {
        for (line, expected) in [
            ("--cpus 0 -- true", "'0' for '--cpus"),
            ("--cpus abc -- true", "'abc' for '--cpus"),
            ("--cpus -1 -- true", "'-1' for '--cpus"),
            ("--cpus NaN -- true", "'NaN' for '--cpus"),
            ("--mem 1GB -- true", "'1GB' for '--mem"),
            ("--env A -- true", "'A' for '--env"),
            ("--env =1 -- true", "'=1' for '--env"),
            ("-n 0 -- true", "'0' for '--count <COUNT>': -n takes"),
            ("--role a/ -- true", "'a/' for '--role"),
            ("--retries -1 -- true", "'-1' for '--retries"),
            ("--master a:b -- true", "--master: \"a:b\""),
            ("--local --master a:1 -- true", "cannot be used with"),
            ("--local --executor /no/such/file", "--executor: \"/no/such/file\" is not a file"),
            ("--executor http://host/", "'http://host/' for '--executor"),
            ("--image a//b", "is not the name of an image"),
            ("--local", "no COMMAND"),
        ] {
            let error = read(line, None).err().unwrap();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
