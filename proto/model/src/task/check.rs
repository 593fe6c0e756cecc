//! Checks of a task, from a `HealthCheck` or a `CheckInfo`.
