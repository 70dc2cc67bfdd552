//! Tuning glibc's allocator. Elsewhere these do nothing.

#![allow(unsafe_code)]

/// A flood's buffers are then used again, and not given back to the kernel after each message.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for limit in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes no pointer.
        unsafe { libc::mallopt(limit, 4 << 20) };
    }
}

/// For a process whose threads seldom run at once: a heap for each costs memory.
pub fn share_between_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// glibc keeps what is freed in the middle of its heap.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
