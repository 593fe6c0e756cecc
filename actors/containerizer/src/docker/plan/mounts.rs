//! The sandbox and the volumes of a container.

use std::path::{Component, Path, PathBuf};

use mesolith_wire::v1::{
    self,
    container_info::Type,
    mount_propagation,
    volume::{Mode, source},
};
use serde_json::{Map, Value, json};

use super::{Host, Outer};
use crate::{AUTHORITIES_FILE, AUTHORITIES_VARIABLE, Launch, Volume};

/// The source of a volume, to be made if it is missing.
#[derive(Clone, Debug, PartialEq)]
pub enum Folder {
    OnHost(PathBuf),
    /// A path below an outermost sandbox or a persistent volume, in which no link is followed.
    Within(PathBuf, PathBuf),
}

/// They are `Mounts` and not `Binds`, since the path of a sandbox holds a task's id, and that may hold a colon.
pub fn describe(
    launch: &Launch,
    info: &v1::ContainerInfo,
    outer: &Outer,
    host: &Host,
    settings: &mut Value,
) -> Result<Vec<Folder>, String> {
    let inside = Path::new(&host.config.sandbox_directory);
    let mut mounts = Mounts { launch, info, outer, host, folders: Vec::new() };
    if outer.exists {
        let (top, inner) = anchor(&launch.sandbox);
        mounts.folders.push(Folder::Within(top, inner));
    }
    let mut all = vec![bind(&launch.sandbox, false, inside)];
    let authorities = Path::new(&host.work_dir).join(AUTHORITIES_FILE);
    if launch.environment.iter().any(|(name, value)| name == AUTHORITIES_VARIABLE && Path::new(value) == authorities) {
        all.extend(authorities.parent().map(|folder| bind(folder, true, folder)));
    }
    let persistent = launch.confinement.volumes.iter();
    all.extend(persistent.map(|own| bind(&own.folder, own.read_only, &inside.join(&own.mount_point))));
    for volume in &info.volumes {
        let mount = mounts.of(volume, &inside.join(&volume.container_path));
        all.push(mount.map_err(|fault| format!("the volume at {:?}: {fault}", volume.container_path))?);
    }
    settings["Mounts"] = all.into();
    Ok(mounts.folders)
}

/// Splits off the `containers/ID` of nested sandboxes, which the users of the outer ones can change.
pub fn anchor(sandbox: &Path) -> (PathBuf, PathBuf) {
    let is_top = |path: &&Path| path.parent().is_none_or(|parent| !parent.ends_with("containers"));
    let (top, inner) = crate::protocol::anchor(sandbox, sandbox.ancestors().step_by(2).find(is_top).unwrap_or(sandbox));
    (top.into(), inner.into())
}

fn bind(source: &Path, read_only: bool, target: &Path) -> Value {
    json!({"Type": "bind", "Source": source.to_string_lossy(), "Target": target.to_string_lossy(), "ReadOnly": read_only})
}

fn named(name: &str, driver: Option<&str>, options: Map<String, Value>, read_only: bool, target: &Path) -> Value {
    let driver = json!({"DriverConfig": {"Name": driver, "Options": options}});
    json!({"Type": "volume", "Source": name, "Target": target.to_string_lossy(), "ReadOnly": read_only, "VolumeOptions": driver})
}

struct Mounts<'a> {
    launch: &'a Launch,
    info: &'a v1::ContainerInfo,
    outer: &'a Outer<'a>,
    host: &'a Host,
    folders: Vec<Folder>,
}

impl Mounts<'_> {
    fn of(&mut self, volume: &v1::Volume, target: &Path) -> Result<Value, String> {
        let (launch, read_only) = (self.launch, volume.mode() == Mode::Ro);
        #[allow(deprecated)]
        let driver = self.info.docker.as_ref().and_then(|docker| docker.volume_driver.as_deref());
        let own = (launch.sandbox.as_path(), &launch.confinement.volumes[..]);
        let source = match (&volume.host_path, &volume.source) {
            (Some(path), _) if path.starts_with('/') => return Ok(self.on_host(path, read_only, target)),
            (Some(name), _) if driver.is_some() => return Ok(named(name, driver, Map::new(), read_only, target)),
            (Some(path), _) => return Ok(self.in_sandbox(own, path, read_only, target)),
            (None, source) => source.as_ref().ok_or("it has no source")?,
        };
        match (source.r#type(), &source.host_path, &source.sandbox_path, &source.docker_volume) {
            (source::Type::HostPath, Some(wanted), ..) => {
                let mut mount = self.on_host(&wanted.path, read_only, target);
                let mode = wanted.mount_propagation.as_ref().map(|propagation| propagation.mode());
                match mode {
                    Some(mount_propagation::Mode::Bidirectional) => {
                        mount["BindOptions"]["Propagation"] = json!("rshared")
                    }
                    Some(_) => mount["BindOptions"]["Propagation"] = json!("rslave"),
                    None => {}
                }
                Ok(mount)
            }
            (source::Type::SandboxPath, _, Some(wanted), _)
                if wanted.r#type() == source::sandbox_path::Type::Parent =>
            {
                let sandbox = launch.sandbox.ancestors().nth(2).filter(|_| launch.confinement.parent.is_some());
                let parents = (sandbox.ok_or("only a nested container has a PARENT")?, self.outer.volumes);
                Ok(self.in_sandbox(parents, &wanted.path, read_only, target))
            }
            (source::Type::SandboxPath, _, Some(wanted), _) => {
                Ok(self.in_sandbox(own, &wanted.path, read_only, target))
            }
            (source::Type::DockerVolume, .., Some(wanted)) => {
                let options = wanted.driver_options.iter().flat_map(|options| &options.parameter);
                let options = options.map(|option| (option.key.clone(), json!(option.value))).collect();
                Ok(named(&wanted.name, wanted.driver.as_deref().or(driver), options, read_only, target))
            }
            _ => Err("its source is not supported".into()),
        }
    }

    fn on_host(&mut self, path: &str, read_only: bool, target: &Path) -> Value {
        let path = Path::new(path);
        let is_plain = path.components().all(|part| part != Component::ParentDir);
        let is_allowed = is_plain && self.host.isolation.host_path_creation.iter().any(|own| path.starts_with(own));
        if self.info.r#type() == Type::Docker || is_allowed {
            self.folders.push(Folder::OnHost(path.into()));
        }
        bind(path, read_only, target)
    }

    /// A path that leads into a persistent volume is taken from the volume's own folder.
    fn in_sandbox(
        &mut self,
        (sandbox, volumes): (&Path, &[Volume]),
        path: &str,
        read_only: bool,
        target: &Path,
    ) -> Value {
        let path: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
        let holders = volumes.iter().filter_map(|own| Some((own, path.strip_prefix(&own.mount_point).ok()?)));
        let (top, inner) = anchor(sandbox);
        let (root, rest, read_only) = match holders.min_by_key(|(_, rest)| rest.as_os_str().len()) {
            Some((volume, rest)) => (volume.folder.clone(), rest.to_owned(), read_only || volume.read_only),
            None => (top, inner.join(&path), read_only),
        };
        let mount = bind(&root.iter().chain(&rest).collect::<PathBuf>(), read_only, target);
        self.folders.push(Folder::Within(root, rest));
        mount
    }
}
