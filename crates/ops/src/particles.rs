//! Operations on particles `[tasks, count, width]`: a few very long rows, so that the cost lies in
//! the passes over memory.

use burn::tensor::{Tensor, s};
use rayon::prelude::*;

use crate::cpu::{
    self, Buffer, Kernel, LEAST_JOB, Matrix, Pass, Real, add_product, into_sum, set_product,
    vectorised,
};

/// The columns that are centred and multiplied together, in cache.
const BLOCK: usize = 512;

/// |xᵢ − xⱼ|², `[tasks, count, count]`.
pub fn squared_distances(particles: Tensor<3>) -> Tensor<3> {
    if !cpu::serves(&particles) {
        return portable_squared_distances(particles);
    }
    let [tasks, count, width] = particles.dims();
    let shape = Shape { tasks, count, width };
    cpu::run(Distances(shape), [particles.into_dispatch()], [tasks, count, count])
}

/// The definition of [`squared_distances`].
pub fn portable_squared_distances(particles: Tensor<3>) -> Tensor<3> {
    // Far from the origin, the norms of particles that are not centred would swamp their distances.
    let centred = particles.clone() - particles.detach().narrow(1, 0, 1);
    let products = centred.clone().matmul(centred.transpose());
    let [tasks, count, _] = products.dims();
    let norms =
        products.clone().reshape([tasks, count * count]).slice(s![.., ..;count as isize + 1]);
    let norms = norms.unsqueeze_dim::<3>(1);
    norms.clone().transpose() + norms - products * 2.0
}

/// A·X + B·Y, for matrices `[tasks, count, count]` and particles. Any of the four may have one task
/// for all.
pub fn mix([(a, x), (b, y)]: [(Tensor<3>, Tensor<3>); 2]) -> Tensor<3> {
    if !cpu::serves(&x) {
        return a.matmul(x) + b.matmul(y);
    }
    let ([_, count, width], all) = (x.dims(), [a, x, b, y]);
    let tasks = all.iter().map(|part| part.dims()[0]).fold(1, usize::max);
    for (part, columns) in all.iter().zip([count, width, count, width]) {
        let fits = [1, tasks].map(|own| [own, count, columns]).contains(&part.dims());
        assert!(fits, "{:?} among {tasks} tasks of {count} particles", part.dims());
    }
    let shape = Shape { tasks, count, width };
    cpu::run(Mix(shape), all.map(Tensor::into_dispatch), [tasks, count, width])
}

#[derive(Clone, Copy, Debug)]
struct Shape {
    tasks: usize,
    count: usize,
    width: usize,
}

impl Shape {
    /// `[tasks, count, columns]`, of which `fill` gives each task's part.
    fn by_task<T: Real>(&self, columns: usize, fill: impl Fn(usize, &mut [T]) + Sync) -> Vec<T> {
        let mut all = vec![T::zero(); self.tasks * self.count * columns];
        all.par_chunks_mut(self.count * columns)
            .with_min_len((LEAST_JOB / 4).div_ceil(self.count.pow(2) * self.width))
            .enumerate()
            .for_each(|(task, own)| fill(task, own));
        all
    }

    /// A task's part of `[tasks or 1, count, columns]`.
    fn part<'a, T: Real>(&self, all: &'a [T], task: usize, columns: usize) -> &'a [T] {
        &all[task * self.count * columns % all.len()..][..self.count * columns]
    }

    fn matrix<'a, T: Real>(&self, all: &'a [T], task: usize, columns: usize) -> Matrix<'a, T> {
        Matrix::new(self.part(all, task, columns), columns)
    }
}

#[derive(Clone, Debug)]
struct Distances(Shape);

impl Kernel<1> for Distances {
    fn forward<T: Real>(&self, [particles]: [&[T]; 1], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let Shape { count, width, .. } = self.0;
        let distances = self.0.by_task(count, |task, squares: &mut [T]| {
            let (own, mut room) =
                (self.0.part(particles, task, width), Buffer::new::<T>(count * BLOCK));
            for first in (0..width).step_by(BLOCK) {
                let columns = BLOCK.min(width - first);
                let centred = &mut room.values_mut::<T>()[..count * columns];
                vectorised!(for (row, particle) in
                    centred.chunks_mut(columns).zip(own.chunks(width))
                {
                    for ((to, &value), &origin) in
                        row.iter_mut().zip(&particle[first..]).zip(&own[first..])
                    {
                        *to = value - origin;
                    }
                });
                let centred = Matrix::new(centred, columns);
                add_product(squares, centred, centred.transposed());
            }
            let norms: Vec<T> = squares.iter().step_by(count + 1).copied().collect();
            for (at, square) in squares.iter_mut().enumerate() {
                *square = norms[at / count] + norms[at % count] - T::of(2.0) * *square;
            }
        });
        (distances, Vec::new())
    }

    /// The slope of xᵢ is 2·Σⱼ (Sᵢⱼ + Sⱼᵢ)·(xᵢ − xⱼ).
    fn backward<T: Real>(&self, pass: Pass<'_, T, 1>) -> [Vec<T>; 1] {
        let Shape { count, width, .. } = self.0;
        [self.0.by_task(width, |task, own| {
            let (slope, mut pulls) =
                (self.0.part(pass.slope, task, count), vec![T::zero(); count * count]);
            for (i, j) in
                (0..count * count).map(|at| (at / count, at % count)).filter(|(i, j)| i != j)
            {
                let pull = T::of(2.0) * (slope[i * count + j] + slope[j * count + i]);
                pulls[i * count + i] += pull;
                pulls[i * count + j] = -pull;
            }
            set_product(
                own,
                Matrix::new(&pulls, count),
                self.0.matrix(pass.inputs[0], task, width),
            );
        })]
    }
}

#[derive(Clone, Debug)]
struct Mix(Shape);

impl Kernel<4> for Mix {
    fn forward<T: Real>(&self, [a, x, b, y]: [&[T]; 4], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let shape @ Shape { count, width, .. } = self.0;
        let mixed = shape.by_task(width, |task, own| {
            set_product(own, shape.matrix(a, task, count), shape.matrix(x, task, width));
            add_product(own, shape.matrix(b, task, count), shape.matrix(y, task, width));
        });
        (mixed, Vec::new())
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 4>) -> [Vec<T>; 4] {
        let shape @ Shape { count, width, .. } = self.0;
        [0, 1, 2, 3].map(|input| {
            if !pass.wanted[input] {
                return Vec::new();
            }
            let (partner, small) = (pass.inputs[input ^ 1], input % 2 == 0);
            let parts = shape.by_task(if small { count } else { width }, |task, own| {
                let slope = shape.matrix(pass.slope, task, width);
                match small {
                    true => {
                        set_product(own, slope, shape.matrix(partner, task, width).transposed())
                    }
                    false => {
                        set_product(own, shape.matrix(partner, task, count).transposed(), slope)
                    }
                }
            });
            let sharers = parts.len() / pass.inputs[input].len();
            into_sum(parts, sharers)
        })
    }
}
