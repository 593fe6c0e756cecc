//! What to run, from a `CommandInfo`.

use std::fmt;

use mesolith_wire::v1::{self, container_info, environment::variable::Type};

use super::docker;
use crate::{Invalid, invalid::refuse, quoted};

/// A `CommandInfo` that has been checked, with the shell resolved.
#[derive(Clone, PartialEq)]
pub struct Program {
    /// The file to execute. A name without a slash is searched in `PATH`. Empty is the entrypoint of the image.
    pub path: String,
    /// All arguments, the program's own name included. For an entrypoint, only those that follow it.
    pub argv: Vec<String>,
    /// The variables that the command sets, in order.
    pub environment: Vec<(String, String)>,
    /// Why the agent cannot start it: a variable is a secret by reference.
    pub unresolved: Option<String>,
    /// The user to run as, in place of the framework's.
    pub user: Option<String>,
    /// What to fetch into the sandbox first.
    pub uris: Vec<v1::command_info::Uri>,
}

impl Program {
    /// Refuses a command that no process could be started from.
    pub fn parse(command: &v1::CommandInfo) -> Result<Self, Invalid> {
        Self::parse_in(Some(command), None)
    }

    /// The same for a command in a container. If that has an image, the command or its value may be missing.
    pub fn parse_in(command: Option<&v1::CommandInfo>, container: Option<&v1::ContainerInfo>) -> Result<Self, Invalid> {
        let empty = v1::CommandInfo::default();
        let command = command.unwrap_or(&empty);
        let (path, argv) = words(command, container.filter(|own| docker::has_image(own)).map(|own| own.r#type()))?;
        if let Some(word) = argv.iter().chain([&path]).find(|word| word.contains('\0')) {
            refuse!("{} holds a NUL character, which no argument can", quoted(word));
        }
        if command.uris.iter().any(|uri| uri.value.trim().is_empty()) {
            refuse!("uris: a URI is empty");
        }
        let (mut environment, mut unresolved) = (Vec::new(), None);
        for variable in command.environment.iter().flat_map(|environment| &environment.variables) {
            let within = |fault: Invalid| fault.within(quoted(&variable.name)).within("environment");
            match value_of(variable).map_err(within)? {
                Some(value) => environment.push((variable.name.clone(), value)),
                None => unresolved = Some(within(Invalid("secrets by reference are not supported".into())).0),
            }
        }
        Ok(Self { path, argv, environment, unresolved, user: command.user.clone(), uris: command.uris.clone() })
    }
}

/// The path and the arguments. `image` is the type of the container, if that has an image.
fn words(command: &v1::CommandInfo, image: Option<container_info::Type>) -> Result<(String, Vec<String>), Invalid> {
    let arguments = command.arguments.clone();
    Ok(match (command.value.clone(), image) {
        (Some(value), _) if command.shell() => ("/bin/sh".into(), vec!["sh".into(), "-c".into(), value]),
        (None, Some(_)) if command.shell != Some(true) => (String::new(), arguments),
        (None, _) => refuse!("'value' is missing: it holds the shell command, or with 'shell' false the program"),
        (Some(value), Some(_)) if value.is_empty() => (value, arguments),
        (Some(value), Some(container_info::Type::Docker)) => (String::new(), [vec![value], arguments].concat()),
        (Some(value), _) if value.is_empty() => refuse!("'value' is empty: with 'shell' false it names the program"),
        (Some(value), _) if arguments.is_empty() => (value.clone(), vec![value]),
        (Some(value), _) => (value, arguments),
    })
}

/// `None` is a secret by reference.
fn value_of(variable: &v1::environment::Variable) -> Result<Option<String>, Invalid> {
    if variable.name.is_empty() || variable.name.contains(['=', '\0']) {
        refuse!("the name of a variable must not be empty, nor hold '=' or a NUL character");
    }
    let value = match (variable.r#type(), &variable.value, &variable.secret) {
        (Type::Value, Some(value), None) => Some(value.clone()),
        (Type::Value, ..) => refuse!("a variable of type VALUE needs a 'value', and no 'secret'"),
        (Type::Secret, None, Some(secret)) => reveal(secret)?,
        (Type::Secret, ..) => refuse!("a variable of type SECRET needs a 'secret', and no 'value'"),
        (Type::Unknown, ..) => refuse!("the type of a variable must be VALUE or SECRET"),
    };
    if value.as_ref().is_some_and(|value| value.contains('\0')) {
        refuse!("the value holds a NUL character, which no variable can");
    }
    Ok(value)
}

fn reveal(secret: &v1::Secret) -> Result<Option<String>, Invalid> {
    match (secret.r#type(), &secret.value, &secret.reference) {
        (v1::secret::Type::Value, Some(value), None) => {
            String::from_utf8(value.data.clone()).map(Some).map_err(|_| Invalid("the secret is not UTF-8 text".into()))
        }
        (v1::secret::Type::Reference, None, Some(_)) => Ok(None),
        _ => refuse!("a secret needs the type VALUE and a 'value', or the type REFERENCE and a 'reference'"),
    }
}

impl fmt::Debug for Program {
    /// Leaves out the environment, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("path", &self.path).field("argv", &self.argv).finish_non_exhaustive()
    }
}
