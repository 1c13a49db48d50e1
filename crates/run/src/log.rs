//! An append-only file that can go back to the length it had at a checkpoint.

use std::{
    fs::{File, TryLockError},
    io::{BufWriter, Seek, SeekFrom, Write},
    path::PathBuf,
};

use crate::store::StoreError;

pub(crate) struct Log {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Log {
    /// Opens or creates the file, and leaves its contents alone.
    pub(crate) fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: BufWriter::new(file.map_err(StoreError::writing(&path))?), path })
    }

    /// Takes the file for this process, unless another has it. The claim ends with the process.
    pub(crate) fn claim(&self) -> bool {
        // Some network file systems have no locks, which is no reason to refuse to train.
        !matches!(self.file.get_ref().try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Drops whatever was written after the file had `length` bytes, and returns what is left.
    pub(crate) fn rewind(&mut self, length: u64) -> Result<u64, StoreError> {
        self.flush()?;
        let file = self.file.get_mut();
        let mut rewind = || {
            file.set_len(length.min(file.metadata()?.len()))?;
            file.seek(SeekFrom::End(0))
        };
        rewind().map_err(StoreError::writing(&self.path))
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(bytes).map_err(StoreError::writing(&self.path))
    }

    /// Lets other processes see what was appended.
    pub(crate) fn flush(&mut self) -> Result<(), StoreError> {
        self.file.flush().map_err(StoreError::writing(&self.path))
    }

    /// Makes the contents durable and returns their length.
    pub(crate) fn commit(&mut self) -> Result<u64, StoreError> {
        self.flush()?;
        let file = self.file.get_mut();
        let length = file.sync_data().and_then(|()| file.stream_position());
        length.map_err(StoreError::writing(&self.path))
    }
}
