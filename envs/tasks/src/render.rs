//! A ray-caster for unions of boxes, spheres and cylinders.
//!
//! The camera is orthographic and circles the vertical axis, y, looking slightly down. The picture
//! spans −1 to 1 both ways. The light moves with the camera.

use std::{array::from_fn, ops::Range};

use priorwise_core::images::ImageShape;

/// The shape of a rendered view.
pub const VIEW: ImageShape = ImageShape::grey(32);
/// Rays along a side: two a pixel, to smooth the edges.
const RAYS: usize = 2 * VIEW.width;
/// The camera's angle above the horizon, in degrees.
const ELEVATION: f32 = 25.0;
/// The unit vector to the light, as right, up and towards the camera.
const LIGHT: Vector = [-0.48, 0.6, 0.64];
/// The brightness of a surface that faces away from the light.
const AMBIENT: f32 = 0.3;

type Vector = [f32; 3];

fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A solid that fits the cube from −1 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Solid {
    /// The cube itself.
    Box,
    /// The ball inside it.
    Sphere,
    /// The upright cylinder inside it.
    Cylinder,
}

/// Where a ray is inside something, and the outward normal where it enters.
#[derive(Clone, Copy)]
struct Span {
    entry: f32,
    exit: f32,
    normal: Vector,
}

impl Span {
    /// Between the planes at ±1 on `axis`.
    fn slab(axis: usize, origin: Vector, direction: Vector) -> Self {
        // A ray parallel to the planes gets a tiny slope, which keeps the arithmetic finite.
        let slope = direction[axis].abs().max(1e-9).copysign(direction[axis]).recip();
        let (middle, half) = (-origin[axis] * slope, slope.abs());
        let normal = from_fn(|at| if at == axis { -slope.signum() } else { 0.0 });
        Self { entry: middle - half, exit: middle + half, normal }
    }

    /// Within distance 1 of the origin. A ray that misses gives NaN.
    fn ball(origin: Vector, direction: Vector) -> Self {
        let (a, b) = (dot(direction, direction), dot(origin, direction));
        let half = (b * b - a * (dot(origin, origin) - 1.0)).sqrt() / a;
        let entry = -b / a - half;
        let normal = from_fn(|at| origin[at] + entry * direction[at]);
        Self { entry, exit: entry + 2.0 * half, normal }
    }

    /// The overlap. A NaN in `self` stays.
    fn and(self, other: Self) -> Self {
        let exit = if other.exit < self.exit { other.exit } else { self.exit };
        Self { exit, ..if other.entry > self.entry { other } else { self } }
    }
}

impl Solid {
    fn span(self, origin: Vector, direction: Vector) -> Span {
        let slab = |axis| Span::slab(axis, origin, direction);
        let level = |[x, _, z]: Vector| [x, 0.0, z];
        match self {
            Self::Box => slab(0).and(slab(1)).and(slab(2)),
            Self::Sphere => Span::ball(origin, direction),
            Self::Cylinder => Span::ball(level(origin), level(direction)).and(slab(1)),
        }
    }
}

/// A solid, stretched along the axes and moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// Its form.
    pub solid: Solid,
    /// Its middle, as x, y (up) and z (towards the camera at azimuth 0).
    pub centre: [f32; 3],
    /// Half its extent along each axis.
    pub half: [f32; 3],
    /// Its brightness when it faces the light, from 0 to 1.
    pub shade: f32,
}

impl Part {
    /// The rays along the picture's `axis` that may hit the part.
    fn rays_along(&self, axis: Vector) -> Range<usize> {
        let (middle, reach) = (dot(self.centre, axis), dot(self.half, axis.map(f32::abs)));
        let ray = |position: f32| (((position + 1.0) * RAYS as f32 + 1.0) as usize / 2).min(RAYS);
        ray(middle - reach)..ray(middle + reach)
    }
}

/// A union of parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// The parts, which may overlap.
    pub parts: Vec<Part>,
}

impl Object {
    /// The [`VIEW`] from `azimuth` radians, row by row from the top, in [0, 1] on black.
    pub fn view(&self, azimuth: f64) -> Vec<f64> {
        let (sin, cos) = (azimuth as f32).sin_cos();
        let (rise, run) = ELEVATION.to_radians().sin_cos();
        let right = [cos, 0.0, -sin];
        let down = [rise * sin, -run, rise * cos];
        let ahead = [-run * sin, -rise, -run * cos];
        let light = from_fn(|at| LIGHT[0] * right[at] - LIGHT[1] * down[at] - LIGHT[2] * ahead[at]);
        let position = |ray: usize| (2 * ray + 1) as f32 / RAYS as f32 - 1.0;

        let mut depths = [[f32::INFINITY; RAYS]; RAYS];
        let mut shades = [[0.0; RAYS]; RAYS];
        for part in &self.parts {
            // Dividing by the extents takes points to the solid's frame, and normals back from it.
            let inverse = part.half.map(f32::recip);
            let shrink = |vector: Vector| -> Vector { from_fn(|at| vector[at] * inverse[at]) };
            let (direction, columns) = (shrink(ahead), part.rays_along(right));
            for row in part.rays_along(down) {
                for column in columns.clone() {
                    let (x, y) = (position(column), position(row));
                    let origin = from_fn(|at| x * right[at] + y * down[at] - part.centre[at]);
                    let span = part.solid.span(shrink(origin), direction);
                    if span.entry < span.exit && span.entry < depths[row][column] {
                        let normal = shrink(span.normal);
                        let facing = dot(normal, light).max(0.0) / dot(normal, normal).sqrt();
                        depths[row][column] = span.entry;
                        shades[row][column] = part.shade * (AMBIENT + (1.0 - AMBIENT) * facing);
                    }
                }
            }
        }

        let pixel = |at: usize| {
            let (row, column) = (at / VIEW.width * 2, at % VIEW.width * 2);
            let pair = |row: usize| shades[row][column] + shades[row][column + 1];
            f64::from((pair(row) + pair(row + 1)) / 4.0).min(1.0)
        };
        (0..VIEW.values()).map(pixel).collect()
    }
}
