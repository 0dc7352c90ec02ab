//! How Linux stores a POSIX ACL in an extended attribute, from `linux/posix_acl_xattr.h`.
//!
//! A version comes first, then entries of a tag (2 bytes), permissions (2) and an id (4), all
//! little-endian.

pub(crate) const ACL_ATTRIBUTE: &str = "system.posix_acl_access";
pub(crate) const ACL_HEADER_BYTES: usize = 4;
pub(crate) const ACL_ENTRY_BYTES: usize = 8;
