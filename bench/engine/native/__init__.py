"""The worker: the only code that loads llama.cpp, which aborts its process on errors."""
