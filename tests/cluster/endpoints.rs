//! The operator API and the JSON endpoints.
