//! A two-dimensional convolution.

mod patches;
mod winograd;

use burn::tensor::Tensor;
use priorwise_core::images::ImageShape;
use rayon::prelude::*;

use super::{
    Activation,
    layer::{Pulled, Site, Traced},
    linear::{Linear, Term, Unpacked},
    windows::Windows,
};
use crate::cpu::{LEAST_JOB, Real, add, chunks_or_empty, vectorised};

/// The most jobs for one batch of images, each with a gradient of its own.
const MOST_JOBS: usize = 8;

/// A convolution whose margin of zeros keeps the image's size at stride 1. Its flat weights are W,
/// `[side, side, channels, filters]`, and then a bias for each filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conv {
    /// The input.
    pub image: ImageShape,
    /// The channels of the output.
    pub filters: usize,
    /// The side of a filter, which is odd.
    pub side: usize,
    /// The pixels from one window to the next.
    pub stride: usize,
}

impl Conv {
    /// The shape of the output.
    pub fn output(&self) -> ImageShape {
        self.windows().grid(self.filters)
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        (self.fan_in() + 1) * self.filters
    }

    pub(super) fn fan_in(&self) -> usize {
        self.side * self.side * self.image.channels
    }

    fn windows(&self) -> Windows {
        Windows { image: self.image, side: self.side, stride: self.stride, margin: self.side / 2 }
    }

    /// A dense layer on each window.
    pub(super) fn trace(&self, weights: Tensor<2>, input: Tensor<3>) -> Traced {
        let (conv, [tasks, rows, _]) = (*self, input.dims());
        let (ImageShape { channels, .. }, places) = (conv.image, conv.output().pixels());
        let patches = conv
            .windows()
            .gather(input.reshape([tasks * rows, conv.image.pixels(), channels]))
            .reshape([tasks, rows * places, conv.fan_in()]);
        let dense = Unpacked::new(weights, conv.filters).trace(patches, Activation::Identity);
        let back = move |slope: Tensor<3>| {
            let pulled = (dense.back)(slope.reshape([tasks, rows * places, conv.filters]));
            let taps = [tasks * rows, places * conv.side * conv.side, channels];
            let images = conv.windows().scatter(pulled.input_slope.reshape(taps));
            Pulled { input_slope: images.reshape([tasks, rows, conv.image.values()]), ..pulled }
        };
        let output = dense.output.reshape([tasks, rows, conv.output().values()]);
        Traced { output, back: Box::new(back) }
    }

    /// The images in a job. They depend on the shapes alone, so the bits do not depend on the threads.
    fn job_size(&self, images: usize) -> usize {
        let cost = self.fan_in() * self.output().values();
        images.div_ceil(MOST_JOBS).max((16 * LEAST_JOB).div_ceil(cost))
    }

    fn apply_with<T: Real>(&self, way: &impl Way<T>, input: &[T], output: &mut [T], term: Term) {
        let size = self.job_size(input.len() / self.image.values());
        input
            .par_chunks(size * self.image.values())
            .zip(output.par_chunks_mut(size * self.output().values()))
            .for_each(|(input, output)| way.apply(input, output, term));
    }

    fn pull_with<T: Real>(
        &self,
        way: &impl Way<T>,
        [input, slope]: [&[T]; 2],
        [gradient, input_slope]: [&mut [T]; 2],
        term: Term,
    ) {
        let images = slope.len() / self.output().values();
        let size = self.job_size(images);
        let (jobs, inputs) = (images.div_ceil(size), size * self.image.values());
        let mut others = vec![T::zero(); (jobs - 1) * gradient.len()];
        let mut gradients = chunks_or_empty(&mut others, gradient.len(), jobs - 1);
        gradients.insert(0, gradient);
        (slope.par_chunks(size * self.output().values()), &mut gradients)
            .into_par_iter()
            .zip(chunks_or_empty(input_slope, inputs, jobs))
            .enumerate()
            .for_each(|(job, ((slope, gradient), input_slope))| {
                let input = input.get(job * inputs..).unwrap_or_default();
                way.pull([input, slope], [gradient, input_slope], term);
            });
        if let [gradient, others @ ..] = &mut gradients[..] {
            vectorised!(others.iter().for_each(|other| add(gradient, other)));
        }
    }
}

/// A way to compute [`Linear`] on one thread, with the weights prepared once for all jobs.
trait Way<T>: Sync {
    fn apply(&self, input: &[T], output: &mut [T], term: Term);

    /// `slope` sets the number of images: `input` may be longer, or empty if `gradient` is.
    fn pull(&self, input_and_slope: [&[T]; 2], gradient_and_input_slope: [&mut [T]; 2], term: Term);
}

impl Linear for Conv {
    fn activation(&self) -> Activation {
        Activation::Identity
    }

    fn apply<T: Real>(&self, weights: &[T], input: &[T], output: &mut [T], term: Term) {
        match winograd::suits(self) {
            true => self.apply_with(&winograd::Tiles::forward(self, weights), input, output, term),
            false => self.apply_with(&patches::Patches::new(self, weights), input, output, term),
        }
    }

    fn pull<T: Real>(
        &self,
        site: Site<&[T]>,
        slope: &[T],
        gradient: &mut [T],
        input_slope: &mut [T],
        term: Term,
    ) {
        if gradient.is_empty() && input_slope.is_empty() {
            return;
        }
        let (given, wanted) = ([site.input, slope], [gradient, input_slope]);
        match winograd::suits(self) {
            true => {
                self.pull_with(&winograd::Tiles::backward(self, site.weights), given, wanted, term)
            }
            false => {
                self.pull_with(&patches::Patches::new(self, site.weights), given, wanted, term)
            }
        }
    }
}
