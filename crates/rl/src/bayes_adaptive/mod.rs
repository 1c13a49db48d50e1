//! Exact inference and exact Bayes-adaptive planning over a [`FinitePrior`], for small problems.
//!
//! No agent can earn more on average than the [`Planner`], which makes it the yardstick for the
//! learned ones.
//!
//! ```
//! use priorwise_classic::{Gridworld, GridworldSettings};
//! use priorwise_core::{Key, trace::record};
//! use priorwise_rl::bayes_adaptive::{Planner, Posterior, PosteriorSampling, Redraw};
//!
//! let world = Gridworld::new(GridworldSettings { side: 3, ..Default::default() })?;
//! let prior = world.finite_prior()?;
//! let planner = Planner::new(&prior)?;
//! assert!(planner.expected_return() < planner.known_task_return());
//!
//! // Both are agents. The exact belief can be followed along the trial of any agent.
//! let sampler = PosteriorSampling::new(&prior, Redraw::EachEpisode)?;
//! let trace = &record(&world, &sampler, &[Key::new(0)])?[0];
//! let beliefs = Posterior::new(&prior)?.along(trace)?;
//! assert_eq!(beliefs[0], [0.2; 5]);
//! assert_eq!(beliefs.len(), trace.len() + 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`FinitePrior`]: priorwise_core::finite_prior::FinitePrior

mod actor;
mod belief;
mod known_tasks;
mod planner;
mod posterior;
mod sampling;
mod tables;

pub use planner::Planner;
pub use posterior::{Impossible, Posterior};
pub use sampling::{PosteriorSampling, Redraw};
