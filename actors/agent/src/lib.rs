//! The Mesolith agent: tasks and their status updates on one machine.
