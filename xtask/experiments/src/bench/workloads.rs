//! The workloads of `bench`: each is a trainer as users build it.

use std::sync::Arc;

use priorwise::{Key, Recipe, cli::Common};
use priorwise_core::{
    Trainer,
    classes::{Class, ClassSettings, ClassTasks},
    episodes::TaskSource,
    images::{ImageShape, Images},
};
use priorwise_fewshot::{
    MetaTrainer, Method, Training,
    gradient::{Adaptation, Bmaml, BmamlSettings, Maml, MamlSettings, Precision},
    process::{Aggregator, NeuralProcess, ProcessSettings},
    protonet::{ProtoNet, four_blocks},
};
use priorwise_ops::{Activation, Layer, Layers, Network};
use priorwise_tasks::Sinusoids;
use rand::RngExt;

/// A size's name and its value.
pub type Sizes = Vec<(&'static str, usize)>;

/// A trainer, and the floating-point operations of an iteration's matrix products.
pub(super) type Prepared = anyhow::Result<(Box<dyn Trainer>, f64)>;

pub struct Workload {
    pub name: &'static str,
    pub defaults: &'static [(&'static str, usize)],
    /// The changes to the defaults that the whole table shows.
    pub standard: &'static [&'static str],
    pub prepare: fn(&Sizes, &Common) -> Prepared,
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "rl2",
        defaults: &[
            ("arms", 5),
            ("pulls", 100),
            ("trials", 256),
            ("hidden", 128),
            ("epochs", 2),
            ("minibatches", 4),
        ],
        standard: &[
            "",
            "arms=10 pulls=10 trials=512 hidden=64",
            "arms=50 pulls=500 trials=64 hidden=256",
        ],
        prepare: rl2,
    },
    Workload {
        name: "maml",
        defaults: &[("tasks", 25), ("shots", 10), ("hidden", 40), ("layers", 2), ("steps", 1)],
        standard: &["", "hidden=100 layers=3 steps=5 shots=5"],
        prepare: maml,
    },
    Workload {
        name: "bmaml",
        defaults: &[
            ("tasks", 10),
            ("particles", 10),
            ("shots", 5),
            ("hidden", 40),
            ("layers", 3),
            ("steps", 1),
        ],
        standard: &[""],
        prepare: bmaml,
    },
    Workload {
        name: "protonet",
        defaults: &[("ways", 20), ("shots", 5), ("queries", 5), ("filters", 64), ("side", 28)],
        standard: &[""],
        prepare: protonet,
    },
    Workload {
        name: "tnp",
        defaults: &[
            ("tasks", 16),
            ("context", 25),
            ("targets", 25),
            ("width", 64),
            ("heads", 4),
            ("layers", 6),
        ],
        standard: &[""],
        prepare: tnp,
    },
    Workload {
        name: "varibad",
        defaults: &[
            ("trials", 16),
            ("length", 120),
            ("state", 2),
            ("action", 2),
            ("hidden", 128),
            ("latent", 5),
            ("decoder", 32),
        ],
        standard: &[""],
        prepare: super::varibad::prepare,
    },
    Workload {
        name: "frames",
        defaults: &[("trials", 64), ("length", 250), ("rooms", 3)],
        standard: &[""],
        prepare: super::frames::prepare,
    },
];

pub(super) fn values<const N: usize>(sizes: &Sizes) -> [usize; N] {
    std::array::from_fn(|at| sizes[at].1)
}

/// Rollouts and then PPO. The input is the last arm, its reward and the clock; the head is linear.
fn rl2(sizes: &Sizes, common: &Common) -> Prepared {
    let mut recipe = Recipe::new("bandit", "rl2", common.seed())?;
    recipe
        .set("head", 0)?
        .set("reward_by_action", false)?
        .set("repeat", false)?
        .set("steps", 1e15)?;
    recipe.set("learning_rate", 2e-3)?.set("entropy_weight", 0.01)?.set("value_lambda", 0.3)?;
    for &(name, value) in sizes {
        recipe.set(name, value)?;
    }
    // The products with the nearly one-hot input are not counted, nor those with the zero state.
    let [arms, pulls, trials, hidden, epochs] = values(sizes).map(|size| size as f64);
    let one_pass = 2.0 * trials * hidden * ((pulls - 1.0) * 3.0 * hidden + pulls * (arms + 1.0));
    Ok((recipe.trainer(common.device)?, one_pass * (1.0 + 3.0 * epochs)))
}

