//! What each task of a run looks like.

use mesolith_driver::{Plan, Quantities, argv, shell, v1};

#[derive(Clone)]
pub struct Template {
    pub name: String,
    pub count: u64,
    pub retries: u32,
    pub needs: Quantities,
    pub words: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub image: Option<String>,
    pub executor: Option<ExecutorFile>,
}

/// Where an agent gets the executor from, and what it is called in the sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct ExecutorFile {
    pub uri: String,
    name: String,
}

impl ExecutorFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (uri, path) = match text.split_once("://") {
            Some((_, rest)) => (text.into(), rest.split(['?', '#']).next().and_then(|rest| rest.split_once('/'))),
            None => {
                let absolute = std::path::absolute(text).map_err(|error| error.to_string())?;
                (absolute.to_string_lossy().into(), Some(("", text)))
            }
        };
        match path.and_then(|(_, path)| path.rsplit('/').next()) {
            None | Some("" | "." | "..") => Err("expected a path or URL that ends in the name of a file".into()),
            Some(name) => Ok(Self { uri, name: name.into() }),
        }
    }

    /// One executor with this id runs all the tasks on an agent.
    pub fn id(&self) -> v1::ExecutorId {
        v1::ExecutorId { value: self.name.clone() }
    }
}

impl Template {
    /// Adds the task with that id and index to the plan, if it fits. It has failed `failures` times before.
    pub fn add_to(&self, plan: &mut Plan, id: &str, index: u64, failures: u32) -> bool {
        let Some(task) = plan.add_task(id, &self.needs) else { return false };
        task.name = if self.count == 1 { self.name.clone() } else { format!("{}-{index}", self.name) };
        let place = [("MESOLITH_TASK_INDEX", index), ("MESOLITH_TASK_COUNT", self.count)];
        let attempt = (self.retries > 0).then_some(("MESOLITH_TASK_ATTEMPT", u64::from(failures) + 1));
        let place = place.into_iter().chain(attempt).map(|(name, number)| (name.to_owned(), number.to_string()));
        let Some(file) = &self.executor else {
            task.command = Some(with_variables(self.command(), self.environment.iter().cloned().chain(place)));
            task.container = self.container();
            return true;
        };
        task.executor = Some(self.executor_info(file).into());
        task.data = (!self.words.is_empty()).then(|| self.words.join(" ").into());
        task.labels =
            Some(v1::Labels { labels: place.map(|(key, value)| v1::Label { key, value: Some(value) }).collect() });
        true
    }

    fn command(&self) -> v1::CommandInfo {
        match (&self.words[..], &self.image) {
            ([script], _) => shell(script),
            (words, None) => argv(words),
            (words, Some(_)) => v1::CommandInfo { shell: Some(false), arguments: words.into(), ..Default::default() },
        }
    }

    fn container(&self) -> Option<Box<v1::ContainerInfo>> {
        let docker = v1::container_info::DockerInfo { image: self.image.clone()?, ..Default::default() };
        let r#type = v1::container_info::Type::Docker.into();
        Some(v1::ContainerInfo { r#type, docker: Some(docker), ..Default::default() }.into())
    }

    /// How many tasks go into one call, so that it stays far below the master's limit.
    pub fn most_per_call(&self) -> usize {
        let variables = self.environment.iter().flat_map(|(name, value)| [name, value]);
        let texts = self.words.iter().chain(variables).chain([&self.name]);
        ((1 << 20) / (1024 + texts.map(|text| text.len() + 8).sum::<usize>())).max(1)
    }

    /// It has no resources of its own, so that it is the same in every task, as the master demands.
    fn executor_info(&self, file: &ExecutorFile) -> v1::ExecutorInfo {
        let uri = v1::command_info::Uri {
            value: file.uri.clone(),
            executable: Some(true),
            extract: Some(false),
            output_file: Some(file.name.clone()),
            cache: None,
        };
        let start = match self.image {
            // A DOCKER container starts in the folder that its image names.
            Some(_) => shell(format!("cd \"$MESOS_SANDBOX\" && exec './{}'", file.name.replace('\'', r"'\''"))),
            None => argv([format!("./{}", file.name)]),
        };
        let command = v1::CommandInfo { uris: vec![uri], ..start };
        v1::ExecutorInfo {
            executor_id: file.id(),
            name: Some(file.name.clone()),
            container: self.container(),
            command: Some(with_variables(command, self.environment.iter().cloned())),
            ..Default::default()
        }
    }
}

fn with_variables(command: v1::CommandInfo, variables: impl Iterator<Item = (String, String)>) -> v1::CommandInfo {
    let variable = |(name, value)| v1::environment::Variable { name, value: Some(value), ..Default::default() };
    v1::CommandInfo { environment: Some(v1::Environment { variables: variables.map(variable).collect() }), ..command }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_executor_keeps_the_name_of_its_file() {
        let here = std::env::current_dir().unwrap();
        for (text, uri, name) in [
            ("/opt/worker", "/opt/worker", "worker"),
            ("./bin/worker", &format!("{}/bin/worker", here.display()), "worker"),
            ("file:///opt/worker", "file:///opt/worker", "worker"),
            ("https://host/a/worker?v=1/2", "https://host/a/worker?v=1/2", "worker"),
        ] {
            assert_eq!(ExecutorFile::parse(text), Ok(ExecutorFile { uri: uri.into(), name: name.into() }));
        }
        assert!(["", "/opt/", "..", "http://host"].iter().all(|text| ExecutorFile::parse(text).is_err()));
    }
}
