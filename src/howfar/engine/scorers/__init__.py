"""The ways to produce scores. `engine.choose` picks among them."""
