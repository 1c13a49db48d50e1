//! N-way, K-shot episodes from images grouped by class (Vinyals et al. 2016).

use rand::seq::index::sample;
use serde::{Deserialize, Serialize};

use crate::{
    Key, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    images::{Affine, ImageError, ImageShape, Images, View, labelled},
    settings::within,
};

/// The images of one class. Clones share them, so a list of classes is cheap to slice and join.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Class {
    /// What errors call it.
    pub name: String,
    /// Its examples.
    pub images: Images,
}

/// How episodes are drawn from classes. The default is 5-way, 1-shot with 15 queries a class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClassSettings {
    /// Classes in a task.
    pub ways: usize,
    /// Support images of each class.
    pub shots: usize,
    /// Query images of each class.
    pub queries: usize,
    /// Whether turns by 90°, 180° and 270° are further classes. The images must be square.
    pub rotations: bool,
    /// Whether mirror images are further classes.
    pub mirrors: bool,
    /// The strength of a random affine map on each image, for training; 0 is none. At 1 it shifts
    /// by up to a tenth of the side, turns by up to 15°, and stretches and shears by up to 15%.
    pub distortion: f32,
}

impl Default for ClassSettings {
    fn default() -> Self {
        Self { ways: 5, shots: 1, queries: 15, rotations: false, mirrors: false, distortion: 0.0 }
    }
}

impl ClassSettings {
    fn turns(&self) -> usize {
        if self.rotations { 4 } else { 1 }
    }

    /// The classes that each given class becomes.
    fn variants(&self) -> usize {
        self.turns() * if self.mirrors { 2 } else { 1 }
    }
}

/// Classification tasks over random classes, with pixels in [0, 1].
///
/// A task's rows run class by class, with labels 0, 1, … in that order. Which class gets which
/// label is random, and no image appears twice in one class of a task.
#[derive(Clone, Debug)]
pub struct ClassTasks {
    classes: Vec<Class>,
    settings: ClassSettings,
}

impl ClassTasks {
    /// Refuses too few classes, a class with too few images, and images of mixed shapes.
    pub fn new(classes: &[Class], settings: ClassSettings) -> Result<Self, ImageError> {
        within("ways", settings.ways, 2..=10_000)?;
        within("shots", settings.shots, 0..=10_000)?;
        within("queries", settings.queries, 1..=10_000)?;
        within("distortion", settings.distortion, 0.0..=4.0)?;
        let source = Self { classes: classes.to_vec(), settings };
        if source.classes() < settings.ways {
            return Err(ImageError::FewClasses { ways: settings.ways, found: source.classes() });
        }
        let (expected, needed) = (source.image_shape(), settings.shots + settings.queries);
        if settings.rotations && expected.height != expected.width {
            let remedy = format!("false for images of {expected}, which are not square");
            return Err(SettingError::new("rotations", true, remedy).into());
        }
        for Class { name, images } in classes {
            let class = name.clone();
            if images.shape() != expected {
                return Err(ImageError::MixedShapes { class, found: images.shape(), expected });
            }
            if images.len() < needed {
                return Err(ImageError::FewImages { class, found: images.len(), needed });
            }
        }
        Ok(source)
    }

    /// The number of classes to draw from, rotations and mirror images included.
    pub fn classes(&self) -> usize {
        self.classes.len() * self.settings.variants()
    }

    /// The shape of the image in each input row.
    pub fn image_shape(&self) -> ImageShape {
        self.classes[0].images.shape()
    }
}

impl TaskSource for ClassTasks {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.image_shape().values(), target: Target::Class(self.settings.ways) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let ClassSettings { ways, shots, queries, distortion, .. } = self.settings;
        let (turns, shape) = (self.settings.turns(), self.image_shape());
        let (mut rng, mut support, mut query) = (key.rng(), vec![], vec![]);
        for _ in 0..tasks {
            for (class, drawn) in sample(&mut rng, self.classes(), ways).into_iter().enumerate() {
                let images = &self.classes[drawn % self.classes.len()].images;
                let variant = drawn / self.classes.len();
                let chosen = sample(&mut rng, images.len(), shots + queries);
                for (row, index) in chosen.into_iter().enumerate() {
                    let map = Affine::distortion(distortion, shape, &mut rng)
                        .turned(variant % turns, variant >= turns);
                    let part = if row < shots { &mut support } else { &mut query };
                    part.push(View { image: images.image(index), map, class });
                }
            }
        }
        Episodes {
            support: labelled(&support, shape, tasks),
            query: labelled(&query, shape, tasks),
        }
    }
}
