//! How the learned agents are trained. All was tuned on other seeds.

use priorwise::Recipe;
use priorwise_classic::mdp::MdpSettings;
use serde_json::{Value, json};

use crate::reproduce::Tier;

/// One recipe of `rl2` or `learned-index` for each training seed. With none, the tier has no such cell.
pub fn recipes(
    method: &str,
    size: MdpSettings,
    tier: Tier,
    seed: u64,
) -> anyhow::Result<Vec<Recipe>> {
    let seeds = match (tier, method, size.episodes) {
        (Tier::Full, "learned-index", _) | (Tier::Full, _, 10) => 5,
        _ => 1,
    };
    let recipe = |offset| {
        let mut recipe = Recipe::new("mdp", method, seed.wrapping_add(offset))?;
        recipe.set("episodes", size.episodes)?.set("horizon", size.horizon)?;
        recipe.set_all(changes(method, size, tier))?;
        Ok(recipe)
    };
    (0..seeds).map(recipe).collect()
}

/// The values of `greedy` among which validation chooses. An index explores by its own bonus, and
/// what sampling costs it is less than the noise of validation.
pub fn greediness(recipe: &Recipe) -> &'static [bool] {
    if recipe.algo == "rl2" { &[true, false] } else { &[true] }
}

/// What differs from the defaults of `priorwise train`.
fn changes(method: &str, MdpSettings { episodes, horizon, .. }: MdpSettings, tier: Tier) -> Value {
    match (tier, method, episodes) {
        (Tier::Smoke, ..) => {
            json!({"steps": 8 * episodes * horizon, "trials": 8, "minibatches": 1, "hidden": 8})
        }
        (_, _, 10) | (_, "learned-index", 25) => json!({}),
        (_, "learned-index", 50) => json!({"steps": 5e6, "trials": 32}),
        // Trained on trials this long, the index learns too small a bonus.
        (_, "learned-index", _) => json!({"episodes": 25}),
        _ => json!({
            "steps": 6e6, "trials": if episodes == 25 { 32 } else { 16 },
            "unit_per_pair": true, "learning_rate": 2e-3, "entropy_weight": 0.1,
        }),
    }
}
