//! Unpacking an agent's archive, with nothing landing outside its folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const UNPACKED_LIMIT: u64 = 8 << 30;

/// Returns the path of `command`, made executable. `name` is the file name in the archive's URL.
pub fn unpack(mut file: File, name: &str, command: &Path, folder: &Path) -> io::Result<PathBuf> {
    stays_inside(command)?;
    let program = folder.join(command);
    // The address of a download need not end in a file's name.
    let mut start = Vec::new();
    (&file).take(4).read_to_end(&mut start)?;
    file.rewind()?;
    let is = |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
    if is(&[".zip"]) || start == b"PK\x03\x04" {
        unzip(file, folder)?;
    } else if is(&[".tar.gz", ".tgz"]) || (start.starts_with(b"\x1f\x8b") && !is(&[".gz"])) {
        untar(flate2::read::MultiGzDecoder::new(file), folder)?;
    } else if is(&[".tar.bz2", ".tbz2"]) || start.starts_with(b"BZh") {
        untar(bzip2::read::MultiBzDecoder::new(file), folder)?;
    } else if is(&[".tar", ".gz", ".xz", ".zst", ".7z", ".dmg", ".pkg", ".deb", ".rpm"]) {
        return Err(io::Error::other("only zip, tar.gz, tar.bz2 and bare programs are known"));
    } else {
        fs::create_dir_all(program.parent().unwrap_or(folder))?;
        io::copy(&mut file, &mut File::create(&program)?)?;
    }
    let missing = || io::Error::other(format!("it has no program {}", command.display()));
    let real = program.canonicalize().map_err(|_| missing())?;
    if !real.starts_with(folder.canonicalize()?) || !real.is_file() {
        return Err(missing());
    }
    fs::set_permissions(real, Permissions::from_mode(0o755))?;
    Ok(program.components().collect())
}

fn stays_inside(path: &Path) -> io::Result<()> {
    match path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        true => Ok(()),
        false => Err(io::Error::other(format!("{} leads out of its folder", path.display()))),
    }
}

fn too_large() -> io::Error {
    io::Error::other("it unpacks to more than 8 GiB")
}

/// Both libraries also refuse to write through a link that leads outside.
fn unzip(file: File, folder: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    let mut size = 0u64;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        stays_inside(Path::new(&*String::from_utf8_lossy(entry.name_raw())))?;
        size = size.saturating_add(entry.size());
    }
    if size > UNPACKED_LIMIT {
        return Err(too_large());
    }
    Ok(archive.extract(folder)?)
}

fn untar(source: impl Read, folder: &Path) -> io::Result<()> {
    let mut size = 0u64;
    for entry in tar::Archive::new(source).entries()? {
        let mut entry = entry?;
        stays_inside(&entry.path()?)?;
        size = size.saturating_add(entry.size());
        if size > UNPACKED_LIMIT {
            return Err(too_large());
        }
        entry.unpack_in(folder)?;
    }
    Ok(())
}
