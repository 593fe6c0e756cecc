//! Compiles every `.proto` file under `schema/` into Rust types, and into the tables that drive the codec.

#[path = "build/tables.rs"]
mod tables;

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};

const SCHEMA: &str = "schema";

/// Large and seldom set: inline, they would multiply the size of every task, resource and operation.
const BOXED: &[&str] = &[
    ".mesos.v1.TaskInfo.executor",
    ".mesos.v1.TaskInfo.container",
    ".mesos.v1.TaskInfo.health_check",
    ".mesos.v1.TaskInfo.check",
    ".mesos.v1.TaskInfo.discovery",
    ".mesos.v1.ExecutorInfo.container",
    ".mesos.v1.ExecutorInfo.discovery",
    ".mesos.v1.Resource.disk",
    ".mesos.v1.Resource.reservation",
    ".mesos.v1.Environment.Variable.secret",
    ".mesos.v1.TaskStatus.container_status",
    ".mesos.v1.Offer.Operation.launch_group",
    ".mesos.v1.Offer.Operation.grow_volume",
    ".mesos.v1.Offer.Operation.shrink_volume",
    ".mesos.v1.Offer.Operation.create_disk",
    ".mesos.v1.Offer.Operation.destroy_disk",
];

/// Their `Debug` is written in `src/redact.rs`.
const SECRET: &[&str] = &[".mesos.v1.Credential", ".mesos.v1.Secret.Value"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SCHEMA}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut paths = BTreeSet::new();
    find_protos(Path::new(SCHEMA), &mut paths)?;
    let files = protox::compile(paths, [SCHEMA]).map_err(|error| format!("{error:?}"))?;
    fs::write(out.join("packages.rs"), exports(&files))?;
    fs::write(out.join("tables.rs"), tables::generate(&files)?)?;
    Ok(generate_types(files)?)
}

fn find_protos(folder: &Path, found: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_protos(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            found.insert(path);
        }
    }
    Ok(())
}

/// Puts each package `mesolith.NAME` at the crate's root, as `NAME`.
fn exports(files: &FileDescriptorSet) -> String {
    let names: BTreeSet<_> = files.file.iter().filter_map(|file| file.package().strip_prefix("mesolith.")).collect();
    names.iter().map(|name| format!("pub use generated::mesolith::{name};\n")).collect()
}

fn generate_types(mut files: FileDescriptorSet) -> io::Result<()> {
    for file in &mut files.file {
        undeprecate(&mut file.message_type, &mut file.enum_type);
    }
    let mut config = prost_build::Config::new();
    config.btree_map(["."]).skip_debug(SECRET).include_file("types.rs").prost_path("crate::whole_entries");
    config.compile_well_known_types().disable_comments([".google"]);
    for field in BOXED {
        config.boxed(field);
    }
    config.compile_fds(files)
}

/// Clients still send deprecated fields, so code that reads them should not be warned at.
fn undeprecate(messages: &mut [DescriptorProto], enums: &mut [EnumDescriptorProto]) {
    for options in enums.iter_mut().flat_map(|enumeration| &mut enumeration.value).flat_map(|value| &mut value.options)
    {
        options.deprecated = None;
    }
    for message in messages {
        for options in message.field.iter_mut().flat_map(|field| &mut field.options) {
            options.deprecated = None;
        }
        undeprecate(&mut message.nested_type, &mut message.enum_type);
    }
}
