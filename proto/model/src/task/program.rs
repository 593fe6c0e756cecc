//! What to run, from a `CommandInfo`.

use std::fmt;

use mesolith_wire::v1::{self, environment::variable::Type};

use crate::{Invalid, invalid::refuse, quoted};

/// A `CommandInfo` that has been checked, with the shell resolved.
#[derive(Clone, PartialEq)]
pub struct Program {
    /// The file to execute. A name without a slash is searched in `PATH`.
    pub path: String,
    /// All arguments, the program's own name included.
    pub argv: Vec<String>,
    /// The variables that the command sets, in order.
    pub environment: Vec<(String, String)>,
    /// The user to run as, in place of the framework's.
    pub user: Option<String>,
    /// What to fetch into the sandbox first.
    pub uris: Vec<v1::command_info::Uri>,
}

impl Program {
    /// Refuses a command that no process could be started from.
    pub fn parse(command: &v1::CommandInfo) -> Result<Self, Invalid> {
        let Some(value) = command.value.clone() else {
            refuse!("'value' is missing: it holds the shell command, or with 'shell' false the program");
        };
        let (path, argv) = match command.shell() {
            true => ("/bin/sh".into(), vec!["sh".into(), "-c".into(), value]),
            false if value.is_empty() => refuse!("'value' is empty: with 'shell' false it names the program"),
            false if command.arguments.is_empty() => (value.clone(), vec![value]),
            false => (value, command.arguments.clone()),
        };
        if let Some(word) = argv.iter().chain([&path]).find(|word| word.contains('\0')) {
            refuse!("{} holds a NUL character, which no argument can", quoted(word));
        }
        if command.uris.iter().any(|uri| uri.value.trim().is_empty()) {
            refuse!("uris: a URI is empty");
        }
        let variables = command.environment.iter().flat_map(|environment| &environment.variables);
        let read = |variable: &v1::environment::Variable| {
            let value =
                value_of(variable).map_err(|fault| fault.within(quoted(&variable.name)).within("environment"))?;
            Ok((variable.name.clone(), value))
        };
        let environment = variables.map(read).collect::<Result<_, Invalid>>()?;
        Ok(Self { path, argv, environment, user: command.user.clone(), uris: command.uris.clone() })
    }
}

fn value_of(variable: &v1::environment::Variable) -> Result<String, Invalid> {
    if variable.name.is_empty() || variable.name.contains(['=', '\0']) {
        refuse!("the name of a variable must not be empty, nor hold '=' or a NUL character");
    }
    let value = match (variable.r#type(), &variable.value, &variable.secret) {
        (Type::Value, Some(value), None) => value.clone(),
        (Type::Value, ..) => refuse!("a variable of type VALUE needs a 'value', and no 'secret'"),
        (Type::Secret, None, Some(secret)) => reveal(secret)?,
        (Type::Secret, ..) => refuse!("a variable of type SECRET needs a 'secret', and no 'value'"),
        (Type::Unknown, ..) => refuse!("the type of a variable must be VALUE or SECRET"),
    };
    if value.contains('\0') {
        refuse!("the value holds a NUL character, which no variable can");
    }
    Ok(value)
}

fn reveal(secret: &v1::Secret) -> Result<String, Invalid> {
    match (secret.r#type(), &secret.value, &secret.reference) {
        (v1::secret::Type::Value, Some(value), None) => {
            String::from_utf8(value.data.clone()).map_err(|_| Invalid("the secret is not UTF-8 text".into()))
        }
        (v1::secret::Type::Reference, ..) => refuse!("secrets by reference are not supported"),
        _ => refuse!("a secret needs the type VALUE and a 'value', and no 'reference'"),
    }
}

impl fmt::Debug for Program {
    /// Leaves out the environment, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("path", &self.path).field("argv", &self.argv).finish_non_exhaustive()
    }
}
