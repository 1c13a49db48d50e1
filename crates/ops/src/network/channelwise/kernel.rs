//! The passes of a channelwise layer, written for any number type so that duals give the tangents.
//!
//! Normalising keeps the order of a channel's values if γ ≥ 0 and reverses it otherwise, so a
//! window's winner is known before the moments are. The pass keeps the outputs, the winners' inputs,
//! and for each row and channel a mean and an inverse deviation.

use num_traits::Zero;
use rayon::prelude::*;

use super::{Channelwise, EPSILON, Moments};
use crate::{
    cpu::{Dual, LEAST_JOB, Moving, Number, Real, vectorised},
    network::layer::{Passes, Site},
};

impl Channelwise {
    pub(crate) fn kept(&self) -> usize {
        2 * (self.output().values() + self.image.channels)
    }

    /// The fewest rows that are worth a thread's job.
    fn least_rows(&self) -> usize {
        (LEAST_JOB / 16).div_ceil(self.image.values())
    }

    /// γ and β.
    fn weights_or_identity<N: Number>(&self, weights: &[N]) -> [Vec<N>; 2] {
        let channels = self.image.channels;
        [0, 1].map(|part| match weights.get(part * channels..(part + 1) * channels) {
            Some(own) => own.to_vec(),
            None => vec![N::constant(1.0 - part as f64); channels],
        })
    }

    /// How many values make the moments of a group; 0 if they are constants.
    fn group_size(&self, support: usize) -> usize {
        match self.moments {
            Some(Moments::Support) => support * self.image.pixels(),
            Some(Moments::Row) => self.image.values(),
            _ => 0,
        }
    }

    /// Replaces each entry of `[rows, channels]` by the total of its group times `factor`.
    /// A total over rows takes the first `rows`.
    fn share_totals<N: Number>(&self, values: &mut [N], rows: usize, factor: f64) {
        let (channels, factor) = (self.image.channels, N::constant(factor));
        if self.moments == Some(Moments::Row) {
            for row in values.chunks_exact_mut(channels) {
                row.fill(row.iter().fold(N::constant(0.0), |sum, &value| sum + value) * factor);
            }
            return;
        }
        let mut totals = vec![N::constant(0.0); channels];
        for row in values.chunks_exact(channels).take(rows) {
            totals.iter_mut().zip(row).for_each(|(sum, &value)| *sum = *sum + value * factor);
        }
        values.chunks_exact_mut(channels).for_each(|row| row.copy_from_slice(&totals));
    }

    fn forward_in<N: Number>(&self, site: Site<&[N]>, kept: &mut [N]) {
        let (channels, inputs, outputs) =
            (self.image.channels, self.image.values(), self.output().values());
        let (rows, [scale, shift]) =
            (site.input.len() / inputs, self.weights_or_identity(site.weights));
        let (output, rest) = kept.split_at_mut(rows * outputs);
        let (winners, rest) = rest.split_at_mut(rows * outputs);
        let (means, inverses) = rest.split_at_mut(rows * channels);
        let (size, windows) = (self.group_size(site.support), self.windows().pixels());

        let by_row = (means.par_chunks_mut(channels), inverses.par_chunks_mut(channels));
        (site.input.par_chunks(inputs), winners.par_chunks_mut(outputs), by_row.0, by_row.1)
            .into_par_iter()
            .with_min_len(self.least_rows())
            .enumerate()
            .for_each(|(row, (image, winners, means, variances))| {
                vectorised!(pick_winners(image, &windows, &scale, winners));
                match size > 0 && (row < site.support || self.moments == Some(Moments::Row)) {
                    true => vectorised!(channel_moments(image, means, variances)),
                    false => {
                        [means, variances].into_iter().for_each(|at| at.fill(N::constant(0.0)))
                    }
                }
            });
        if size > 0 {
            // A group's variance is its parts' mean variance plus the variance of their means.
            let (own, share) = (means.to_vec(), self.image.pixels() as f64 / size as f64);
            self.share_totals(means, site.support, share);
            for ((variance, own), &mean) in inverses.iter_mut().zip(own).zip(&*means) {
                *variance = *variance + (own - mean) * (own - mean);
            }
            self.share_totals(inverses, site.support, share);
            inverses.iter_mut().for_each(|at| *at = (*at + N::constant(EPSILON)).inverse_root());
        } else {
            let unit = if self.moments == Some(Moments::Support) { 1.0 + EPSILON } else { 1.0 };
            inverses.fill(N::constant(unit).inverse_root());
        }

        let by_row = (means.par_chunks(channels), inverses.par_chunks(channels));
        (output.par_chunks_mut(outputs), winners.par_chunks(outputs), by_row.0, by_row.1)
            .into_par_iter()
            .with_min_len(self.least_rows())
            .for_each(|(output, winners, means, inverses)| {
                let gains = products(&scale, inverses);
                vectorised!(affine(output, winners, [means, &gains, &shift]));
                self.activation.apply_in_place(output);
            });
    }

