# An existing RabbitMQ, and the administrator as which Lockstep manages its users.
# `make up` writes a copy with the sandbox's addresses and password to .sandbox/server.yaml.
apiVersion: v1
kind: Secret
metadata:
  name: rabbit-admin
stringData:
  username: admin
  password: change-me
---
apiVersion: lockstep.dev/v1
kind: AMQPServer
metadata:
  name: rabbit
spec:
  management:
    url: http://rabbit.example:15672
    credentialsSecretRef: {name: rabbit-admin}
  amqp:
    hosts: ["rabbit.example:5672"]
