"""A throw-away Kubernetes control plane, RabbitMQ and Lockstep on loopback. See docs/sandbox.md."""