    /// With g = γ·slope and x̂ the standardised input, the slope of an input is g/σ if it won, less
    /// (Σg + x̂·Σg·x̂)/(σ·n) if it is one of the n values that made its group's moments.
    fn backward_in<N: Number>(
        &self,
        site: Site<&[N]>,
        kept: &[N],
        slope: &mut [N],
        gradient: &mut [N],
        input_slope: &mut [N],
    ) {
        let (channels, inputs, outputs) =
            (self.image.channels, self.image.values(), self.output().values());
        let (rows, [scale, _]) = (slope.len() / outputs, self.weights_or_identity(site.weights));
        let of_row = |row: usize| {
            let [output, winners] = [row, rows + row].map(|at| &kept[at * outputs..][..outputs]);
            let moments = &kept[2 * rows * outputs..];
            let [means, inverses] =
                [row, rows + row].map(|at| &moments[at * channels..][..channels]);
            [output, winners, means, inverses]
        };

        let [mut tilts, mut sums] = [(); 2].map(|()| vec![N::constant(0.0); rows * channels]);
        (
            slope.par_chunks_mut(outputs),
            tilts.par_chunks_mut(channels),
            sums.par_chunks_mut(channels),
        )
            .into_par_iter()
            .with_min_len(self.least_rows())
            .enumerate()
            .for_each(|(row, (slope, tilts, sums))| {
                let [output, winners, means, inverses] = of_row(row);
                self.activation.chain_in_place(slope, output);
                vectorised!(add_slope_moments(slope, winners, means, [tilts, sums]));
                tilts.iter_mut().zip(inverses).for_each(|(tilt, &inverse)| *tilt = *tilt * inverse);
            });
        for (gradient, parts) in gradient.chunks_mut(channels).zip([&tilts, &sums]) {
            for part in parts.chunks_exact(channels) {
                gradient.iter_mut().zip(part).for_each(|(sum, &value)| *sum = *sum + value);
            }
        }
        if input_slope.is_empty() {
            return;
        }

        let (size, windows) = (self.group_size(site.support), self.windows().pixels());
        for parts in [&mut tilts, &mut sums].into_iter().filter(|_| size > 0) {
            parts.iter_mut().zip(scale.iter().cycle()).for_each(|(part, &by)| *part = *part * by);
            self.share_totals(parts, rows, -1.0 / size as f64);
        }
        (
            input_slope.par_chunks_mut(inputs),
            site.input.par_chunks(inputs),
            slope.par_chunks_mut(outputs),
        )
            .into_par_iter()
            .with_min_len(self.least_rows())
            .enumerate()
            .for_each(|(row, (input_slope, image, slope))| {
                let [_, winners, means, inverses] = of_row(row);
                if size > 0 && (row < site.support || self.moments == Some(Moments::Row)) {
                    let [tilts, sums] =
                        [&tilts, &sums].map(|all| products(&all[row * channels..], inverses));
                    let tilts = products(&tilts, inverses);
                    vectorised!(affine(input_slope, image, [means, &tilts, &sums]));
                } else {
                    input_slope.fill(N::constant(0.0));
                }
                let gains = products(&scale, inverses);
                vectorised!(credit_winners([image, winners, &gains], &windows, slope, input_slope));
            });
    }
}

fn products<N: Number>(left: &[N], right: &[N]) -> Vec<N> {
    left.iter().zip(right).map(|(&left, &right)| left * right).collect()
}

/// `out = (image − centre)·gain + offset`, channel by channel.
#[inline(always)]
fn affine<N: Number>(out: &mut [N], image: &[N], [centres, gains, offsets]: [&[N]; 3]) {
    let channels = centres.len();
    let (gains, offsets) = (&gains[..channels], &offsets[..channels]);
    for (out, pixel) in out.chunks_exact_mut(channels).zip(image.chunks_exact(channels)) {
        for at in 0..channels {
            out[at] = (pixel[at] - centres[at]) * gains[at] + offsets[at];
        }
    }
}

/// Each channel's mean and variance over one image, measured from its first pixel to round less.
#[inline(always)]
fn channel_moments<N: Number>(image: &[N], means: &mut [N], variances: &mut [N]) {
    let channels = means.len();
    let (origin, variances) = (&image[..channels], &mut variances[..channels]);
    means.fill(N::constant(0.0));
    variances.fill(N::constant(0.0));
    for pixel in image.chunks_exact(channels) {
        for at in 0..channels {
            let offset = pixel[at] - origin[at];
            means[at] = means[at] + offset;
            variances[at] = variances[at] + offset * offset;
        }
    }
    let share = N::constant(channels as f64 / image.len() as f64);
    for at in 0..channels {
        let offset = means[at] * share;
        (means[at], variances[at]) = (origin[at] + offset, variances[at] * share - offset * offset);
    }
}

