//! The agent that ignores what it sees.

use rand::RngExt;

use crate::{Action, Actions, Actor, Agent, Key, Rng, Rows, Space, Spec, Steps};

/// Draws each action evenly: any discrete one, or numbers from −1 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct RandomAgent(pub Spec);

impl Agent for RandomAgent {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        let rngs = keys.iter().map(|key| key.rng()).collect();
        Box::new(RandomActor { space: &self.0.action, rngs })
    }
}

struct RandomActor<'a> {
    space: &'a Space,
    rngs: Vec<Rng>,
}

impl Actor for RandomActor<'_> {
    fn act(&mut self, _: &Rows) -> Actions {
        let mut actions = Actions::zeros(self.space, 0);
        self.rngs.iter_mut().for_each(|rng| push_random(&mut actions, self.space, 1.0, rng));
        actions
    }

    fn observe(&mut self, _: &Actions, _: &Steps) {}
}

/// Adds an even draw from `space`. Continuous ones lie within ±`reach`.
pub(crate) fn push_random(actions: &mut Actions, space: &Space, reach: f32, rng: &mut Rng) {
    if let Space::Discrete(count) = *space {
        return actions.push(Action::Discrete(rng.random_range(0..count.max(1))));
    }
    let vector: Vec<f32> = (0..space.width()).map(|_| rng.random_range(-reach..=reach)).collect();
    actions.push(Action::Continuous(&vector));
}
