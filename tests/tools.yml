# What only the deployment and upgrade tests use. gRPC's Python package needs a Python of its own.
name: lockstep-test-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - grpcio=1.83
  - protobuf=7.35
  - prometheus=2.34
  - coredns=1.8
  # The last release needs it to build.
  - inja=3.5
