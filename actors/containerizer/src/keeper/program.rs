//! Turns a launch into a process, or into a message that says why not.

use std::{ffi::CString, path::Path};

use rustix::io::Errno;

pub use super::spawn::Setting;
use super::spawn::{Plan, Spawner, Step};
use crate::{
    Stage, files,
    protocol::{self, Failure, Spec, cause},
    users::{self, Credentials},
};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Starts the program of `spec` in its sandbox, and returns its pid.
pub fn start(spawner: &mut Spawner, spec: &Spec, setting: Setting) -> Result<i32, Failure> {
    let has_nul = |what: String| cannot_run(spec, &format!("{what} contains a NUL byte"));
    let candidates = c_strings(&candidates(spec));
    let argv = c_strings(if spec.argv.is_empty() { std::slice::from_ref(&spec.program) } else { &spec.argv });
    let environment = c_strings(&spec.environment).map_err(|index| {
        has_nul(format!("the variable {:?}", spec.environment[index].split('=').next().unwrap_or_default()))
    })?;
    let plan = Plan {
        candidates: &candidates.map_err(|_| has_nul("its name".into()))?,
        argv: &argv.map_err(|index| has_nul(format!("argument {index}")))?,
        environment: &environment,
        directory: &CString::new(&*spec.sandbox).map_err(|_| has_nul("the path of the sandbox".into()))?,
        credentials: spec.user.as_ref().map(Credentials::of),
        setting,
    };
    spawner.spawn(&plan, |(step, errno)| explain(spec, &plan, step, errno))
}

/// The error is the index of a string with a NUL byte.
fn c_strings(strings: &[String]) -> Result<Vec<CString>, usize> {
    strings.iter().enumerate().map(|(index, text)| CString::new(text.as_str()).map_err(|_| index)).collect()
}

fn is_searched(spec: &Spec) -> bool {
    !spec.program.is_empty() && !spec.program.contains('/')
}

fn candidates(spec: &Spec) -> Vec<String> {
    if !is_searched(spec) {
        return vec![spec.program.clone()];
    }
    let path = spec.environment.iter().find_map(|entry| entry.strip_prefix("PATH=")).unwrap_or(DEFAULT_PATH);
    let within = |directory: &str| format!("{}/{}", if directory.is_empty() { "." } else { directory }, spec.program);
    path.split(':').map(within).collect()
}

fn explain(spec: &Spec, plan: &Plan, step: Step, errno: Errno) -> Failure {
    let reason = match (step, errno) {
        (Step::User, _) => return users::cannot_switch(spec, errno),
        (Step::Directory, _) => return users::cannot_enter(spec, errno),
        (Step::Cgroups, _) => return Failure::isolation(format!("cannot enter its cgroups: {}", cause(errno))),
        (Step::Process, _) => format!("cannot make a process: {}", cause(errno)),
        (Step::Interpreter(index), _) => match interpreter(spec, protocol::path(plan.candidates[index].as_bytes())) {
            Some(interpreter) => format!("its interpreter {interpreter:?} does not exist"),
            None => "its interpreter (the #! line of a script, or the loader of a binary) does not exist".into(),
        },
        (Step::Exec, Errno::NOENT) if is_searched(spec) => "no such file in the directories of PATH".into(),
        (Step::Exec, Errno::NOEXEC) => "it is neither a binary for this machine nor a script with a #! line".into(),
        (Step::Exec, Errno::TOOBIG) => "the argument list or the environment is too long".into(),
        (Step::Exec, _) => cause(errno),
    };
    cannot_run(spec, &reason)
}

/// Looks only at scripts in the sandbox, since the keeper can read more than the user may.
fn interpreter(spec: &Spec, script: &Path) -> Option<String> {
    let sandbox = protocol::path(&spec.sandbox);
    let (top, inner) = spec.anchor();
    let head = files::read(top, &inner.join(script.strip_prefix(sandbox).unwrap_or(script)), Some(0), 256).ok()?.data;
    let line = String::from_utf8_lossy(head.strip_prefix(b"#!")?);
    line.split([' ', '\t', '\n']).find(|word| !word.is_empty()).map(str::to_owned)
}

fn cannot_run(spec: &Spec, reason: &str) -> Failure {
    let program: String = spec.program.chars().take(1024).collect();
    Failure::new(Stage::Exec, format!("cannot run {program:?}: {reason}"))
}
