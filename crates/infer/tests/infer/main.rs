//! Every method against closed forms, through the public API.

mod calibration;
mod chains;
mod conjugate;
mod ensemble;
mod inverse;
mod kfac;
mod laplace;
mod particles;
mod posterior;
mod refusals;
mod variational;
