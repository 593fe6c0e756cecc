//! The flags of Docker.

use std::path::PathBuf;

use mesolith_containerizer::docker::{Config, Dns, Logins};
use mesolith_model::quoted;

use crate::{
    Error,
    flags::{Flags, Given},
};

/// There are none unless a flag asks for Docker.
pub(super) fn settings(flags: &Flags) -> Result<Option<Config>, Error> {
    let [runs_docker, runs_mesos] = flags.read("containerizers", |text| chosen(text, ["docker", "mesos"]))?;
    let [provides_images] = flags.read("image_providers", |text| chosen(text, ["docker"]))?;
    if !runs_docker && !runs_mesos {
        return Err(flags.error("containerizers", "expected mesos, docker, or both"));
    }
    if !runs_docker && flags.text("default_container_dns").is_some_and(|text| !text.is_empty()) {
        return Err(flags.error("default_container_dns", "it needs docker in --containerizers"));
    }
    if !runs_docker && !provides_images {
        return Ok(None);
    }
    let dns = |text: &str| if text.is_empty() { Ok(Dns::default()) } else { Dns::parse(text) };
    let logins = |given: Given| Logins::parse(given.document().map_err(|fault| fault.0)?.as_bytes());
    Ok(Some(Config {
        runs_docker,
        runs_mesos,
        provides_images,
        socket: flags.read("docker_socket", socket)?,
        registry: flags.read("docker_registry", registry)?,
        logins: flags.read("docker_config", |_| flags.source("docker_config").map_or(Ok(Logins::default()), logins))?,
        dns: flags.read("default_container_dns", dns)?,
        sandbox_directory: flags.read("sandbox_directory", sandbox_directory)?,
        pull_stall_timeout: flags.get("docker_pull_stall_timeout"),
        remove_delay: flags.get("docker_remove_delay"),
        stop_timeout: flags.get("docker_stop_timeout"),
    }))
}

/// Which of the `known` names a list holds.
fn chosen<const N: usize>(text: &str, known: [&str; N]) -> Result<[bool; N], String> {
    let names: Vec<_> = text.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).collect();
    match names.iter().find(|name| !known.iter().any(|own| own.eq_ignore_ascii_case(name))) {
        Some(name) => Err(format!("not supported: {} is not {}", quoted(name), known.join(" or "))),
        None => Ok(known.map(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))),
    }
}

fn socket(text: &str) -> Result<PathBuf, &'static str> {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    path.starts_with('/').then(|| path.into()).ok_or("expected the absolute path of a Unix socket")
}

fn registry(text: &str) -> Result<Option<String>, &'static str> {
    let rest = ["https://", "http://"].iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
    match rest.trim_end_matches('/') {
        "" | "registry-1.docker.io" => Ok(None),
        host if !host.contains(['/', '@']) && (host.contains(['.', ':']) || host == "localhost") => {
            Ok(Some(host.into()))
        }
        _ => Err("expected a registry, such as https://registry.example.com; archives of images are not supported"),
    }
}

fn sandbox_directory(text: &str) -> Result<String, &'static str> {
    let path = text.trim_end_matches('/');
    path.starts_with('/').then(|| path.into()).ok_or("expected an absolute path other than /")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tables::AGENT;

    fn read(flags: &[&str]) -> Result<Option<Config>, String> {
        let words: Vec<_> = ["--master=localhost:1", "--work_dir=/w"].iter().chain(flags).map(Into::into).collect();
        settings(&Flags::parse(&AGENT, &words, &[]).unwrap()).map_err(|error| error.0)
    }

    #[test]
    fn docker_is_used_only_if_a_flag_asks_for_it() {
        assert_eq!(read(&[]), Ok(None));
        assert!(read(&["--default_container_dns={}"]).unwrap_err().ends_with("it needs docker in --containerizers"));
        assert_eq!(read(&["--containerizers=docker, mesos", "--image_providers=DOCKER"]), Ok(Some(Config::default())));
        let config =
            read(&["--image_providers=docker", "--docker_registry=http://own.example:5000/"]).unwrap().unwrap();
        assert_eq!((config.runs_docker, config.registry.as_deref()), (false, Some("own.example:5000")));
    }

    #[test]
    fn a_bad_value_is_named_with_its_flag_but_no_secret_is() {
        for (flag, expected) in [
            ("--image_providers=appc,docker", "not supported: \"appc\" is not docker"),
            ("--docker_registry=/var/images", "archives of images are not supported"),
            ("--docker_socket=tcp://host:2375", "a Unix socket"),
            ("--sandbox_directory=/", "other than /"),
            ("--docker_config=/no/such/file", "cannot read the file"),
            (r#"--docker_config={"auths": {"h": {"auth": "hunter2!"}}}"#, "is not base64"),
        ] {
            let fault = read(&["--containerizers=docker", flag]).unwrap_err();
            assert!(fault.starts_with(flag.split('=').next().unwrap()) && fault.contains(expected), "{fault}");
            assert!(!fault.contains("hunter2"));
        }
    }
}
