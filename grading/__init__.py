"""The graders, and the step from an answer to its claims."""
