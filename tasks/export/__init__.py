"""PyTorch models to ONNX graphs that keep the fidelity contract."""
