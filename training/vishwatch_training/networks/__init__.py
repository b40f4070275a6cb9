"""Network architectures, their registry and their ONNX export."""
