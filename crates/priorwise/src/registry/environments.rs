//! The task families. To add one, add an entry to [`ENVIRONMENTS`].

use std::{fmt::Debug, sync::Arc};

use priorwise_classic::{
    Bandit, BanditSettings, Gridworld, GridworldSettings, SemiCircle, SemiCircleSettings, Wind,
    WindSettings,
    cart_pole::{CartPole, CartPoleSettings},
    maze::{Maze, MazeSettings},
    mdp::{Mdp, MdpSettings},
};
use priorwise_core::{Environment, Oracle, TaskFamily};
use serde_json::json;

use super::{Settings, merged};
use crate::{Error, Recipe};

/// A task family by id.
pub struct EnvironmentEntry {
    /// What `--env` takes.
    pub id: &'static str,
    /// One line for `priorwise list`.
    pub summary: &'static str,
    /// Its settings.
    pub defaults: fn() -> Settings,
    pub(crate) build: fn(&Recipe) -> Result<Family, Error>,
}

/// Every environment.
pub const ENVIRONMENTS: &[EnvironmentEntry] = &[
    EnvironmentEntry {
        id: "bandit",
        summary: "Bernoulli arms whose chances are drawn from U(0, 1) for each trial",
        defaults: || merged(json!([BanditSettings::default()])),
        build: |recipe| Ok(Family::with_oracle(Bandit::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "mdp",
        summary: "A tabular MDP whose transitions and mean rewards are drawn for each trial",
        defaults: || merged(json!([MdpSettings::default()])),
        build: |recipe| Ok(Family::with_oracle(Mdp::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "cart-pole",
        summary: "Swing up and balance a pole on a cart, whose masses are drawn for each trial",
        defaults: || merged(json!([CartPoleSettings { forces: 5, ..<_>::default() }])),
        build: |recipe| Ok(Family::new(CartPole::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "maze",
        summary: "Reach a goal in a random grid maze, from its bearing and the walls nearby",
        defaults: || merged(json!([MazeSettings::default()])),
        build: |recipe| Ok(Family::new(Maze::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "gridworld",
        summary: "Find a hidden goal in an open grid, and return to it in later episodes",
        defaults: || merged(json!([GridworldSettings::default()])),
        build: |recipe| Ok(Family::with_oracle(Gridworld::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "semi-circle",
        summary: "Drive a point robot to a hidden goal on a half circle, from sparse rewards",
        defaults: || merged(json!([SemiCircleSettings::default()])),
        build: |recipe| Ok(Family::new(SemiCircle::new(recipe.part()?)?)),
    },
    EnvironmentEntry {
        id: "wind",
        summary: "Hold a point robot on a known goal, in a wind that is drawn for each trial",
        defaults: || merged(json!([WindSettings::default()])),
        build: |recipe| Ok(Family::new(Wind::new(recipe.part()?)?)),
    },
];

/// A task family of any type.
pub(crate) struct Family {
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) oracle: Option<Arc<dyn Oracle>>,
}

impl Family {
    fn new(family: impl TaskFamily<Task: Debug> + 'static) -> Self {
        Self { environment: Arc::new(family), oracle: None }
    }

    fn with_oracle(family: impl TaskFamily<Task: Debug> + Oracle + 'static) -> Self {
        let family = Arc::new(family);
        Self { environment: family.clone(), oracle: Some(family) }
    }
}
