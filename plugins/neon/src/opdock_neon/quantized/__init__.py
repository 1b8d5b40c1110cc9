"""The kernels for int8 and uint8 quantized tensors."""
