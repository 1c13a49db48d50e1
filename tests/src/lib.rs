//! Integration tests through the public interfaces
