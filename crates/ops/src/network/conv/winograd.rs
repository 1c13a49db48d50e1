//! A 3 × 3 convolution as F(4 × 4, 3 × 3) of Lavin and Gray 2016: 36 products for 144.
//!
//! A tile of 4 × 4 outputs is Aᵀ[(G·w·Gᵀ) ⊙ (Bᵀ·x·B)]A for the 6 × 6 inputs x around it. At each of
//! the 36 points, all tiles and channels make one matrix product. The backward pass is the adjoint.

use std::ops::{Add, Sub};

use priorwise_core::images::ImageShape;

use super::{Conv, Way};
use crate::{
    cpu::{Buffer, Matrix, Real, add, add_product, set_product, vectorised},
    network::linear::Term,
};

const POINTS: usize = 36;

/// The point at which the adjoint of A gives the sum of a tile.
const SUM_POINT: usize = 7;

/// Channels that are transformed together.
const LANES: usize = 16;

/// Tiles in a product.
const BLOCK: usize = 96;

const G: [[f64; 3]; 6] = [
    [1. / 4., 0., 0.],
    [-1. / 6., -1. / 6., -1. / 6.],
    [-1. / 6., 1. / 6., -1. / 6.],
    [1. / 24., 1. / 12., 1. / 6.],
    [1. / 24., -1. / 12., 1. / 6.],
    [0., 0., 1.],
];

pub(super) fn suits(conv: &Conv) -> bool {
    let whole = |channels: usize| channels.is_multiple_of(LANES);
    (conv.side, conv.stride) == (3, 1) && whole(conv.image.channels) && whole(conv.filters)
}

#[derive(Clone, Copy)]
struct Lanes<T>([T; LANES]);

impl<T: Real> Lanes<T> {
    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self([T::of(value); LANES])
    }

    #[inline(always)]
    fn load(values: &[T], at: usize) -> Self {
        Self(*values[at..].first_chunk().expect("channels come in whole lanes"))
    }

    #[inline(always)]
    fn store(self, values: &mut [T], at: usize) {
        values[at..at + LANES].copy_from_slice(&self.0);
    }

    /// self + scale·other.
    #[inline(always)]
    fn plus(mut self, scale: f64, other: Self) -> Self {
        for lane in 0..LANES {
            self.0[lane] = T::of(scale).mul_add(other.0[lane], self.0[lane]);
        }
        self
    }
}

impl<T: Real> Add for Lanes<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.plus(1.0, other)
    }
}

impl<T: Real> Sub for Lanes<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.plus(-1.0, other)
    }
}

/// A map between the `SIDE` pixels of a line of a tile and its 6 points, and the adjoint.
trait Transform<const SIDE: usize> {
    /// How far a tile reaches up and to the left of its outputs.
    const MARGIN: usize;

    fn to_points<T: Real>(pixels: [Lanes<T>; SIDE]) -> [Lanes<T>; 6];

    fn to_pixels<T: Real>(points: [Lanes<T>; 6]) -> [Lanes<T>; SIDE];
}

/// Bᵀ, and B.
struct Inputs;

impl Transform<6> for Inputs {
    const MARGIN: usize = 1;

    #[inline(always)]
    fn to_points<T: Real>([a, b, c, d, e, f]: [Lanes<T>; 6]) -> [Lanes<T>; 6] {
        let (even, odd) = (e.plus(-4., c), d.plus(-4., b));
        let (wide_even, wide_odd) = (e - c, d - b);
        [
            e.plus(4., a).plus(-5., c),
            even + odd,
            even - odd,
            wide_even.plus(2., wide_odd),
            wide_even.plus(-2., wide_odd),
            f.plus(4., b).plus(-5., d),
        ]
    }

    #[inline(always)]
    fn to_pixels<T: Real>([a, b, c, d, e, f]: [Lanes<T>; 6]) -> [Lanes<T>; 6] {
        let (even, odd, wide_even, wide_odd) = (b + c, b - c, d + e, d - e);
        let zero = Lanes::splat(0.);
        [
            zero.plus(4., a),
            zero.plus(4., f - odd).plus(-2., wide_odd),
            (zero - wide_even).plus(-5., a).plus(-4., even),
            odd.plus(2., wide_odd).plus(-5., f),
            a + even + wide_even,
            f,
        ]
    }
}

/// A, and Aᵀ.
struct Outputs;

impl Transform<4> for Outputs {
    const MARGIN: usize = 0;

    #[inline(always)]
    fn to_points<T: Real>([a, b, c, d]: [Lanes<T>; 4]) -> [Lanes<T>; 6] {
        let (even, odd, wide_even, wide_odd) = (a + c, b + d, a.plus(4., c), b.plus(4., d));
        [a, even + odd, even - odd, wide_even.plus(2., wide_odd), wide_even.plus(-2., wide_odd), d]
    }

