//! See `src/targets/tensors.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::TENSORS);
