//! See `src/targets/text.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::TEXT);
