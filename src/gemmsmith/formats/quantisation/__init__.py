"""A Hugging Face model's `quantization_config`."""
