"""Read what llama-bench and llama-benchy wrote, as people save it."""
