# scripts/build-release adds this to the build of the last release, which is never edited.

# Compiling each target as one file takes a fraction of the time.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# In these, two files define the same private name.
cmake_language(DEFER CALL set_target_properties cli rpc amqp_proto naming_proto nodes_proto
               PROPERTIES UNITY_BUILD OFF)
