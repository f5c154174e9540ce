"""llama.cpp in a worker process, and the supervisor that outlives it."""
