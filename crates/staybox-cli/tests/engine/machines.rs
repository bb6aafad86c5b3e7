//! What needs a machine or a runtime of a particular kind. Each module has a stage of `scripts/test`.

mod arm;
mod gvisor;
mod selinux;
mod systemd;
