"""Records vLLM's requests from its scheduler. It has no public names: see docs/vllm.md."""
