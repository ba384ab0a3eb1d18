# Builds the GPU back end for the host. tests/executor/run drives this.
cmake_minimum_required(VERSION 3.26)
project(executor LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The executor needs Clang; name one in the environment variable CLANG.")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(JRX_WERROR ON)

include(../../cmake/modules.cmake)
find_library(BOOST_CONTEXT boost_context REQUIRED)
target_include_directories(jrx_options INTERFACE . include)
target_include_directories(jrx_options SYSTEM INTERFACE "${JRX_JAXLIB_DIR}/include")

set(SANITIZE -fsanitize=address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all
             -fno-omit-frame-pointer -gline-tables-only)

# The device is the instrument, so it is optimised and not instrumented.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cc)
add_library(runtime OBJECT ${runtime_sources})
target_link_libraries(runtime PRIVATE jrx_options)
target_compile_options(runtime PRIVATE -O2 -gline-tables-only)

set(launcher "${PROJECT_SOURCE_DIR}/compile-kernel")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/gpu/*/*.hip"
     "${JRX_SOURCE_DIR}/gpu/*/launch.cc" specimens.hip)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX OBJECT_DEPENDS "${launcher}")
add_library(kernels OBJECT ${kernel_sources})
set_target_properties(kernels PROPERTIES CXX_COMPILER_LAUNCHER "${launcher}")
target_link_libraries(kernels PRIVATE jrx_options)
target_compile_options(kernels PRIVATE -O1 ${SANITIZE}
  # Every access calls runtime/access.cc, and every local variable stays on its fiber's stack.
  -fsanitize-address-outline-instrumentation
  -fsanitize-address-use-after-return=never
  "SHELL:-mllvm -asan-memory-access-callback-prefix=traced_"
  "SHELL:-mllvm -asan-opt-same-temp=false"
  # A barrier or a shuffle keeps one return address.
  -fconvergent-functions
  # Unrolling, and checks on addresses that are bounded anyway, would only lengthen the build.
  -fno-sanitize=null,pointer-overflow
  "SHELL:-mllvm -unroll-count=1"
  -Wno-pass-failed)

nanobind_add_module(_gpu NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  controls.cc "${JRX_SOURCE_DIR}/ffi/gpu_module.cc" "${JRX_SOURCE_DIR}/gpu/runtime/device.cc")
jrx_compile_nanobind_in_one_piece(_gpu)
target_compile_definitions(_gpu PRIVATE JRX_GPU_MODULE=_gpu JRX_GPU_ARCHITECTURES="host")
target_compile_options(_gpu PRIVATE ${SANITIZE})
target_compile_options(jrx_plan PRIVATE ${SANITIZE})
target_compile_options(jrx_decode PRIVATE ${SANITIZE})
target_link_libraries(_gpu PRIVATE jrx_plan jrx_decode kernels runtime "${BOOST_CONTEXT}")
target_link_options(_gpu PRIVATE ${SANITIZE} -shared-libsan)
set_target_properties(_gpu PROPERTIES SUFFIX .so)

# The differential runs. Their oracles are optimised and not instrumented, like the device.
file(GLOB checks CONFIGURE_DEPENDS ../differential/*.cc ../differential/executor/*.cc)
add_executable(check_gpu EXCLUDE_FROM_ALL ${checks})
set_target_properties(check_gpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(check_gpu PRIVATE -O2)
target_link_libraries(check_gpu PRIVATE jrx_plan kernels runtime "${BOOST_CONTEXT}")
target_link_options(check_gpu PRIVATE ${SANITIZE})
