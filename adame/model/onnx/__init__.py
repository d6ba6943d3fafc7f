"""An exported model as one ONNX graph. `writing` is the way in."""