    #[inline(always)]
    fn to_pixels<T: Real>([a, b, c, d, e, f]: [Lanes<T>; 6]) -> [Lanes<T>; 4] {
        let (even, odd, wide_even, wide_odd) = (b + c, b - c, d + e, d - e);
        [
            a + even + wide_even,
            odd.plus(2., wide_odd),
            even.plus(4., wide_even),
            (odd + f).plus(8., wide_odd),
        ]
    }
}

/// A block of images at the 36 points: `[point, tile, channel]`.
struct Spectrum {
    image: ImageShape,
    buffer: Buffer,
    /// From one point to the next. The padding spreads the points over the cache's sets.
    stride: usize,
}

fn tiles(image: ImageShape) -> usize {
    image.height.div_ceil(4) * image.width.div_ceil(4)
}

/// For each tile of `count` images, where the values of its `SIDE` lines and columns start, if
/// they are inside.
#[inline(always)]
fn places<const SIDE: usize>(
    image: ImageShape,
    count: usize,
    margin: usize,
) -> impl Iterator<Item = [[Option<usize>; SIDE]; 2]> {
    let starts = move |first: usize, length: usize, base: usize, step: usize| {
        std::array::from_fn(|tap| {
            let at = (first + tap).wrapping_sub(margin);
            (at < length).then(|| base + at * step)
        })
    };
    let lines = (0..count).flat_map(move |index| {
        let (base, step) = (index * image.values(), image.width * image.channels);
        (0..image.height).step_by(4).map(move |top| starts(top, image.height, base, step))
    });
    lines.flat_map(move |lines| {
        let lefts = (0..image.width).step_by(4);
        lefts.map(move |left| [lines, starts(left, image.width, 0, image.channels)])
    })
}

impl Spectrum {
    fn new<T: Real>(image: ImageShape, count: usize) -> Self {
        let stride = count * tiles(image) * image.channels + LANES;
        Self { image, buffer: Buffer::new::<T>(POINTS * stride), stride }
    }

    /// The `[tile, channel]` matrix of `count` images at one point.
    fn at<T: Real>(&mut self, point: usize, count: usize) -> &mut [T] {
        let length = count * tiles(self.image) * self.image.channels;
        &mut self.buffer.values_mut()[point * self.stride..][..length]
    }

    fn fill<T: Real, F: Transform<SIDE>, const SIDE: usize>(&mut self, images: &[T]) {
        let (image, stride, points) = (self.image, self.stride, self.buffer.values_mut());
        let places = places::<SIDE>(image, images.len() / image.values(), F::MARGIN);
        let mut half = [[Lanes::splat(0.); SIDE]; 6];
        vectorised!(for (tile, [lines, columns]) in places.enumerate() {
            for channel in (0..image.channels).step_by(LANES) {
                for y in 0..SIDE {
                    let mut line = [Lanes::splat(0.); SIDE];
                    for x in 0..SIDE {
                        if let (Some(start), Some(offset)) = (lines[y], columns[x]) {
                            line[x] = Lanes::load(images, start + offset + channel);
                        }
                    }
                    let line = F::to_points(line);
                    (0..6).for_each(|x| half[x][y] = line[x]);
                }
                for (x, &column) in half.iter().enumerate() {
                    let (column, at) = (F::to_points(column), tile * image.channels + channel);
                    (0..6).for_each(|y| column[y].store(points, (6 * y + x) * stride + at));
                }
            }
        });
    }

    fn add_to<T: Real, F: Transform<SIDE>, const SIDE: usize>(&self, images: &mut [T]) {
        let (image, stride, points) = (self.image, self.stride, self.buffer.values());
        let places = places::<SIDE>(image, images.len() / image.values(), F::MARGIN);
        let mut half = [[Lanes::splat(0.); 6]; SIDE];
        vectorised!(for (tile, [lines, columns]) in places.enumerate() {
            for channel in (0..image.channels).step_by(LANES) {
                for x in 0..6 {
                    let (mut column, at) = ([Lanes::splat(0.); 6], tile * image.channels + channel);
                    (0..6).for_each(|y| column[y] = Lanes::load(points, (6 * y + x) * stride + at));
                    let column = F::to_pixels(column);
                    half.iter_mut().zip(&column).for_each(|(line, &value)| line[x] = value);
                }
                for (start, &line) in lines.iter().zip(&half) {
                    let Some(start) = start else { continue };
                    let line = F::to_pixels(line);
                    for x in 0..SIDE {
                        if let Some(at) = columns[x].map(|offset| start + offset + channel) {
                            (Lanes::load(images, at) + line[x]).store(images, at);
                        }
                    }
                }
            }
        });
    }
}

