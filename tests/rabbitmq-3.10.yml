# The oldest RabbitMQ that the broker tests run on. Its Erlang cannot share the main environment.
name: lockstep-rabbitmq-3.10
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rabbitmq-server=3.10.8
