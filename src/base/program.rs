//! Where the tower's own program is.

use std::path::PathBuf;

/// The tower's program, as a path that others can start. After an upgrade it is the new program.
pub fn own_path() -> std::io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path
        .to_str()
        .and_then(|own| own.strip_suffix(" (deleted)"))
        .map_or(path.clone(), PathBuf::from))
}

/// The tower's own program. On Linux the link still works after an upgrade replaced the file.
pub fn own_program() -> PathBuf {
    if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap_or_else(|_| "tower".into())
    }
}
