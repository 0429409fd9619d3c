//! See `src/targets/sdx.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::SDX);
