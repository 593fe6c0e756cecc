//! The Mesos v1 messages, their JSON dialect and RecordIO.
