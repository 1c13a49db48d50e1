//! Episodes from images, by class and by attribute; and trials from task families.

mod attributes;
mod classes;
mod conformance;
mod splits;
