//! Crashes of an agent.
