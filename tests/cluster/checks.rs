//! Health checks and general checks.
