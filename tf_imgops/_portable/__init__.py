"""Every operator in stock TensorFlow ops, for XLA, stock servers, LiteRT and ONNX."""
