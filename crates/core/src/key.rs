//! Keyed random streams.

use std::ops::Range;

use rand::SeedableRng;

/// The generator behind every random draw.
pub type Rng = rand_chacha::ChaCha8Rng;

/// Names one random stream and derives others from it.
///
/// A stream depends only on the seed and the path of names and indices that leads to it, so
/// threads and extra draws elsewhere cannot change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The root of all streams of one seed.
    pub fn new(seed: u64) -> Self {
        Self(0).index(seed)
    }

    /// The stream called `name` below this one.
    #[must_use]
    pub fn child(self, name: &str) -> Self {
        // The inversion keeps a name apart from a path of indices that spells the same bytes.
        let spelled = name.bytes().fold(self, |key, byte| key.index(byte.into()));
        Self(scramble(!spelled.0))
    }

    /// The stream numbered `index` below this one.
    #[must_use]
    pub fn index(self, index: u64) -> Self {
        Self(scramble(scramble(self.0) ^ index))
    }

    /// The numbered streams in `range`, one for each trial of a batch.
    pub fn indices(self, range: Range<usize>) -> Vec<Self> {
        range.map(|index| self.index(index as u64)).collect()
    }

    /// A generator at the start of this stream.
    pub fn rng(self) -> Rng {
        Rng::seed_from_u64(self.0)
    }
}

/// One step of SplitMix64 (Steele, Lea and Flood 2014), a bijection on 64 bits.
fn scramble(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn scramble_is_splitmix64() {
        assert_eq!(scramble(0), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn different_paths_give_different_streams() {
        let mut seen = HashSet::new();
        for root in (0..100).map(Key::new) {
            let named = ["", "a", "b", "ab", "ba"].map(|name| root.child(name));
            let nested = root.child("a").child("b");
            for key in root.indices(0..200).into_iter().chain(named).chain([root, nested]) {
                assert!(seen.insert(key.0));
            }
        }
    }
}
