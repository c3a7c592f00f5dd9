# Programs that only the deployment tests use. gRPC's Python package needs a Python of its own.
name: lockstep-test-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - grpcio=1.83
  - protobuf=7.35
  - prometheus=2.34
  - coredns=1.8