/// Each window's greatest value, or its least where the channel's `scale` is negative.
#[inline(always)]
fn pick_winners<N: Number>(image: &[N], windows: &[usize], scale: &[N], winners: &mut [N]) {
    let (channels, taps) = (scale.len(), windows.len() * scale.len() / winners.len());
    for (best, window) in winners.chunks_exact_mut(channels).zip(windows.chunks_exact(taps)) {
        let pixel = |tap: usize| &image[window[tap] * channels..][..channels];
        best.iter_mut().zip(pixel(0)).for_each(|(best, &value)| *best = value);
        for tap in 1..taps {
            for ((best, &value), scale) in best.iter_mut().zip(pixel(tap)).zip(scale) {
                let lead = (value.value() - best.value()) * scale.value();
                // A NaN wins, so that it reaches the loss.
                best.keep_or(lead <= Zero::zero(), value);
            }
        }
    }
}

/// Adds each channel's Σ slope·(winner − mean) to `tilts`, and its Σ slope to `sums`.
#[inline(always)]
fn add_slope_moments<N: Number>(slope: &[N], winners: &[N], means: &[N], out: [&mut [N]; 2]) {
    let channels = means.len();
    let [tilts, sums] = out.map(|out| &mut out[..channels]);
    for (slope, winner) in slope.chunks_exact(channels).zip(winners.chunks_exact(channels)) {
        for at in 0..channels {
            tilts[at] = tilts[at] + slope[at] * (winner[at] - means[at]);
            sums[at] = sums[at] + slope[at];
        }
    }
}

/// Moves each window's `slope`, times its gain, to the first of its pixels that equals the winner.
#[inline(always)]
fn credit_winners<N: Number>(
    [image, winners, gains]: [&[N]; 3],
    windows: &[usize],
    slope: &mut [N],
    input_slope: &mut [N],
) {
    let (channels, taps) = (gains.len(), windows.len() * gains.len() / winners.len());
    let places = slope.chunks_exact_mut(channels).zip(winners.chunks_exact(channels));
    for ((left, best), window) in places.zip(windows.chunks_exact(taps)) {
        for pixel in window {
            let values = &image[pixel * channels..][..channels];
            let out = &mut input_slope[pixel * channels..][..channels];
            for at in 0..channels {
                let (won, all) = (values[at].value() == best[at].value(), left[at]);
                let moved = if won { all } else { N::constant(0.0) };
                out[at] = out[at] + moved * gains[at];
                left[at] = all - moved;
            }
        }
    }
}

impl Passes for Channelwise {
    fn forward<T: Real>(&self, site: Site<&[T]>, kept: &mut [T]) {
        self.forward_in(site, kept);
    }

    fn backward<T: Real>(
        &self,
        site: Site<&[T]>,
        kept: &[T],
        slope: &mut [T],
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        self.backward_in(site, kept, slope, gradient, input_slope);
    }

    fn forward_tangent<T: Real>(&self, site: Site<Moving<'_, T>>, _: &[T], tangent: &mut [T]) {
        let (weights, input) = (site.weights.duals(), site.input.duals());
        let mut kept = vec![Dual::constant(0.0); tangent.len()];
        self.forward_in(
            Site { weights: &weights[..], input: &input[..], support: site.support },
            &mut kept,
        );
        tangent.iter_mut().zip(kept).for_each(|(tangent, dual)| *tangent = dual.1);
    }

    fn backward_tangent<T: Real>(
        &self,
        site: Site<Moving<'_, T>>,
        kept: Moving<'_, T>,
        [value, tangent]: [&mut [T]; 2],
        gradient: &mut [T],
        [input_slope, input_slope_tangent]: [&mut [T]; 2],
    ) {
        let (weights, input) = (site.weights.duals(), site.input.duals());
        let site = Site { weights: &weights[..], input: &input[..], support: site.support };
        let [mut of_weights, mut of_input] = [gradient.len(), input_slope_tangent.len()]
            .map(|count| vec![Dual::constant(0.0); count]);
        let mut slope = Moving { value, tangent }.duals();
        self.backward_in(site, &kept.duals(), &mut slope, &mut of_weights, &mut of_input);
        gradient.iter_mut().zip(of_weights).for_each(|(sum, dual)| *sum += dual.1);
        input_slope.iter_mut().zip(&of_input).for_each(|(value, dual)| *value = dual.0);
        input_slope_tangent.iter_mut().zip(of_input).for_each(|(value, dual)| *value = dual.1);
    }
}
