//! Writes a set of new files: all of them, or none.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

pub struct File {
    pub name: String,
    pub text: String,
    pub mode: u32,
}

impl File {
    pub fn public(name: impl Into<String>, text: String) -> Self {
        Self { name: name.into(), text, mode: 0o644 }
    }

    pub fn private(name: impl Into<String>, text: String) -> Self {
        Self { mode: 0o600, ..Self::public(name, text) }
    }
}

/// It makes the folder if there is none. It replaces no file, and follows no link in a file's place.
pub fn write(folder: &Path, files: &[File]) -> Result<(), String> {
    let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
    made.map_err(|error| format!("cannot make the folder {folder:?}: {error}"))?;
    if let Some(taken) = files.iter().map(|file| folder.join(&file.name)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(format!("{taken:?} exists, and nothing is ever overwritten: name another folder"));
    }
    let mut created = Vec::new();
    let outcome = files.iter().try_for_each(|file| {
        let path = folder.join(&file.name);
        let mut create = || -> io::Result<()> {
            let mut opened = OpenOptions::new().write(true).create_new(true).mode(file.mode).open(&path)?;
            created.push(path.clone());
            opened.write_all(file.text.as_bytes())
        };
        create().map_err(|error| format!("cannot write {path:?}: {error}"))
    });
    outcome.inspect_err(|_| created.iter().for_each(|path| drop(fs::remove_file(path))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &[&str]) -> Vec<File> {
        names.iter().map(|name| File::private(*name, "new".into())).collect()
    }

    #[test]
    fn a_name_that_is_taken_even_by_a_dangling_link_stops_all() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(folder.path().join("target"), folder.path().join("b")).unwrap();
        assert!(write(folder.path(), &files(&["a", "b"])).unwrap_err().contains("b\" exists"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failure_halfway_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write(folder.path(), &files(&["a", "no/b"])).unwrap_err().starts_with("cannot write"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(write(file.path(), &files(&["a"])).unwrap_err().starts_with("cannot make the folder"));
    }
}
