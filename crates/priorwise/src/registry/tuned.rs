//! Defaults that suit one pair of an environment and an algorithm.

use serde_json::json;

use super::{Settings, merged};

/// The settings that replace the defaults of the environment and the algorithm in this pair.
pub fn tuned(env: &str, algo: &str) -> Settings {
    let changes = match (env, algo) {
        ("maze", "rl2") => json!({
            "steps": 3e6, "trials": 64, "hidden": 32, "head": 32, "reward_by_action": false,
            "learning_rate": 0.01, "discount": 0.95, "advantage_lambda": 0.8,
            "entropy_weight": 0.02, "value_weight": 0.1,
        }),
        _ => json!({}),
    };
    merged(json!([changes]))
}
