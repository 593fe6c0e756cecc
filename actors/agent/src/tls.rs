//! What tasks and executors need to reach an agent that speaks TLS. Its key is no part of that.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use mesolith_containerizer::{AUTHORITIES_FILE, AUTHORITIES_VARIABLE};
use mesolith_tls::Server;

use crate::Config;

/// Copies the authorities to the work_dir, where a task of any user can read them, in an image too.
pub fn publish_authorities(tls: &Server, work_dir: &Path) -> io::Result<()> {
    let file = work_dir.join(AUTHORITIES_FILE);
    let write = || {
        let (folder, draft) = (file.parent().unwrap_or(work_dir), file.with_extension("new"));
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        fs::write(&draft, tls.authorities())?;
        fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
        fs::rename(draft, &file)
    };
    let outcome = if tls.settings().names_authorities() { write() } else { Ok(()) };
    outcome.map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", file.display())))
}

impl Config {
    /// The `host:port` that tasks dial: the agent's address, unless its certificate has only its name.
    pub(crate) fn endpoint(&self) -> String {
        let (address, name) = (self.node.address, &self.node.hostname);
        match &self.gate.tls {
            Some(tls) if !tls.is_for(&address.ip().to_string()) && tls.is_for(name) && !name.contains(':') => {
                format!("{name}:{}", address.port())
            }
            _ => address.to_string(),
        }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.gate.tls.is_some() { "https" } else { "http" }
    }

    /// The variables that have an executor speak TLS, and verify the agent. libmesos exits if it is to speak TLS and
    /// has no key, so while the agent takes plain connections only an executor with a key is told to.
    pub(crate) fn tls_variables(&self, has_key: bool) -> Vec<(&'static str, String)> {
        let Some(tls) = &self.gate.tls else { return Vec::new() };
        let is_due = has_key || !tls.settings().support_downgrade;
        let mut all = Vec::from_iter(is_due.then(|| ("LIBPROCESS_SSL_ENABLED", "true".into())));
        if tls.settings().names_authorities() {
            all.push((AUTHORITIES_VARIABLE, self.work_dir.join(AUTHORITIES_FILE).to_string_lossy().into_owned()));
        }
        all
    }
}
