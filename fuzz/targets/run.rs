//! See `src/targets/run.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::RUN);
