#![doc = include_str!("../README.md")]

mod circles;
mod draw;
mod faces;
mod gp_draws;
mod objectives;
mod profile;
mod render;
mod shapes;
mod sines_and_lines;
mod sinusoids;

pub use circles::{Circle, Circles};
pub use draw::MAX_ROWS;
pub use faces::Faces;
pub use gp_draws::{GpDraws, GpKernel};
pub use objectives::{Objective, Objectives, TestFunction};
pub use render::{Object, Part, Solid, VIEW};
pub use shapes::{AZIMUTHS, Shapes};
pub use sines_and_lines::{Curve, Fits, Line, SinesAndLines};
pub use sinusoids::{Sinusoids, Wave};
