//! Shells, copies and forwards. `tests/run` puts OpenSSH's server at `openssh/sshd` in cargo's target folder.
