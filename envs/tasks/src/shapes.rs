//! View reconstruction: from a few views of an object, draw it from other angles.

use std::{f64::consts::TAU, ops::RangeInclusive};

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::Labelled,
    settings::within,
};
use rand::{RngExt, seq::index::sample};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Object, Part, Solid, VIEW,
    draw::{Rows, count},
};

/// The evenly spaced directions from which an object is seen.
pub const AZIMUTHS: usize = 36;

/// Random pieces of furniture in place of the ShapeNet objects of Gordon et al. 2019.
///
/// An input is the sine and cosine of the azimuth, and a label the pixels of the [`VIEW`] from
/// there. No azimuth appears twice in a task. The default is one view, and the other 35 as queries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shapes {
    /// Each task draws its number of support views from this range.
    pub views: RangeInclusive<usize>,
    /// Query views in a task, or all the other views if they are fewer.
    pub queries: usize,
    /// An input holds the sine and cosine of this many multiples of the azimuth. From the first
    /// alone, a small network is slow to learn how fast a picture changes as the object turns.
    pub harmonics: usize,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { views: 1..=1, queries: AZIMUTHS - 1, harmonics: 1 }
    }
}

impl Shapes {
    /// Refuses settings that leave no query.
    pub fn check(&self) -> Result<(), SettingError> {
        within("views", *self.views.start(), 0..=AZIMUTHS - 1)?;
        within("views", *self.views.end(), *self.views.start()..=AZIMUTHS - 1)?;
        within("harmonics", self.harmonics, 1..=AZIMUTHS / 2)?;
        within("queries", self.queries, 1..=AZIMUTHS)
    }

    /// An object from the prior: a top on a base, with an off-centre ornament and perhaps a back
    /// and arms. All face the same way, and fit the picture from every side.
    pub fn task(&self, rng: &mut Rng) -> Object {
        const FLOOR: f32 = -0.68;
        const CEILING: f32 = 0.68;
        let mut between = |low: f32, high: f32| low + (high - low) * rng.random::<f32>();
        let (wide, deep) = (between(0.3, 0.62), between(0.3, 0.58));
        let (underside, thin) = (between(-0.35, 0.1), between(0.05, 0.11));
        let top = underside + between(0.1, 0.25);
        let (shade, trim) = (between(0.55, 1.0), between(0.55, 1.0));
        // A part from its place and half extents on the floor plan, and its lowest and highest y.
        let part =
            |solid, [x, z]: [f32; 2], [half_x, half_z]: [f32; 2], [from, to]: [f32; 2]| Part {
                solid,
                centre: [x, (from + to) / 2.0, z],
                half: [half_x, (to - from) / 2.0, half_z],
                shade: if from < underside { trim } else { shade },
            };

        let is_round = between(0.0, 1.0) < 0.25;
        let outline = if is_round { Solid::Cylinder } else { Solid::Box };
        let mut parts = vec![part(outline, [0.0; 2], [wide, deep], [underside, top])];

        let (base, below) = (between(0.0, 1.0), [FLOOR, underside]);
        if base < 0.25 {
            let inset = between(0.6, 1.0);
            parts.push(part(outline, [0.0; 2], [inset * wide, inset * deep], below));
        } else if base < 0.45 || is_round {
            let foot = between(0.2, 0.4);
            parts.push(part(Solid::Cylinder, [0.0; 2], [1.5 * thin; 2], below));
            parts.push(part(Solid::Cylinder, [0.0; 2], [foot; 2], [FLOOR, FLOOR + thin]));
        } else {
            let (x, z) = (wide - thin, deep - thin);
            let corners = [[x, z], [x, -z], [-x, z], [-x, -z]];
            parts.extend(corners.map(|corner| part(Solid::Box, corner, [thin; 2], below)));
        }

        if !is_round && between(0.0, 1.0) < 0.75 {
            let heights = [top, between(top + 0.25, CEILING)];
            parts.push(part(Solid::Box, [0.0, thin - deep], [wide, thin], heights));
            let heights = [top, top + between(0.12, 0.25)];
            for side in [-1.0, 1.0] {
                if between(0.0, 1.0) < 0.4 {
                    parts.push(part(
                        Solid::Box,
                        [side * (wide - thin), 0.0],
                        [thin, deep],
                        heights,
                    ));
                }
            }
        }

        let solid = [Solid::Sphere, Solid::Cylinder, Solid::Box][between(0.0, 3.0) as usize % 3];
        let (size, (sin, cos)) = (between(0.12, 0.22), between(0.0, TAU as f32).sin_cos());
        let place = [cos * (wide - size), sin * (deep - size)];
        let ornament = part(solid, place, [size; 2], [top, CEILING.min(top + 2.0 * size)]);
        parts.push(Part { shade: between(0.4, 1.0), ..ornament });
        Object { parts }
    }

    /// [`TaskSource::episodes`], with each task's object.
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<Object>) {
        let (mut rng, mut objects, mut support, mut query) = (key.rng(), vec![], vec![], vec![]);
        for _ in 0..tasks {
            objects.push(self.task(&mut rng));
            // Queries come from the far end, so that more support views leave them as they were.
            let order = sample(&mut rng, AZIMUTHS, AZIMUTHS).into_vec();
            let (seen, unseen) = order.split_at(count(&self.views, &mut rng).min(AZIMUTHS));
            support.push(seen.to_vec());
            query.push(unseen.iter().rev().take(self.queries).copied().collect());
        }
        let [support, query] =
            [support, query].map(|steps| render(&objects, &steps, self.harmonics));
        (Episodes { support, query }, objects)
    }
}

/// Each object from each of its azimuths.
fn render(objects: &[Object], azimuths: &[Vec<usize>], harmonics: usize) -> Labelled {
    let angle = |&step: &usize| TAU * step as f64 / AZIMUTHS as f64;
    let views: Vec<(&Object, f64)> = (objects.iter().zip(azimuths))
        .flat_map(|(object, steps)| steps.iter().map(move |step| (object, angle(step))))
        .collect();
    let mut labels = vec![0.0; views.len() * VIEW.values()];
    (labels.par_chunks_exact_mut(VIEW.values()).zip(&views))
        .for_each(|(pixels, (object, angle))| pixels.copy_from_slice(&object.view(*angle)));
    let multiples =
        views.iter().flat_map(|(_, angle)| (1..=harmonics).map(move |k| k as f64 * angle));
    let inputs = multiples.flat_map(|angle| [angle.sin(), angle.cos()]).collect();
    let lengths = azimuths.iter().map(Vec::len).collect();
    Rows { inputs, labels, lengths }.labelled([2 * harmonics, VIEW.values()])
}

impl TaskSource for Shapes {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 2 * self.harmonics, target: Target::Real(VIEW.values()) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
