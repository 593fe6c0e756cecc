//! What `/tasks` says of a task's container.

use mesolith_wire::v1;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// It is written as its `value` alone.
#[derive(Clone, Deserialize)]
pub struct ContainerId {
    pub value: String,
    pub parent: Option<Box<ContainerId>>,
}

impl ContainerId {
    pub fn to_wire(&self) -> v1::ContainerId {
        v1::ContainerId {
            value: self.value.clone(),
            parent: self.parent.as_ref().map(|parent| parent.to_wire().into()),
        }
    }
}

impl Serialize for ContainerId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

/// Reads a `ContainerStatus`.
pub fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ContainerId>, D::Error> {
    #[derive(Deserialize)]
    struct Status {
        container_id: Option<ContainerId>,
    }
    Ok(Status::deserialize(deserializer)?.container_id)
}

/// Reads a `ContainerInfo`.
pub fn image<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let info = Value::deserialize(deserializer)?;
    Ok(["/docker/image", "/mesos/image/docker/name"]
        .iter()
        .find_map(|path| info.pointer(path)?.as_str())
        .map(Into::into))
}
