//! N-way, K-shot episodes from images grouped by class (Vinyals et al. 2016).

use std::sync::Arc;

use rand::seq::index::sample;
use serde::{Deserialize, Serialize};

use crate::{
    Key, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Ragged, ShapeError},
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

    fn images(&self, class: usize) -> &Images {
        &self.classes[class % self.classes.len()].images
    }

    /// The support rows and the query rows of `tasks` tasks.
    fn picks(&self, tasks: usize, key: Key) -> [Vec<Pick>; 2] {
        let ClassSettings { ways, shots, queries, .. } = self.settings;
        let (mut rng, mut parts) = (key.rng(), [vec![], vec![]]);
        for _ in 0..tasks {
            for (label, class) in sample(&mut rng, self.classes(), ways).into_iter().enumerate() {
                let chosen = sample(&mut rng, self.images(class).len(), shots + queries);
                for (row, image) in chosen.into_iter().enumerate() {
                    parts[usize::from(row >= shots)].push(Pick { class, image, label });
                }
            }
        }
        parts
    }

    fn view(&self, pick: &Pick, distortion: Affine) -> View<'_> {
        let (variant, turns) = (pick.class / self.classes.len(), self.settings.turns());
        let map = distortion.turned(variant % turns, variant >= turns);
        View { image: self.images(pick.class).image(pick.image), map, class: pick.label }
    }
}

/// One row of an episode. Rotations and mirror images are numbered after the given classes.
struct Pick {
    class: usize,
    image: usize,
    label: usize,
}

impl TaskSource for ClassTasks {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.image_shape().values(), target: Target::Class(self.settings.ways) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let (shape, mut rng) = (self.image_shape(), key.child("distortion").rng());
        let [support, query] = self.picks(tasks, key).map(|picks| {
            let mut distortion = || Affine::distortion(self.settings.distortion, shape, &mut rng);
            let views: Vec<_> = picks.iter().map(|pick| self.view(pick, distortion())).collect();
            labelled(&views, shape, tasks)
        });
        Episodes { support, query }
    }
}

/// [`ClassTasks`] whose rows are features of the images, each computed once. Equal keys give the
/// same tasks as there.
#[derive(Clone, Debug)]
pub struct FeatureTasks {
    tasks: ClassTasks,
    /// A row for each image of each class, rotations and mirror images included.
    features: Arc<[Ragged]>,
}

impl FeatureTasks {
    /// Calls `features` on the undistorted images of each class, as one task. It must keep the rows.
    pub fn new<E: From<ShapeError>>(
        tasks: &ClassTasks,
        mut features: impl FnMut(&Ragged) -> Result<Ragged, E>,
    ) -> Result<Self, E> {
        let (shape, mut all) = (tasks.image_shape(), Vec::<Ragged>::new());
        for class in 0..tasks.classes() {
            let view = |image| tasks.view(&Pick { class, image, label: 0 }, Affine::IDENTITY);
            let views: Vec<_> = (0..tasks.images(class).len()).map(view).collect();
            let images = labelled(&views, shape, 1);
            let rows = features(images.inputs())?;
            rows.check_rows(images.inputs())?;
            rows.check_width(all.first().unwrap_or(&rows).width())?;
            all.push(rows);
        }
        Ok(Self { tasks: tasks.clone(), features: all.into() })
    }

    /// The same features, in episodes of another size.
    pub fn resized(&self, ways: usize, shots: usize, queries: usize) -> Result<Self, ImageError> {
        let settings = ClassSettings { ways, shots, queries, ..self.tasks.settings };
        Ok(Self { tasks: ClassTasks::new(&self.tasks.classes, settings)?, ..self.clone() })
    }
}

impl TaskSource for FeatureTasks {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.features[0].width(), ..self.tasks.shape() }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let [support, query] = self.tasks.picks(tasks, key).map(|picks| {
            let rows: Vec<_> =
                picks.iter().map(|at| self.features[at.class].row(at.image)).collect();
            let lengths = vec![picks.len() / tasks.max(1); tasks];
            let inputs = Ragged::new(self.features[0].width(), lengths, rows.concat());
            let inputs = inputs.expect("every task has as many rows");
            let labels = inputs.map_rows(|row| picks[row].label as f64);
            Labelled::new(inputs, labels).expect("a label for each row")
        });
        Episodes { support, query }
    }
}
