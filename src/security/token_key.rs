//! `--jwt_secret_key`.

use std::{fs::File, io::Read};

use mesolith_access::TokenKey;

use crate::{Error, flags::Flags};

const FLAG: &str = "jwt_secret_key";
const LONGEST: usize = 64 << 10;
/// The size of the hash, which RFC 7518 asks of a key.
const SHORTEST_SOUND: usize = 32;

/// The key, and what is doubtful about it.
pub(crate) fn read(flags: &Flags) -> Result<(Option<TokenKey>, Vec<String>), Error> {
    let Some(given) = flags.source(FLAG) else { return Ok((None, Vec::new())) };
    let path = given.path().ok_or_else(|| Error(given.complaint("expected the path of a file")))?;
    let mut secret = Vec::new();
    let outcome = File::open(path).and_then(|file| file.take(LONGEST as u64 + 1).read_to_end(&mut secret));
    outcome.map_err(|fault| Error(given.complaint(format!("cannot read it: {fault}"))))?;
    if secret.trim_ascii().is_empty() || secret.len() > LONGEST {
        return Err(Error(given.complaint(format!("expected a key of 1 to {LONGEST} bytes"))));
    }
    let weakness = (secret.len() < SHORTEST_SOUND)
        .then(|| format!("a key of under {SHORTEST_SOUND} bytes can be guessed from a token"));
    let warnings = super::exposure(path, "it").into_iter().chain(weakness).map(|doubt| given.complaint(doubt));
    Ok((Some(TokenKey::new(&secret)), warnings.collect()))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;
    use crate::flags::tests::agent;

    #[test]
    fn a_key_must_be_a_file_with_something_in_it_and_a_weak_or_open_one_is_warned_of() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let read = || read(&agent(&[&format!("--jwt_secret_key={}", path.display())]).unwrap());
        let write = |text: &str, mode| {
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            read().map(|(_, warnings)| warnings).map_err(|error| error.0)
        };
        assert!(read().unwrap_err().0.contains("cannot read it"));
        for text in ["\n".into(), "k".repeat(LONGEST + 1)] {
            assert!(write(&text, 0o600).unwrap_err().contains("expected a key"));
        }
        assert_eq!(write(&"k".repeat(32), 0o600), Ok(vec![]));
        let warnings = write("hunter2", 0o644).unwrap().join("\n");
        assert!(warnings.contains("chmod") && warnings.contains("guessed") && !warnings.contains("hunter2"));
    }
}
