# The kinds of target in this project. Each takes its sources from one folder.
#
# Parsing Abseil, JSON and gRPC costs more than most of our files do, so all targets share two
# precompiled headers: one for the product, and one for the tests, which build unoptimised. A
# sanitizer build treats everything as a test, since compiling takes it far longer than running.

function(_lockstep_pch name optimisation)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cc)
  target_compile_options(${name} PUBLIC ${optimisation})
  target_link_libraries(${name} PUBLIC absl::statusor absl::status_builder
                        nlohmann_json::nlohmann_json protobuf::libprotobuf gRPC::grpc++ ${ARGN})
  if(LOCKSTEP_SANITIZE)
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/prebuilt_layouts.h)
  endif()
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/${name}.h)
endfunction()
_lockstep_pch(product_pch -O2)
_lockstep_pch(test_pch -O0 GTest::gmock)

function(_lockstep_use_pch target pch)
  if(LOCKSTEP_SANITIZE)
    set(pch test_pch)
  endif()
  get_target_property(options ${pch} INTERFACE_COMPILE_OPTIONS)
  get_target_property(libraries ${pch} INTERFACE_LINK_LIBRARIES)
  target_compile_options(${target} PRIVATE ${options})
  target_link_libraries(${target} PUBLIC ${libraries})
  target_precompile_headers(${target} REUSE_FROM ${pch})
endfunction()

# `tidy` lints everything and `tidy_TARGET` one target, once one of its objects has been rebuilt.
#
# Most of a run of clang-tidy goes into the libraries' headers, so it reads all files of a target as
# one. Two files of one target must therefore not define the same private name.
add_custom_target(tidy)
function(_lockstep_tidy target)
  get_target_property(sources ${target} SOURCES)
  list(POP_BACK sources last)
  list(TRANSFORM sources PREPEND --extra-arg=-include)
  set(stamp ${PROJECT_BINARY_DIR}/CMakeFiles/${target}.dir/tidy)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} ${sources} ${last}
    COMMAND touch ${stamp}
    DEPENDS $<TARGET_OBJECTS:${target}> ${PROJECT_SOURCE_DIR}/.clang-tidy
    COMMENT "Linting ${target}")
  add_custom_target(tidy_${target} DEPENDS ${stamp})
  add_dependencies(tidy tidy_${target})
endfunction()

function(_lockstep_sources target folder pch)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  target_sources(${target} PRIVATE ${sources})
  _lockstep_use_pch(${target} ${pch})
  _lockstep_tidy(${target})
endfunction()

# PACKAGE_proto, from proto/lockstep/PACKAGE/v1.
function(lockstep_proto package)
  set(out ${PROJECT_BINARY_DIR}/proto)
  file(GLOB protos CONFIGURE_DEPENDS proto/lockstep/${package}/v1/*.proto)
  add_library(${package}_proto STATIC)
  foreach(proto IN LISTS protos)
    get_filename_component(stem ${proto} NAME_WE)
    set(stem ${out}/lockstep/${package}/v1/${stem})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=${out} --grpc_out=${out}
              --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${proto}
      DEPENDS ${proto})
    target_sources(${package}_proto PRIVATE ${stem}.pb.cc)
    file(STRINGS ${proto} services REGEX "^service ")
    if(services)
      target_sources(${package}_proto PRIVATE ${stem}.grpc.pb.cc)
    endif()
  endforeach()
  file(MAKE_DIRECTORY ${out})
  _lockstep_use_pch(${package}_proto product_pch)
  target_compile_options(${package}_proto PRIVATE -w)
  set_target_properties(${package}_proto PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${package}_proto PUBLIC ${ARGN})
endfunction()

# Every source in `folder` but main.cc.
function(lockstep_library name folder)
  add_library(${name} STATIC)
  _lockstep_sources(${name} ${folder} product_pch)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# The library `api`: lib/api, and lib/api/types.h, which is written from the CRDs in `folder`.
function(lockstep_api folder)
  set(types ${PROJECT_BINARY_DIR}/generated/lib/api/types)
  set(generator ${PROJECT_SOURCE_DIR}/scripts/generate_api.py)
  file(GLOB crds CONFIGURE_DEPENDS ${folder}/*.yaml)
  add_custom_command(
    OUTPUT ${types}.h ${types}.cc
    COMMAND ${PYTHON} ${generator} ${types}.h ${types}.cc ${crds}
    DEPENDS ${generator} ${crds})
  lockstep_library(api lib/api ${ARGN})
  target_sources(api PRIVATE ${types}.cc)
endfunction()

# build/bin/NAME, from `folder`/main.cc. A tool is not part of the product.
function(lockstep_tool name folder)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/${folder}/main.cc)
  _lockstep_use_pch(${name} product_pch)
  _lockstep_tidy(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_custom_target(programs)
function(lockstep_program name folder)
  lockstep_tool(${name} ${folder} ${ARGN})
  add_dependencies(programs ${name})
endfunction()

# Code that several test programs share.
function(lockstep_test_library name folder)
  add_library(${name} STATIC)
  _lockstep_sources(${name} ${folder} test_pch)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

function(_lockstep_test tier suite)
  set(name ${tier}_${suite})
  add_executable(${name})
  _lockstep_sources(${name} tests/${tier}/${suite} test_pch)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${tier} TIMEOUT 1200)
endfunction()

# build/tests/unit_SUITE, from tests/unit/SUITE. Tests run in the project's root folder.
add_custom_target(unit_tests)
function(lockstep_unit_test suite)
  _lockstep_test(unit ${suite} ${ARGN} GTest::gmock_main)
  add_dependencies(unit_tests unit_${suite})
endfunction()

# build/tests/e2e_SUITE, from tests/e2e/SUITE. The harness supplies main().
function(lockstep_e2e_test suite)
  _lockstep_test(e2e ${suite} harness ${ARGN})
endfunction()
