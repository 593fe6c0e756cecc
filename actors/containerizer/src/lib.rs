//! Sandboxes and processes of a Mesolith agent.
