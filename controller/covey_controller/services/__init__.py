"""Takes TOSCA services through the core's convergence. All of it is pure, like the core's commands."""
