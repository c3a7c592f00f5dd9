# Everything that builds, lints and tests Lockstep. `make` installs it under .tools/.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - clangxx=22.1
  - clang-tools=22.1
  - compiler-rt=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - patchelf=0.19
  - pkg-config=0.29
  # Libraries
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - nlohmann_json=3.12
  - libboost-headers=1.91
  - spdlog=1.17
  - libcurl=8.23
  - openssl=3.6
  - pcre2=10.47
  - yaml=0.2.5
  - prometheus-cpp=1.3
  - cli11=2.7
  - cpp-httplib=0.43
  - gtest=1.17
  - gmock=1.17
  # Only for the last release, which the upgrade test builds
  - inja=3.5
  - simdjson=4.6
  # Linters
  - buf=1.66
  - shellcheck=0.11
  - ruff=0.16
  - mypy=1.20
  # The sandbox, and the real clients that the tests drive
  - python=3.13
  - amqp=5.3
  - cryptography=50.0
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - etcd=3.4
  - rabbitmq-server=4.2.5
  - grpcurl=1.9
  - kubernetes-helm=4.2
  - kustomize=5.8
  - ansible-core=2.20
