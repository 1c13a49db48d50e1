use std::sync::Arc;

use priorwise_classic::{
    Gridworld, GridworldSettings, Wind, WindSettings,
    maze::{Maze, MazeSettings},
};
use priorwise_core::{Arrays, Environment, Key, Rows, Trace, Trainer, trace::record};
use priorwise_ops::DeviceName;
use priorwise_rl::{
    Rl2,
    bayes_adaptive::Planner,
    belief::{BeliefSettings, RewardInputs, RewardLoss},
    policy::PolicyAgent,
    ppo::PpoSettings,
    probe::{ProbeError, Readings, explained_variance, memories, replay},
    varibad::{BeliefSchedule, Varibad, VaribadSettings, VaribadTrainer},
};

fn trainer(
    environment: Arc<dyn Environment>,
    belief: BeliefSettings,
    iterations: usize,
    schedule: BeliefSchedule,
) -> VaribadTrainer {
    let (spec, device) = (environment.spec(), DeviceName::Cpu.open().unwrap());
    let belief = BeliefSettings { embedding: 16, memory: 16, latent: 4, ..belief };
    let settings = VaribadSettings { hidden: 32, belief, ..<_>::default() };
    let policy = Varibad::new(&spec, settings, Key::new(0), &device).unwrap();
    let ppo = PpoSettings {
        steps: iterations * 64 * spec.trial_steps(),
        learning_rate: 0.01,
        entropy_weight: 0.1,
        ..PpoSettings::FOR_VARIBAD
    };
    VaribadTrainer::new(environment, policy, ppo, schedule, Key::new(1)).unwrap()
}

fn finish(mut trainer: VaribadTrainer, from: usize) -> VaribadTrainer {
    (from..trainer.iterations()).for_each(|at| drop(trainer.step(at).unwrap()));
    trainer
}

fn maze() -> Arc<Maze> {
    let settings = MazeSettings { rooms: 2, horizon: 6, episodes: 2, ..<_>::default() };
    Arc::new(Maze::new(settings).unwrap())
}

#[test]
fn it_comes_near_the_bayes_optimum_and_its_decoder_knows_what_paid() {
    let settings =
        GridworldSettings { side: 3, margin: 2, numbered: true, horizon: 7, episodes: 2 };
    let world = Arc::new(Gridworld::new(settings).unwrap());
    let belief = BeliefSettings {
        reward_inputs: RewardInputs::Reached,
        reward_loss: RewardLoss::Bernoulli,
        ..<_>::default()
    };
    let schedule = BeliefSchedule { belief_rate: 0.02, ..<_>::default() };
    let trained = finish(trainer(world.clone(), belief, 250, schedule), 0);
    let agent = PolicyAgent { policy: trained.policy().clone(), greedy: true };
    let traces = record(world.as_ref(), &agent, &world.key_of_each_goal(Key::new(2))).unwrap();
    let mean = traces.iter().flat_map(Trace::episode_returns).sum::<f64>() / 5.0;
    let optimum = Planner::new(&world.finite_prior().unwrap()).unwrap().expected_return();
    assert!((0.9 * optimum..optimum + 1e-4).contains(&mean), "{mean} of {optimum}");

    // The same cell pays in one trial and not in others, so only the belief can tell them apart.
    let mut expected = Vec::new();
    replay(&agent, &traces.iter().collect::<Vec<_>>(), |step, actor| {
        let of_trial = |(trial, trace)| actor.expected_rewards(trial, trace).unwrap();
        expected.extend(traces.iter().enumerate().filter(|_| step == 13).flat_map(of_trial));
    })
    .unwrap();
    let rewards = traces.iter().flat_map(|trace| &trace.rewards);
    assert_eq!(expected.len(), 70);
    assert!(rewards.zip(&expected).all(|(a, b)| (a - b).abs() < 0.5), "{expected:?}");
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_and_the_buffer_stays_bounded() {
    let wind = Arc::new(Wind::new(WindSettings { horizon: 4, ..<_>::default() }).unwrap());
    for environment in [wind as Arc<dyn Environment>, maze()] {
        let belief = BeliefSettings { transition_weight: 1.0, ..<_>::default() };
        let schedule =
            BeliefSchedule { buffer: 900, warm_up: 0.2, belief_share: 0.75, ..<_>::default() };
        let fresh = || trainer(environment.clone(), belief, 5, schedule);
        let (mut broken, mut resumed) = (fresh(), fresh());
        (0..2).for_each(|at| drop(broken.step(at).unwrap()));
        let state = broken.state();
        assert!((888..=900).contains(&state["buffer"].shape[0]));
        resumed.restore(&state).unwrap();
        let last = finish(resumed, 2).state();
        assert!(last == finish(fresh(), 0).state() && last["buffer"].values.is_empty());
        assert!(fresh().restore(&Arrays::new()).is_err());
    }
}

#[test]
fn only_the_belief_objective_moves_the_encoder() {
    for (belief_rate, moves) in [(0.0, false), (0.01, true)] {
        let schedule = BeliefSchedule { belief_rate, ..<_>::default() };
        let untrained = trainer(maze(), <_>::default(), 2, schedule);
        let (before, after) = (untrained.state(), finish(untrained, 0).state());
        assert_eq!(before["encoder.memory.weights"] != after["encoder.memory.weights"], moves);
        assert_ne!(before["network.weights"], after["network.weights"]);
    }
}

#[test]
fn a_replay_of_ragged_trials_gives_each_the_memories_that_it_has_alone() {
    let (maze, device) = (maze(), DeviceName::Cpu.open().unwrap());
    let policy = Rl2::new(&maze.spec(), <_>::default(), Key::new(0), &device).unwrap();
    let rl2 = PolicyAgent { policy, greedy: false };
    let policy = Varibad::new(&maze.spec(), <_>::default(), Key::new(0), &device).unwrap();
    let varibad = PolicyAgent { policy, greedy: false };
    let traces = record(maze.as_ref(), &rl2, &Key::new(3).indices(0..24)).unwrap();
    let traces: Vec<_> = traces.iter().collect();
    assert!(traces.iter().any(|trace| trace.len() != traces[0].len()));
    for agent in [&rl2 as &dyn priorwise_core::Agent, &varibad] {
        for (&trace, together) in traces.iter().zip(memories(agent, &traces).unwrap()) {
            let alone = memories(agent, &[trace]).unwrap().remove(0);
            assert_eq!((alone.len(), together.len()), (trace.len(), trace.len()));
            assert_ne!(alone.row(0), alone.row(1));
            assert!(
                alone.values().iter().zip(together.values()).all(|(a, b)| (a - b).abs() < 1e-4)
            );
        }
    }
}

#[test]
fn a_probe_scores_its_line_on_rows_that_it_was_not_fitted_to() {
    // The second feature never varies.
    let readings = |xs: &[f32], ys: &[f32]| Readings {
        features: Rows::new(2, xs.iter().flat_map(|&x| [x, 5.0]).collect()),
        targets: Rows::new(1, ys.to_vec()),
    };
    // The line is 2x + 1 and the mean is 3, so the errors are 1 and 0, against 5 and −4.
    let fit = readings(&[0.0, 1.0, 2.0], &[1.0, 3.0, 5.0]);
    let explained = explained_variance(&fit, &readings(&[3.0, -1.0], &[8.0, -1.0])).unwrap();
    assert!((explained - 40.0 / 41.0).abs() < 1e-5);
    assert!(matches!(explained_variance(&fit, &readings(&[1.0], &[])), Err(ProbeError::Shapes)));
}
