apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: aGk=}, stringData: {b: c}}
- apiVersion: v1
  kind: Pod
  metadata: {name: p}
  spec: {volumes: [{secret: {secretName: s}}], containers: [{envFrom: [{configMapRef: {name: c}}]}]}
