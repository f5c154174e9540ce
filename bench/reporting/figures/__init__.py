"""One drawing function for each figure, shared by the page, the sweep and notebooks."""
