//! Reusable scratch memory. Fresh pages cost more than the arithmetic that fills them.

use std::{cell::RefCell, fmt};

use super::Real;

const CACHE_LINE: usize = 64;

/// The most buffers that a thread keeps for reuse.
const KEPT: usize = 32;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Numbers of arbitrary initial value, aligned to a cache line.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub(crate) fn new<T: Real>(count: usize) -> Self {
        let length = count * size_of::<T>();
        let needed = length + CACHE_LINE;
        let reused = SPARE.with_borrow_mut(|spare| {
            let fits = |bytes: &Vec<u8>| (needed..=2 * needed).contains(&bytes.len());
            spare.iter().rposition(fits).map(|at| spare.remove(at))
        });
        Self { bytes: reused.unwrap_or_else(|| vec![0; needed]), length }
    }

    pub(crate) fn values<T: Real>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.start()..][..self.length])
    }

    pub(crate) fn values_mut<T: Real>(&mut self) -> &mut [T] {
        let start = self.start();
        bytemuck::cast_slice_mut(&mut self.bytes[start..][..self.length])
    }

    fn start(&self) -> usize {
        self.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // A thread that is ending has no pool any more, and the memory is simply freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() == KEPT {
                spare.remove(0);
            }
            spare.push(std::mem::take(&mut self.bytes));
        });
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Buffer({} bytes)", self.length)
    }
}
