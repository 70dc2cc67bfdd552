//! Fetching from the network. Only `discover --remote` and `register NAME` come here.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};

use crate::base::error::{Error, Kind, Result};

const SIZE_LIMIT: u64 = 2 << 30;

fn failed(url: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Kind::Failed,
        format!("cannot download {url}: {cause}"),
        "check the network, then try again",
    )
}

/// The body and its length. `patience` is for the whole of it.
pub fn open(url: &str, patience: Duration) -> Result<(impl Read + use<>, Option<u64>)> {
    let silence = Some(Duration::from_secs(30));
    let config = crate::base::http::client()
        .https_only(url.starts_with("https:"))
        .timeout_global(Some(patience))
        .timeout_connect(silence)
        .timeout_per_read(silence);
    let body =
        config.build().new_agent().get(url).call().map_err(|cause| failed(url, cause))?.into_body();
    let length = body.content_length();
    Ok((body.into_reader(), length))
}

/// Saves to a file without a name in `folder`, which goes by itself.
pub fn save(url: &str, sha256: Option<&str>, folder: &Path) -> Result<File> {
    let (body, length) = open(url, Duration::from_secs(3600))?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let mut file =
        tempfile::tempfile_in(folder).map_err(|cause| Error::file("write in", folder, cause))?;
    let mut hashing = Hashing(&file, Sha256::new());
    let size = io::copy(&mut bar.wrap_read(body.take(SIZE_LIMIT + 1)), &mut hashing);
    bar.finish_and_clear();
    if size.map_err(|cause| failed(url, cause))? > SIZE_LIMIT {
        return Err(failed(url, "it is larger than 2 GiB"));
    }
    let actual = hex(&hashing.1.finalize());
    if let Some(wanted) = sha256.filter(|wanted| !wanted.trim().eq_ignore_ascii_case(&actual)) {
        let message = format!("the checksum of {url} is {actual}, but the registry gives {wanted}");
        return Err(Error::new(
            Kind::Failed,
            message,
            "nothing was installed; tell the agent's makers",
        ));
    }
    file.rewind().map_err(|cause| Error::file("read in", folder, cause))?;
    Ok(file)
}

struct Hashing<'a>(&'a File, Sha256);

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
