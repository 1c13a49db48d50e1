//! Stored files: versioned, checksummed and written atomically.
//!
//! Each is a safetensors file. Its metadata entry `priorwise` holds a JSON envelope with the
//! format's name and version, a JSON document, and a CRC-32C of the document and the arrays.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use priorwise_core::{Array, Arrays};
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const ENVELOPE: &str = "priorwise";

/// How the names of half-written files begin. Only a killed process leaves one behind.
pub(crate) const PARTIAL: &str = ".priorwise-partial-";

/// The largest file that is opened, in bytes.
const MAX_BYTES: u64 = 4 << 30;

/// Why a file could not be stored or opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path} is damaged or is not a priorwise {expected}: {cause}")]
    Damaged { path: PathBuf, expected: &'static str, cause: String },
    #[error("{path} holds a {found}, not a {expected}")]
    WrongFormat { path: PathBuf, expected: &'static str, found: String },
    #[error(
        "{path} has format version {found}, but this priorwise reads version {expected}; upgrade priorwise"
    )]
    Version { path: PathBuf, expected: u32, found: u32 },
}

impl StoreError {
    /// Names `path` in a failure to write it.
    pub fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: String,
    version: u32,
    crc32c: u32,
    document: String,
}

/// A kind of stored file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What the file holds, as messages name it.
    pub name: &'static str,
    /// The version of the document's layout.
    pub version: u32,
}

impl Format {
    /// Writes `document` and `arrays` to `path`, replacing any file there.
    pub fn save(
        &self,
        path: &Path,
        document: &impl Serialize,
        arrays: &Arrays,
    ) -> Result<(), StoreError> {
        let bytes = self.encode(document, arrays).map_err(StoreError::writing(path))?;
        write_atomically(path, &bytes)
    }

    /// Opens a file that [`Format::save`] wrote.
    pub fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<(T, Arrays), StoreError> {
        let bytes = read(path).map_err(|cause| StoreError::Read { path: path.into(), cause })?;
        let damaged =
            |cause: String| StoreError::Damaged { path: path.into(), expected: self.name, cause };
        let (envelope, arrays) = decode(&bytes).map_err(|cause| damaged(cause.to_string()))?;
        if envelope.format != self.name {
            return Err(StoreError::WrongFormat {
                path: path.into(),
                expected: self.name,
                found: envelope.format,
            });
        }
        if envelope.version != self.version {
            return Err(StoreError::Version {
                path: path.into(),
                expected: self.version,
                found: envelope.version,
            });
        }
        if envelope.crc32c != checksum(&envelope.document, &arrays) {
            return Err(damaged("its checksum does not match".into()));
        }
        let document = serde_json::from_str(&envelope.document);
        Ok((document.map_err(|cause| damaged(cause.to_string()))?, arrays))
    }

    fn encode(&self, document: &impl Serialize, arrays: &Arrays) -> io::Result<Vec<u8>> {
        let document = serde_json::to_string(document)?;
        let crc32c = checksum(&document, arrays);
        let envelope =
            Envelope { format: self.name.into(), version: self.version, crc32c, document };
        let metadata = HashMap::from([(ENVELOPE.to_owned(), serde_json::to_string(&envelope)?)]);
        let views = arrays.iter().map(|(name, array)| {
            let bytes = bytemuck::cast_slice(&array.values);
            Ok((name, TensorView::new(Dtype::F32, array.shape.clone(), bytes)?))
        });
        let views: Result<Vec<_>, SafeTensorError> = views.collect();
        views
            .and_then(|views| safetensors::serialize(views, Some(metadata)))
            .map_err(io::Error::other)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 4 GiB"));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<(Envelope, Arrays), Box<dyn std::error::Error>> {
    let (_, header) = SafeTensors::read_metadata(bytes)?;
    let envelope = header.metadata().as_ref().and_then(|entries| entries.get(ENVELOPE));
    let envelope = serde_json::from_str(envelope.ok_or("it has no priorwise metadata")?)?;
    let array = |(name, view): (&str, TensorView<'_>)| {
        let values = view.data().chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
        (name.to_owned(), Array { shape: view.shape().to_vec(), values })
    };
    Ok((envelope, SafeTensors::deserialize(bytes)?.iter().map(array).collect()))
}

fn checksum(document: &str, arrays: &Arrays) -> u32 {
    arrays.iter().fold(crc32c::crc32c(document.as_bytes()), |crc, (name, array)| {
        let crc = crc32c::crc32c_append(crc, format!("{name}{:?}", array.shape).as_bytes());
        crc32c::crc32c_append(crc, bytemuck::cast_slice(&array.values))
    })
}

/// Replaces `path` in one step: a reader or a crash finds the old file or the new, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        // `make_in` keeps the user's usual permissions; a plain temporary file is private.
        let mut file = tempfile::Builder::new()
            .prefix(PARTIAL)
            .make_in(folder, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(StoreError::writing(path))
}

/// Creates `folder` and its parents.
pub fn create_folder(folder: &Path) -> Result<(), StoreError> {
    fs::create_dir_all(folder).map_err(StoreError::writing(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: Format = Format { name: "note", version: 1 };

    fn saved(folder: &Path) -> (PathBuf, Arrays) {
        let array = Array { shape: vec![1, 3], values: vec![0.1, -2.0, 3e-9] };
        let (path, arrays) = (folder.join("note"), Arrays::from([("w".into(), array)]));
        NOTE.save(&path, &0.1_f64, &arrays).unwrap();
        (path, arrays)
    }

    #[test]
    fn any_damage_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, arrays) = saved(folder.path());
        assert_eq!(NOTE.load(&path).unwrap(), (0.1_f64, arrays));
        let bytes = fs::read(&path).unwrap();
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 4;
            for damaged in [&flipped[..], &bytes[..at]] {
                fs::write(&path, damaged).unwrap();
                assert!(NOTE.load::<f64>(&path).is_err(), "byte {at}");
            }
        }
    }

    #[test]
    fn other_formats_and_versions_are_named() {
        let folder = tempfile::tempdir().unwrap();
        let (path, _) = saved(folder.path());
        let error = |format: Format| format.load::<f64>(&path).unwrap_err().to_string();
        assert!(error(Format { name: "model", ..NOTE }).ends_with("holds a note, not a model"));
        assert!(error(Format { version: 0, ..NOTE }).contains("format version 1"));
    }
}
