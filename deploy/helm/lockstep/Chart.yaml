apiVersion: v2
name: lockstep
description: Keeps a workload's RabbitMQ user, its config and its pods in step
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
