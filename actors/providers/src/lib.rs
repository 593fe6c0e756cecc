//! The resource-provider manager of an agent.
