//! Decides which framework is offered which resources.
