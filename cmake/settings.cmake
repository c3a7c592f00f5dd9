# Compiler settings and third-party packages.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(LOCKSTEP_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined or thread")

add_compile_options(-Wall -Wextra -Wthread-safety -Werror
                    # Designated initialisers leave out the fields that keep their defaults.
                    -Wno-missing-designated-field-initializers
                    # Mangles templates as GCC does, which built the libraries.
                    -fclang-abi-compat=17
                    # Lets ccache reuse precompiled headers.
                    "SHELL:-Xclang -fno-pch-timestamp")
# The prebuilt libraries are release builds, and Abseil's layouts depend on NDEBUG.
add_compile_definitions(NDEBUG ABSL_DEFINE_UNQUALIFIED_STATUS_MACROS)
add_link_options(-fuse-ld=mold -Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/proto ${PROJECT_BINARY_DIR}/generated)

if(LOCKSTEP_SANITIZE)
  # Each target compiles as one file, which is much quicker.
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  add_compile_options(-fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all
                      -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/not_ours.txt
                      -fno-omit-frame-pointer -gline-tables-only)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZE})
endif()
# The fuzzer shares this build. Tracing comparisons as well would slow the unit tests.
if(LOCKSTEP_SANITIZE MATCHES address)
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/cmake/not_ours.txt)
endif()

foreach(package absl Protobuf gRPC nlohmann_json spdlog prometheus-cpp GTest re2)
  find_package(${package} CONFIG REQUIRED)
endforeach()
find_path(BOOST_JSON boost/json.hpp REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_library(LIBYAML yaml REQUIRED)
find_library(LIBPCRE2 pcre2-8 REQUIRED)
find_program(PYTHON python REQUIRED)
find_program(CLANG_TIDY clang-tidy REQUIRED)
