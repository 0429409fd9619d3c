//! The ONNX wire format, read without copying.