/// The filters at the 36 points.
pub(super) struct Tiles<'a, T> {
    conv: &'a Conv,
    /// `[point, channel, filter]`, or `[point, filter, channel]` for the backward pass.
    filters: Buffer,
    bias: &'a [T],
    /// Images in a product.
    block: usize,
}

/// G ⊗ G, `[36, 9]`.
fn filter_transform<T: Real>() -> [T; POINTS * 9] {
    std::array::from_fn(|at| T::of(G[at / 54][at % 9 / 3] * G[at / 9 % 6][at % 3]))
}

impl<'a, T: Real> Tiles<'a, T> {
    pub(super) fn forward(conv: &'a Conv, weights: &'a [T]) -> Self {
        let (taps, bias) = weights.split_at(weights.len() - conv.filters);
        Self::new(conv, taps, bias)
    }

    pub(super) fn backward(conv: &'a Conv, weights: &'a [T]) -> Self {
        let size = conv.image.channels * conv.filters;
        let mut taps = Buffer::new::<T>(9 * size);
        for (tap, turned) in weights.chunks(size).zip(taps.values_mut().chunks_mut(size)) {
            Matrix::new(tap, conv.filters).transposed().copy_to(turned);
        }
        Self::new(conv, taps.values(), &[])
    }

    fn new(conv: &'a Conv, taps: &[T], bias: &'a [T]) -> Self {
        let mut filters = Buffer::new::<T>(4 * taps.len());
        let transform = filter_transform();
        let taps = Matrix::new(taps, taps.len() / 9);
        set_product(filters.values_mut(), Matrix::new(&transform, 9), taps);
        Self { conv, filters, bias, block: BLOCK.div_ceil(tiles(conv.image)) }
    }

    /// Sets `to` to `from` times the filters, point by point, for `count` images.
    fn multiply(&self, from: &mut Spectrum, to: &mut Spectrum, count: usize) {
        let (rows, columns) = (from.image.channels, to.image.channels);
        for (point, filters) in self.filters.values::<T>().chunks(rows * columns).enumerate() {
            let left = Matrix::new(from.at(point, count), rows);
            set_product(to.at(point, count), left, Matrix::new(filters, columns));
        }
    }

    fn spectra(&self) -> [Spectrum; 2] {
        [self.conv.image, self.conv.output()].map(|image| Spectrum::new::<T>(image, self.block))
    }
}

impl<T: Real> Way<T> for Tiles<'_, T> {
    fn apply(&self, input: &[T], output: &mut [T], term: Term) {
        let [mut inputs, mut outputs] = self.spectra();
        let (values, blocks) = (inputs.image.values(), self.block * outputs.image.values());
        for (input, output) in input.chunks(self.block * values).zip(output.chunks_mut(blocks)) {
            inputs.fill::<T, Inputs, 6>(input);
            self.multiply(&mut inputs, &mut outputs, input.len() / values);
            if term == Term::First {
                output.chunks_mut(self.bias.len()).for_each(|at| at.copy_from_slice(self.bias));
            }
            outputs.add_to::<T, Outputs, 4>(output);
        }
    }

    fn pull(&self, [input, slope]: [&[T]; 2], [gradient, input_slope]: [&mut [T]; 2], term: Term) {
        let (Conv { image, filters, .. }, [mut inputs, mut slopes]) = (*self.conv, self.spectra());
        let size = image.channels * filters;
        let (mut sums, outputs) = (Buffer::new::<T>(POINTS * size), slopes.image.values());
        for (block, slope) in slope.chunks(self.block * outputs).enumerate() {
            let (first, count) = (block * self.block, slope.len() / outputs);
            let own = first * image.values()..(first + count) * image.values();
            slopes.fill::<T, Outputs, 4>(slope);
            if !gradient.is_empty() {
                inputs.fill::<T, Inputs, 6>(&input[own.clone()]);
                let product = if block == 0 { set_product::<T> } else { add_product::<T> };
                for (point, sum) in sums.values_mut().chunks_mut(size).enumerate() {
                    let left = Matrix::new(inputs.at(point, count), image.channels).transposed();
                    product(sum, left, Matrix::new(slopes.at(point, count), filters));
                }
                if term == Term::First {
                    let tiles = slopes.at(SUM_POINT, count).chunks(filters);
                    tiles.for_each(|tile| add(&mut gradient[9 * size..], tile));
                }
            }
            if !input_slope.is_empty() {
                self.multiply(&mut slopes, &mut inputs, count);
                if term == Term::First {
                    input_slope[own.clone()].fill(T::zero());
                }
                inputs.add_to::<T, Inputs, 6>(&mut input_slope[own]);
            }
        }
        if !gradient.is_empty() {
            let transform = filter_transform();
            let back = Matrix::new(&transform, 9).transposed();
            add_product(gradient, back, Matrix::new(sums.values(), size));
        }
    }
}
