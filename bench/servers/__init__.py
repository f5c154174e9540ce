"""Talk to model servers, and start local ones."""
