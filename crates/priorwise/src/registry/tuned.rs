//! Defaults that suit one pair of an environment and an algorithm.

use serde_json::json;

use super::{Settings, algorithm, merged};

/// The settings that replace the defaults of the environment and the algorithm in this pair.
pub fn tuned(env: &str, algo: &str) -> Settings {
    let has_table = || algorithm(algo).is_ok_and(|it| (it.defaults)().contains_key("prior_mean"));
    let changes = match (env, algo) {
        ("maze", "rl2") => json!({
            "steps": 3e6, "trials": 64, "hidden": 32, "head": 32, "reward_by_action": false,
            "learning_rate": 0.01, "discount": 0.95, "advantage_lambda": 0.8,
            "entropy_weight": 0.02, "value_weight": 0.1,
        }),
        ("visual-maze", "rl2") => json!({
            "steps": 36e6, "trials": 64, "minibatches": 8,
            "pool": 2, "strip": 2, "filters": 8, "features": 48,
            "clock": false, "direct": true, "longest_memory": 200, "reward_by_action": false,
            "learning_rate": 2e-3, "discount": 0.995, "advantage_lambda": 0.95, "value_lambda": 0.95,
            "entropy_weight": 0.03, "value_weight": 0.5, "value_scale": 1,
        }),
        ("visual-maze", "ppo") => json!({
            "steps": 15e6, "epochs": 1, "pool": 2, "strip": 2, "filters": 8,
            "learning_rate": 2e-3, "discount": 0.99, "advantage_lambda": 0.95, "value_lambda": 0.95,
            "entropy_weight": 0.05, "value_weight": 0.5, "value_scale": 1,
        }),
        ("mdp", "ucrl2") => json!({"scale": 0.02}),
        ("mdp", "beb") => json!({"bonus": 0.3}),
        ("mdp", "count-bonus" | "bonus-planner") => json!({"bonus": 0.5}),
        ("mdp", "e3") => json!({"escape": 1.0}),
        ("mdp", "rl2") => json!({
            "steps": 12e6, "trials": 64, "head": 0, "reward_by_action": false,
            "by_state": true, "reward_centre": 1.6, "longest_memory": 400,
            "learning_rate": 3e-3, "entropy_weight": 0.2, "value_weight": 0.002, "greedy": true,
        }),
        ("mdp", "learned-index") => json!({
            "steps": 3e6, "trials": 64,
            "advantage_lambda": 0.3, "value_lambda": 0.99, "entropy_weight": 0,
        }),
        ("cart-pole", "rl2") => json!({
            "steps": 6e6, "trials": 32, "hidden": 32, "direct": true, "reward_by_action": false,
            "learning_rate": 5e-3, "discount": 0.95, "advantage_lambda": 0.9,
            "entropy_weight": 0.01, "value_weight": 0.1,
        }),
        // The masses show in the transitions, and not in the rewards.
        ("cart-pole", "varibad") => json!({
            "transition_weight": 1, "reward_weight": 0, "change_unit": 1, "latent": 4,
            "belief_updates": 1, "trials": 32, "epochs": 2, "advantage_lambda": 0.9,
            "entropy_weight": 0.01, "value_weight": 0.1,
        }),
        // A route that is settled early is rarely the best, so the entropy bonus starts high.
        ("gridworld", "varibad") => json!({
            "numbered": true, "steps": 14e6, "observation_gain": 5, "whiten": false,
            "reward_inputs": "reached", "reward_loss": "bernoulli", "decoded": 0, "kl_weight": 0.01,
            "warm_up": 0, "belief_updates": 2, "belief_rate": 6e-3,
            "discount": 0.97, "entropy_weight": 0.22, "value_weight": 0.015, "value_scale": 10,
        }),
        ("gridworld", "rl2") => json!({
            "numbered": true, "steps": 14e6, "trials": 64, "direct": true, "reward_by_action": false,
            "learning_rate": 5e-3, "discount": 0.97, "advantage_lambda": 0.8, "value_lambda": 0.8,
            "entropy_weight": 0.3, "value_weight": 0.01, "value_scale": 10, "greedy": true,
        }),
        ("semi-circle", "varibad") => json!({
            "steps": 14e6, "memory": 32, "latent": 4, "belief_floor": 0.05,
            "reward_inputs": "reached", "reward_loss": "bernoulli", "decoded": 32, "kl_weight": 1,
            "buffer": 200_000, "warm_up": 0.02, "belief_updates": 4, "belief_rate": 2e-3,
            "belief_share": 0.85, "learning_rate": 4e-3, "discount": 0.97, "advantage_lambda": 0.85,
            "entropy_weight": 0.025, "value_weight": 0.02, "value_scale": 10,
            "overshoot_weight": 0.02,
        }),
        ("semi-circle", "rl2") => json!({
            "steps": 14e6, "trials": 64, "hidden": 48, "direct": true, "reward_by_action": false,
            "learning_rate": 3e-3, "discount": 0.95, "advantage_lambda": 0.85, "value_lambda": 0.8,
            "entropy_weight": 0.015, "value_weight": 0.04, "value_scale": 8,
            "greedy": true,
        }),
        ("wind", "varibad" | "rl2" | "ppo") => return wind(algo),
        // A table needs numbered cells. Moves and rewards are certain, and most rewards are small.
        ("gridworld", _) if has_table() => json!({
            "numbered": true, "prior_concentration": 0.001, "prior_mean": 0.0,
            "prior_deviation": 0.25, "prior_noise": 0.01,
        }),
        // The moments of a chance from U(0, 1), and of a pull about it.
        (
            "bandit",
            "psrl" | "optimistic-psrl" | "ucrl2" | "beb" | "count-bonus" | "bonus-planner",
        ) => {
            json!({"prior_mean": 0.5, "prior_deviation": 0.29, "prior_noise": 0.41})
        }
        _ => json!({}),
    };
    merged(json!([changes]))
}

/// The three learners train alike in the wind.
fn wind(algo: &str) -> Settings {
    let training = json!({
        "steps": 2e6, "trials": 32, "epochs": 1, "learning_rate": 4e-3, "discount": 0.9,
        "advantage_lambda": 0.6, "value_lambda": 0.8, "entropy_weight": 0.002,
        "value_weight": 0.04, "value_scale": 8, "greedy": true,
    });
    let own = match algo {
        "varibad" => json!({
            "observation_gain": 5, "memory": 32, "latent": 2, "decoded": 16,
            "reward_weight": 0, "transition_weight": 1, "kl_weight": 1,
            "belief_updates": 2, "belief_rate": 2e-3, "belief_share": 0.3,
        }),
        "rl2" => json!({"hidden": 32, "direct": true, "reward_by_action": false}),
        _ => json!({}),
    };
    merged(json!([training, own]))
}
