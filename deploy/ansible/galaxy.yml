namespace: lockstep
name: k8s
version: 0.1.0
readme: README.md
authors: [The Lockstep maintainers]
description: Apply Kubernetes manifests, immutable ones included.
license: [Apache-2.0]
tags: [kubernetes, cloud]
build_ignore: ["*/__pycache__"]
