"""The one loop: a run executes a team's tasks, and a task is one agent's loop."""
