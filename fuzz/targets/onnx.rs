//! See `src/targets/onnx.rs`.

#![no_main]

sardonyx_fuzz::entry_points!(sardonyx_fuzz::targets::ONNX);
