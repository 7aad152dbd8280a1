"""GEMM logs. Each kind has a small reader that brings its lines to the fields of `call_fields`; no text is ever run."""
