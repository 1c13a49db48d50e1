//! How the learned agents are trained. All was tuned on other seeds.

use priorwise::Recipe;
use priorwise_classic::mdp::MdpSettings;

use crate::reproduce::Tier;

/// One recipe of `rl2` or `learned-index` for each training seed. With none, the tier has no such cell.
pub fn recipes(
    method: &str,
    size: MdpSettings,
    tier: Tier,
    seed: u64,
) -> anyhow::Result<Vec<Recipe>> {
    let mut recipe = Recipe::new("mdp", method, seed)?;
    recipe.set("episodes", size.episodes)?.set("horizon", size.horizon)?;
    if tier == Tier::Smoke {
        let steps = 8 * size.episodes * size.horizon;
        recipe.set("steps", steps)?.set("trials", 8)?.set("minibatches", 1)?;
    }
    Ok(vec![recipe])
}
