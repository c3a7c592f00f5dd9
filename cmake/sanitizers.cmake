# The threads' tests, the fuzzer, and what their sanitizer builds add. See scripts/sanitize.

# Every build compiles and lints the fuzzer. Only one with AddressSanitizer links it.
if(LOCKSTEP_SANITIZE MATCHES address)
  add_executable(fuzzer)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT)
endif()
_lockstep_sources(fuzzer tests/fuzz test_pch)
target_link_libraries(fuzzer PRIVATE amqp_service kube naming nodes)

if(LOCKSTEP_SANITIZE STREQUAL thread)
  file(STRINGS ${absl_DIR}/../../../include/absl/base/options.h abseil
       REGEX "^#define ABSL_OPTION_INLINE_NAMESPACE_NAME ")
  string(REGEX REPLACE ".* " "" abseil ${abseil})
  string(LENGTH ${abseil} length)
  set(mutex _ZN4absl${length}${abseil}5Mutex)
  add_library(tsan_mutex OBJECT tests/support/tsan_mutex.cc)
  target_link_libraries(tsan_mutex PUBLIC absl::synchronization)
  target_compile_options(tsan_mutex PRIVATE -fno-sanitize=thread -DLOCKSTEP_MUTEX_SYMBOL="${mutex}")
  foreach(method 4lockEv 6unlockEv 11lock_sharedEv 13unlock_sharedEv
                 11AwaitCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutE
                 14LockWhenCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutEb)
    target_link_options(tsan_mutex INTERFACE -Wl,--wrap=${mutex}${method})
  endforeach()
  set(annotations tsan_mutex)
  foreach(program lockstep lockstep-amqp lockstep-gateway lockstep-naming lockstep-nodes)
    target_link_libraries(${program} PRIVATE tsan_mutex)
  endforeach()
  # Three files, rather than all of their libraries.
  lockstep_unit_test(threads kube nodes_proto tsan_mutex)
  target_sources(unit_threads PRIVATE services/nodes/inventory.cc
                 lib/rpc/load.cc tests/e2e/harness/socket.cc)
else()
  lockstep_unit_test(threads kube nodes harness)
endif()

if(LOCKSTEP_SANITIZE)
  add_executable(planted_bugs tests/support/planted_bugs.cc)
  _lockstep_use_pch(planted_bugs test_pch)
  target_link_libraries(planted_bugs PRIVATE ${annotations})
endif()
