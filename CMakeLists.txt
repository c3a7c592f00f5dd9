cmake_minimum_required(VERSION 3.28)
project(lockstep VERSION 0.1.0 LANGUAGES CXX)

include(cmake/settings.cmake)
include(cmake/targets.cmake)

lockstep_proto(common)
lockstep_library(base lib/base absl::strings absl::str_format absl::time absl::clock_interface
                 absl::synchronization absl::flat_hash_map absl::flat_hash_set absl::btree
                 absl::random_random OpenSSL::Crypto spdlog::spdlog
                 utf8_range::utf8_validity)
target_compile_definitions(base PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_include_directories(base SYSTEM PRIVATE ${BOOST_JSON})
lockstep_library(jinja lib/jinja absl::strings absl::str_format absl::flat_hash_map
                 absl::flat_hash_set OpenSSL::Crypto re2::re2 utf8_range::utf8_validity
                 ${LIBPCRE2} ${LIBYAML})
lockstep_library(http lib/http base CURL::libcurl)
lockstep_library(process lib/process base prometheus-cpp::core)
lockstep_library(rpc lib/rpc process common_proto gRPC::grpc++ gRPC::grpc++_reflection
                 OpenSSL::SSL)
lockstep_api(deploy/helm/lockstep/crds base)
lockstep_library(manifest lib/manifest api re2::re2 ${LIBYAML})
lockstep_library(kube lib/kube http manifest process)
lockstep_library(view lib/view api kube)

lockstep_proto(amqp common_proto)
lockstep_library(amqp_service services/amqp amqp_proto http rpc ${LIBPCRE2})
lockstep_program(lockstep-amqp services/amqp amqp_service)

lockstep_proto(naming common_proto)
lockstep_library(naming services/naming naming_proto jinja manifest rpc)
lockstep_program(lockstep-naming services/naming naming)
lockstep_library(apply lib/apply kube naming_proto rpc)
lockstep_library(cli cli apply naming nodes preview)
lockstep_library(cli_plan cli/plan amqp_service cli)
lockstep_program(lockstep cli cli_plan)

lockstep_proto(nodes common_proto)
lockstep_library(nodes services/nodes api jinja nodes_proto manifest rpc)
lockstep_program(lockstep-nodes services/nodes nodes)
lockstep_library(preview lib/preview amqp_proto naming_proto nodes_proto rpc view)

lockstep_library(gateway_core gateway/core rpc view)
lockstep_library(gateway_amqp gateway/amqp gateway_core preview)
lockstep_library(gateway_daemonset gateway/daemonset gateway_core apply preview)
lockstep_library(gateway_manifestset gateway/manifestset gateway_core apply)
lockstep_program(lockstep-gateway gateway gateway_amqp gateway_daemonset gateway_manifestset)

lockstep_library(issuer deploy/issuer base)
lockstep_program(lockstep-issuer deploy/issuer issuer kube)

lockstep_tool(lockstep-load tests/bench/load rpc amqp_proto naming_proto nodes_proto)
lockstep_tool(lockstep-render-timer tests/bench/render_timer naming)

enable_testing()
lockstep_unit_test(amqp amqp_service)
lockstep_unit_test(api api manifest)
lockstep_unit_test(base base)
lockstep_unit_test(cli cli_plan)
lockstep_unit_test(gateway_amqp gateway_amqp)
lockstep_unit_test(golden naming nodes preview)
lockstep_unit_test(jinja jinja base)
lockstep_unit_test(kube kube)
lockstep_unit_test(nodes nodes preview)
lockstep_unit_test(manifest kube)
lockstep_unit_test(manifestset gateway_manifestset)
lockstep_unit_test(naming naming)
lockstep_unit_test(rpc rpc amqp_proto)
lockstep_unit_test(view view)

lockstep_test_library(harness tests/e2e/harness http manifest)
include(cmake/sanitizers.cmake)
lockstep_e2e_test(sandbox)
lockstep_e2e_test(kube kube)

lockstep_test_library(amqp_fixture tests/e2e/amqp_fixture harness)
add_dependencies(amqp_fixture lockstep-amqp lockstep-gateway)
foreach(suite amqp_brokers amqp_deletion amqp_moves amqp_ownership amqp_rotation amqp_users)
  lockstep_e2e_test(${suite} amqp_fixture)
endforeach()
add_dependencies(e2e_amqp_rotation lockstep-naming lockstep-nodes)
lockstep_e2e_test(openstack)
add_dependencies(e2e_openstack programs)

lockstep_e2e_test(chart)
lockstep_e2e_test(deploy)
lockstep_e2e_test(install)
# It needs a real kubelet: see `make test-pods`.
lockstep_e2e_test(pods)
set_tests_properties(e2e_pods PROPERTIES DISABLED TRUE)

lockstep_test_library(daemonset_fixture tests/e2e/daemonset_fixture harness view)
add_dependencies(daemonset_fixture programs)
lockstep_e2e_test(daemonset daemonset_fixture)
lockstep_e2e_test(rollouts daemonset_fixture)
lockstep_e2e_test(fleet daemonset_fixture)
lockstep_e2e_test(compute daemonset_fixture)
lockstep_e2e_test(maintenance daemonset_fixture)
lockstep_e2e_test(plan daemonset_fixture)
lockstep_test_library(apply_fixture tests/e2e/apply_fixture harness)
add_dependencies(apply_fixture lockstep lockstep-naming)
lockstep_e2e_test(apply apply_fixture)
lockstep_e2e_test(apply_safety apply_fixture)
lockstep_e2e_test(pipelines apply_fixture)
lockstep_e2e_test(manifestset)
add_dependencies(e2e_manifestset programs)

lockstep_test_library(faults_fixture tests/e2e/faults_fixture harness)
add_dependencies(faults_fixture programs)
lockstep_e2e_test(crashes faults_fixture)
lockstep_e2e_test(chaos faults_fixture)
lockstep_e2e_test(upgrade faults_fixture)
lockstep_e2e_test(golden)
add_dependencies(e2e_golden programs)
lockstep_e2e_test(compatibility)
add_dependencies(e2e_compatibility programs)
lockstep_e2e_test(limits amqp_proto naming_proto nodes_proto rpc)
add_dependencies(e2e_limits programs)
# On a busy machine, this suite alone can need more than the usual limit.
set_tests_properties(e2e_crashes PROPERTIES TIMEOUT 2400)
# The longest suites start first.
set_tests_properties(e2e_crashes e2e_chaos PROPERTIES COST 100)
set_tests_properties(e2e_amqp_brokers e2e_amqp_rotation e2e_amqp_users e2e_compute e2e_daemonset
                     e2e_deploy e2e_maintenance e2e_manifestset e2e_rollouts PROPERTIES COST 50)
