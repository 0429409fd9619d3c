//! See `src/targets/tensorflow.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::TENSORFLOW);
