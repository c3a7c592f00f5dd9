# Five compute nodes for the sandbox, whose simulator brings them to life. Not for a real cluster.
apiVersion: v1
kind: Node
metadata: {name: node-1, labels: {role: compute}}
---
apiVersion: v1
kind: Node
metadata: {name: node-2, labels: {role: compute}}
---
apiVersion: v1
kind: Node
metadata: {name: node-3, labels: {role: compute}}
---
apiVersion: v1
kind: Node
metadata: {name: node-4, labels: {role: compute}}
---
apiVersion: v1
kind: Node
metadata: {name: node-5, labels: {role: compute}}
