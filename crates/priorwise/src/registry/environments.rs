//! The task families. To add one, add an entry to [`ENVIRONMENTS`].

use priorwise_classic::{
    Bandit, BanditSettings, Gridworld, GridworldSettings, SemiCircle, SemiCircleSettings, Wind,
    WindSettings,
    cart_pole::{CartPole, CartPoleSettings},
    maze::{Maze, MazeSettings, VisualMaze, VisualMazeSettings},
    mdp::{Mdp, MdpSettings},
};
use serde_json::json;

use super::{Choice, Settings, Tasks, family::Family, merged};
use crate::{Error, Recipe, plot::TopView};

/// A task family by id.
pub struct EnvironmentEntry {
    /// What `--env` takes.
    pub id: &'static str,
    /// One line for `priorwise list`.
    pub summary: &'static str,
    /// Its settings, without [those that every environment has](super::split_settings).
    pub defaults: fn() -> Settings,
    pub(crate) build: fn(&Recipe, Choice) -> Result<Tasks, Error>,
}

/// Every environment.
pub const ENVIRONMENTS: &[EnvironmentEntry] = &[
    EnvironmentEntry {
        id: "bandit",
        summary: "Bernoulli arms whose chances are drawn from U(0, 1) for each trial",
        defaults: || merged(json!([BanditSettings::default()])),
        build: |recipe, split| {
            Ok(Family::new(Bandit::new(recipe.part()?)?, split)?.oracle().tasks())
        },
    },
    EnvironmentEntry {
        id: "mdp",
        summary: "A tabular MDP whose transitions and mean rewards are drawn for each trial",
        defaults: || merged(json!([MdpSettings::default()])),
        build: |recipe, split| Ok(Family::new(Mdp::new(recipe.part()?)?, split)?.oracle().tasks()),
    },
    EnvironmentEntry {
        id: "gridworld",
        summary: "Find a hidden goal in an open grid, and return to it in later episodes",
        defaults: || merged(json!([GridworldSettings::default()])),
        build: |recipe, split| {
            let family = Family::new(Gridworld::new(recipe.part()?)?, split)?;
            Ok(family.oracle().view(TopView::gridworld).prior(Gridworld::finite_prior).tasks())
        },
    },
    EnvironmentEntry {
        id: "semi-circle",
        summary: "Drive a point robot to a hidden goal on a half circle, from sparse rewards",
        defaults: || merged(json!([SemiCircleSettings::default()])),
        build: |recipe, split| {
            let family = Family::new(SemiCircle::new(recipe.part()?)?, split)?;
            Ok(family.view(TopView::semi_circle).tasks())
        },
    },
    EnvironmentEntry {
        id: "wind",
        summary: "Hold a point robot on a known goal, in a wind that is drawn for each trial",
        defaults: || merged(json!([WindSettings::default()])),
        build: |recipe, split| {
            Ok(Family::new(Wind::new(recipe.part()?)?, split)?.view(TopView::wind).tasks())
        },
    },
    EnvironmentEntry {
        id: "cart-pole",
        summary: "Swing up and balance a pole on a cart, whose masses are drawn for each trial",
        defaults: || merged(json!([CartPoleSettings { forces: 5, ..<_>::default() }])),
        build: |recipe, split| Ok(Family::new(CartPole::new(recipe.part()?)?, split)?.tasks()),
    },
    EnvironmentEntry {
        id: "maze",
        summary: "Reach a goal in a random grid maze, from its bearing and the walls nearby",
        defaults: || merged(json!([MazeSettings::default()])),
        build: |recipe, split| {
            Ok(Family::new(Maze::new(recipe.part()?)?, split)?.view(TopView::maze).tasks())
        },
    },
    EnvironmentEntry {
        id: "visual-maze",
        summary: "Find a red block in a random maze, from first-person images of 40×30 pixels",
        defaults: || merged(json!([VisualMazeSettings::default()])),
        build: |recipe, split| {
            let family = Family::new(VisualMaze::new(recipe.part()?)?, split)?;
            Ok(family.view(TopView::visual_maze).tasks())
        },
    },
];
