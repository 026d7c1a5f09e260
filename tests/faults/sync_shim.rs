//! A library to preload, which spoils a program's syncs. `syncs.rs` builds it.
//!
//! The file that `SYNC_ORDER` names says what to do: `skip`, `fail` or `fail-once`, then a space
//! and a part of the paths that are meant. With no such file, syncs are real.

use std::ffi::{c_char, c_int, c_void};
use std::{env, fs};

const EIO: c_int = 5;
const RTLD_NEXT: *mut c_void = -1_isize as _;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<extern "C" fn(c_int) -> c_int>;
    fn __errno_location() -> *mut c_int;
}

fn spoiled(descriptor: c_int) -> Option<c_int> {
    let order_path = env::var_os("SYNC_ORDER")?;
    let order = fs::read_to_string(&order_path).ok()?;
    let (verb, part) = order.split_once(' ')?;
    fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?.to_str()?.find(part)?;
    match verb {
        "skip" => return Some(0),
        "fail-once" => fs::remove_file(order_path).ok()?,
        _ => {}
    }
    // SAFETY: this is the calling thread's own `errno`.
    unsafe { *__errno_location() = EIO };
    Some(-1)
}

fn sync(name: &std::ffi::CStr, descriptor: c_int) -> c_int {
    // SAFETY: both functions that are looked up have this type.
    spoiled(descriptor)
        .unwrap_or_else(|| unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }.unwrap()(descriptor))
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(c"fsync", descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(c"fdatasync", descriptor)
}
