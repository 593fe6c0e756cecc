//! The Mesos v1 messages, their JSON dialect and RecordIO.

mod redact;

#[allow(missing_docs, clippy::large_enum_variant, clippy::enum_variant_names, clippy::module_inception)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}

pub use generated::google::protobuf::Duration;
pub use generated::mesos::v1;
include!(concat!(env!("OUT_DIR"), "/packages.rs"));
