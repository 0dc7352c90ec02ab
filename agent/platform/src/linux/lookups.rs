//! How names of hosts, users and groups are looked up.

/// A statically linked glibc would load the machine's NSS modules, which are built for another
/// glibc and can crash it. So it keeps to the two sources that it has built in. Call it first in
/// `main`, before any thread exists.
pub fn use_built_in_lookups() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: it takes no pointer. The kernel gives a base address only if it has loaded a
        // dynamic linker.
        let is_static = unsafe { libc::getauxval(libc::AT_BASE) } == 0;
        let hosts = is_static.then_some((c"hosts", c"files dns"));
        // Every build finds other accounts through `accounts`, so that the tests take the path that
        // a release takes.
        let accounts = [
            (c"passwd", c"files"),
            (c"group", c"files"),
            (c"initgroups", c"files"),
        ];
        for (database, services) in accounts.into_iter().chain(hosts) {
            // SAFETY: both are C strings, and no lookup is under way.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
