//! Finds a hook's program, and what would keep it from starting.

use std::{
    env, fs,
    io::Read,
    path::{self, Path, PathBuf},
};

use mesolith_model::quoted;
use rustix::fs::{Access, access};

/// The absolute path of a program. A name without a slash is searched in `PATH`.
pub fn find(name: &str) -> Result<PathBuf, String> {
    let in_path = || {
        let folders = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| check(path).is_ok())
    };
    let found = match if name.contains('/') { Some(PathBuf::from(name)) } else { in_path() } {
        Some(path) => check(&path).and_then(|()| check_script(&path)).map(|()| path),
        None if Path::new(name).is_file() => Err(format!("is not in PATH; for the file here write ./{name}")),
        None => Err("is not in PATH".into()),
    };
    found.and_then(|path| path::absolute(path).map_err(|error| format!("cannot be found: {error}"))).map_err(|fault| {
        // What follows the first space may be arguments, and so secrets.
        match name.split_once(' ') {
            Some((first, _)) if !Path::new(name).exists() => {
                format!("{} {fault}; each argument is a string of its own", quoted(&format!("{first} ...")))
            }
            _ => format!("{name:?} {fault}"),
        }
    })
}

fn check(path: &Path) -> Result<(), String> {
    match fs::metadata(path) {
        Err(error) => Err(format!("cannot be run: {error}")),
        Ok(metadata) if !metadata.is_file() => Err("is not a file".into()),
        Ok(_) => access(path, Access::EXEC_OK).map_err(|_| "is not executable: use chmod +x".into()),
    }
}

/// The kernel reports these faults as a missing file or a bad format, which misleads.
fn check_script(path: &Path) -> Result<(), String> {
    let mut head = Vec::new();
    // A program may be executable without being readable.
    let _ = fs::File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let first = head.split('\n').next().unwrap_or_default();
    match first.strip_prefix("#!").and_then(|rest| rest.split_whitespace().next()) {
        None if first.starts_with("\u{feff}#!") => Err("starts with a byte order mark: save it without".into()),
        Some(_) if first.ends_with('\r') => Err("has CRLF line ends: save it with LF".into()),
        Some(interpreter) => {
            check(Path::new(interpreter)).map_err(|fault| format!("needs {}, which {fault}", quoted(interpreter)))
        }
        None => Ok(()),
    }
}
