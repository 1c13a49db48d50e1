//! Any convolution, as one product with a matrix whose rows are the windows.

use super::{Conv, Way};
use crate::{
    cpu::{Buffer, Matrix, Real, add, add_product, set_product, vectorised},
    network::linear::Term,
};

/// The numbers in a block of patches, which should stay in cache.
const BLOCK: usize = 1 << 15;

/// The fewest windows in a product, which should repay packing the weights.
const LEAST_WINDOWS: usize = 96;

pub(super) struct Patches<'a, T> {
    conv: &'a Conv,
    weights: &'a [T],
    pixels: Vec<usize>,
    /// Windows in an image.
    places: usize,
    /// Images in a block.
    block: usize,
}

impl<'a, T: Real> Patches<'a, T> {
    pub(super) fn new(conv: &'a Conv, weights: &'a [T]) -> Self {
        let places = conv.output().pixels();
        let block = (BLOCK / conv.fan_in().max(conv.filters)).max(LEAST_WINDOWS).div_ceil(places);
        Self { conv, weights, pixels: conv.windows().pixels(), places, block }
    }

    /// Room for a block's patches, each with one more column for the bias.
    fn room(&self) -> Buffer {
        Buffer::new::<T>(self.block * self.places * (self.conv.fan_in() + 1))
    }

    /// The patches of `images`. The column of the bias is 1 in the first term, and 0 in others.
    fn gather<'b>(&self, images: &[T], room: &'b mut Buffer, term: Term) -> Matrix<'b, T> {
        let (values, width) = (self.conv.image.values(), self.conv.fan_in() + 1);
        let patches = &mut room.values_mut()[..images.len() / values * self.places * width];
        let bias = if term == Term::First { T::one() } else { T::zero() };
        let mut padded = vec![T::zero(); values + self.conv.image.channels];
        for (image, patches) in images.chunks(values).zip(patches.chunks_mut(self.places * width)) {
            padded[..values].copy_from_slice(image);
            // A constant length turns the copies of grey or colour pixels into plain moves.
            match self.conv.image.channels {
                1 => self.copy_pixels(&padded, patches, 1, bias),
                3 => self.copy_pixels(&padded, patches, 3, bias),
                channels => self.copy_pixels(&padded, patches, channels, bias),
            }
        }
        Matrix::new(patches, width)
    }

    #[inline(always)]
    fn copy_pixels(&self, image: &[T], patches: &mut [T], channels: usize, bias: T) {
        let taps = self.conv.side.pow(2);
        let windows = self.pixels.chunks_exact(taps);
        for (patch, pixels) in patches.chunks_exact_mut(taps * channels + 1).zip(windows) {
            for (tap, pixel) in patch.chunks_exact_mut(channels).zip(pixels) {
                tap.copy_from_slice(&image[pixel * channels..][..channels]);
            }
            patch[taps * channels] = bias;
        }
    }

    /// Adds each of the `taps`, `[images, windows, side², channels]`, to its pixel.
    fn scatter(&self, taps: &[T], images: &mut [T]) {
        let channels = self.conv.image.channels;
        let mut taps = taps.chunks_exact(channels);
        vectorised!(for image in images.chunks_exact_mut(self.conv.image.values()) {
            for (pixel, tap) in self.pixels.iter().zip(&mut taps) {
                add(&mut image[pixel * channels..], tap);
            }
        });
    }
}

impl<T: Real> Way<T> for Patches<'_, T> {
    fn apply(&self, input: &[T], output: &mut [T], term: Term) {
        let (mut room, weights) = (self.room(), Matrix::new(self.weights, self.conv.filters));
        let outputs = output.chunks_mut(self.block * self.places * self.conv.filters);
        for (input, output) in input.chunks(self.block * self.conv.image.values()).zip(outputs) {
            let patches = self.gather(input, &mut room, term);
            match term {
                Term::First => set_product(output, patches, weights),
                Term::Further => add_product(output, patches, weights),
            }
        }
    }

    fn pull(&self, [input, slope]: [&[T]; 2], [gradient, input_slope]: [&mut [T]; 2], term: Term) {
        let (Conv { image, filters, .. }, fan_in) = (*self.conv, self.conv.fan_in());
        let back = Matrix::new(&self.weights[..fan_in * filters], filters).transposed();
        let mut room = self.room();
        if term == Term::First {
            input_slope.fill(T::zero());
        }
        for (block, slope) in slope.chunks(self.block * self.places * filters).enumerate() {
            let (first, count) = (block * self.block, slope.len() / (self.places * filters));
            let own = first * image.values()..(first + count) * image.values();
            let slope = Matrix::new(slope, filters);
            if !gradient.is_empty() {
                let patches = self.gather(&input[own.clone()], &mut room, term);
                add_product(gradient, patches.transposed(), slope);
            }
            if !input_slope.is_empty() {
                let taps = &mut room.values_mut()[..count * self.places * fan_in];
                set_product(taps, slope, back);
                self.scatter(taps, &mut input_slope[own]);
            }
        }
    }
}
