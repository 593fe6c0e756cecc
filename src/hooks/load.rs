//! From `--hooks`, `--modules` and `--modules_dir` to a chain.

use std::{fs, io, path::PathBuf};

use mesolith_hooks::{Chain, Daemon, Modules, Registry};

use crate::{
    Error,
    flags::{Flags, read_file},
    security::tls,
};

/// The chain of one daemon.
pub fn chain(flags: &Flags, registry: &Registry, daemon: Daemon) -> Result<Chain, Error> {
    let modules = modules(flags)?;
    let chain = flags.read("hooks", |names| Chain::load(names, &modules, registry, daemon))?;
    Ok(chain.with_tls(&tls::files(flags))?)
}

fn modules(flags: &Flags) -> Result<Modules, Error> {
    let mut modules = Modules::default();
    flags.read("modules", |text| modules.add(text))?;
    let folder = flags.text("modules_dir").filter(|folder| !folder.is_empty());
    let files = folder.map(json_files).transpose();
    let files = files.map_err(|error| flags.error("modules_dir", format!("cannot read the folder: {error}")))?;
    for path in files.into_iter().flatten() {
        let added = read_file(&path).and_then(|text| modules.add(&text));
        added.map_err(|fault| {
            flags.error("modules_dir", fault.within(path.file_name().unwrap_or_default().display()))
        })?;
    }
    Ok(modules)
}

/// Leaves out what editors and package managers leave behind, such as `.a.json.swp` and `a.json.dpkg-old`.
fn json_files(folder: &str) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".json") && !name.starts_with('.') {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use mesolith_hooks::Point;

    use super::*;
    use crate::flags::tests::master;

    const DOCUMENT: &str =
        r#"{"hooks": [{"name": "a", "builtin": "stamp", "parameters": {"labels": {"k": "hunter2"}}}]}"#;

    fn load(arguments: &[&str]) -> Result<Chain, Error> {
        chain(&master(arguments)?, &Registry::default(), Daemon::Master)
    }

    #[test]
    fn modules_are_inline_or_in_a_file_or_a_folder_and_the_flags_never_show_them() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.json");
        fs::write(&file, format!("\u{feff}{}\r\n", DOCUMENT.replace(", ", ",\r\n"))).unwrap();
        for stray in [".a.json", "a.json~"] {
            fs::write(folder.path().join(stray), "junk").unwrap();
        }
        let (file, folder) = (file.display(), folder.path().display());
        for form in [format!("={DOCUMENT}"), format!("={file}"), format!("=file://{file}"), format!("_dir={folder}")] {
            let arguments = ["--hooks=a", &format!("--modules{form}")];
            assert!(load(&arguments).unwrap().points().has(Point::PreMasterLaunchTask), "{form}");
            assert!(!format!("{:?}", master(&arguments).unwrap().to_map()).contains("hunter2"), "{form}");
        }
        let twice = load(&[&format!("--modules={file}"), &format!("--modules_dir={folder}")]).unwrap_err().0;
        assert!(
            twice.starts_with("--modules_dir: ") && twice.ends_with("a.json: hook \"a\" is defined twice"),
            "{twice}"
        );
    }

    #[test]
    fn a_fault_names_its_flag_and_no_parameter() {
        for (argument, fault) in [
            ("--hooks=audti", r#"--hooks: "audti": unknown hook "audti" (did you mean "audit"?)"#),
            ("--modules=no/file.json", r#"--modules: "no/file.json": cannot read the file"#),
            ("--modules_dir=/no/folder", r#"--modules_dir: "/no/folder": cannot read the folder"#),
            (r#"--modules={"hunter2"#, r#"--modules: "(hidden)": expected a JSON object: EOF"#),
            (r#"--modules={"libraries": [{"file": "hunter2"}]}"#, r#"--modules: "(hidden)": libraries: C++ modules"#),
        ] {
            let error = load(&[argument]).unwrap_err().0;
            assert!(error.starts_with(fault) && !error.contains("hunter2"), "{error}");
        }
    }
}
