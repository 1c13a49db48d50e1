//! Episodes from images: by class, and by attribute.

mod attributes;
mod classes;
