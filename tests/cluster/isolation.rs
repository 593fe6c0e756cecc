//! Real cgroups, namespaces and mounts.
