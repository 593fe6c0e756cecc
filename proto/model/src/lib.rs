//! Validated ids, roles, resources and calls of a Mesolith cluster.
