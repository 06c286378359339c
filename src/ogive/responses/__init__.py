"""Item responses, their coding, and model-free screening."""