/// An exact second-order update on sinusoids.
fn maml(sizes: &Sizes, common: &Common) -> Prepared {
    let [tasks, shots, hidden, layers, steps] = values(sizes);
    let (source, network) = (Sinusoids::maml(shots), perceptron(hidden, layers)?);
    let operations = exact_update(&network, steps) * (tasks * shots) as f64;
    let adaptation = Adaptation::new(steps, 1e-3);
    let settings = MamlSettings { adaptation, fit_noise: false, ..MamlSettings::default() };
    let (key, device) = (Key::new(common.seed()), common.device.open()?);
    let method = Maml::new(source.shape(), network, settings, key, &device)?;
    Ok((trainer(method, source, tasks, key)?, operations))
}

/// An exact update through Stein steps, with unit noise and a unit prior, on the mixture's loss.
fn bmaml(sizes: &Sizes, common: &Common) -> Prepared {
    let [tasks, particles, shots, hidden, layers, steps] = values(sizes);
    let (source, network) = (Sinusoids::maml(shots), perceptron(hidden, layers)?);
    // A step mixes the weights and the gradients, and the way back has two products for each.
    let mixing = 12.0 * (steps * particles * network.parameters()) as f64;
    let operations = exact_update(&network, steps) * shots as f64 + mixing;
    let settings = BmamlSettings {
        adaptation: Adaptation::new(steps, 1e-3),
        particles,
        noise_precision: Precision::fixed(1.0),
        ..BmamlSettings::default()
    };
    let (key, device) = (Key::new(common.seed()), common.device.open()?);
    let method = Bmaml::new(source.shape(), network, settings, key, &device)?;
    Ok((trainer(method, source, tasks, key)?, operations * (tasks * particles) as f64))
}

/// One episode of random images. The operations are those of a direct convolution.
fn protonet(sizes: &Sizes, common: &Common) -> Prepared {
    let [ways, shots, queries, filters, side] = values(sizes);
    let (key, shape) = (Key::new(common.seed()), ImageShape::grey(side));
    let network = four_blocks(shape, filters)?;
    let operations = 3.0 * forward_pass(&network) * (ways * (shots + queries)) as f64;
    let class = |key: Key| {
        let pixels = key.rng().random_iter().take((shots + queries) * shape.values()).collect();
        Ok(Class { name: String::new(), images: Images::new(shape, pixels)? })
    };
    let classes =
        key.indices(0..2 * ways).into_iter().map(class).collect::<anyhow::Result<Vec<_>>>()?;
    let settings = ClassSettings { ways, shots, queries, ..ClassSettings::default() };
    let source = ClassTasks::new(&classes, settings)?;
    let method = ProtoNet::new(source.shape(), Some(network), 1.0, key, &common.device.open()?)?;
    Ok((trainer(method, source, 1, key)?, operations))
}

/// A diagonal transformer neural process on sinusoids. The last layer skips the context's rows.
fn tnp(sizes: &Sizes, common: &Common) -> Prepared {
    let [tasks, context, targets, width, heads, layers] = values(sizes);
    let source = Sinusoids { queries: targets, ..Sinusoids::maml(context) };
    let settings = ProcessSettings {
        width,
        aggregator: Aggregator::Transformer { heads, layers, wavelengths: None },
        decoder: vec![2 * width],
        prior_share: 0.0,
        ..ProcessSettings::tnp()
    };
    let (key, device) = (Key::new(common.seed()), common.device.open()?);
    let method = NeuralProcess::new(source.shape(), None, settings, key, &device)?;
    let [context, targets, width, layers] =
        [context, targets, width, layers].map(|size| size as f64);
    let passing = layers * targets + (layers - 1.0) * context;
    let squares =
        3.0 * (context + targets) + 2.0 * layers * context + 6.0 * passing + 2.0 * targets;
    let one_pass = 2.0 * width * (squares * width + 2.0 * passing * context);
    Ok((trainer(method, source, tasks, key)?, 3.0 * one_pass * tasks as f64))
}

fn perceptron(hidden: usize, layers: usize) -> anyhow::Result<Network> {
    let layer = |layers: Layers, _| layers.dense(hidden).activate(Activation::Relu);
    Ok((0..layers).fold(Layers::vector(1), layer).dense(1).build()?)
}

fn trainer(
    method: impl Method + 'static,
    source: impl TaskSource + 'static,
    tasks: usize,
    key: Key,
) -> anyhow::Result<Box<dyn Trainer>> {
    let training = Training { iterations: 1 << 40, tasks, ..Training::default() };
    Ok(Box::new(MetaTrainer::new(method, Arc::new(source), training, key)?))
}

/// For one row.
fn forward_pass(network: &Network) -> f64 {
    let of = |layer: &Layer| layer.fans().map_or(0, |[fan_in, _]| 2 * fan_in * layer.outputs());
    network.layers().iter().map(of).sum::<usize>() as f64
}

/// For one support row and one query. A gradient takes three passes, and its tangent six.
fn exact_update(network: &Network, steps: usize) -> f64 {
    forward_pass(network) * (9 * steps + 3) as f64
}
