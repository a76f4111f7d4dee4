"""The verbs. Each checks its arguments, prepares a plan, runs the engine and wraps the result."""
