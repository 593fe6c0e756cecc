//! The Mesolith master: frameworks, agents, offers and tasks.
