"""A model's experts: Transformers' layers of them, and any other module's calls of torch._grouped_mm."""
