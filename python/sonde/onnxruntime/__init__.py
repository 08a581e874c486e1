"""Records ONNX Runtime's sessions, under `sonde record`. It has no API: see docs/onnx.md."""
