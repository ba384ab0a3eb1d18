# Builds the fuzzer. tests/fuzz/run drives this.
cmake_minimum_required(VERSION 3.26)
project(fuzz LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The fuzzer needs Clang; name one in the environment variable CLANG.")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

cmake_path(SET csrc NORMALIZE "${PROJECT_SOURCE_DIR}/../../csrc")
set(SANITIZE -fsanitize=address,undefined -fno-sanitize-recover=all)

include_directories("${csrc}" ../executor/include)
include_directories(SYSTEM "${JRX_JAXLIB_DIR}/include")
add_compile_definitions(JRX_ISA=fuzzed JRX_ISA_NAME="fuzzed" _GLIBCXX_ASSERTIONS)
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Werror -gline-tables-only ${SANITIZE})

# The inner loops of one instruction set. They are checked, but do not guide the search.
file(GLOB loop_sources CONFIGURE_DEPENDS "${csrc}/cpu/instruction_set.cc" "${csrc}/cpu/*/simd.cc")
# These take too long to compile, so devices.cc has stand-ins.
list(FILTER loop_sources EXCLUDE REGEX "/(det|pfaffian|solve)/simd")
add_library(loops OBJECT ${loop_sources})
target_compile_options(loops PRIVATE -O1 "SHELL:-mllvm -unroll-count=1" -Wno-pass-failed)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(loops PRIVATE -mavx2 -mfma)
endif()

# The GPU's kernels never run, so they are not worth optimising.
file(GLOB launchers CONFIGURE_DEPENDS "${csrc}/gpu/*/launch.hip")
set_source_files_properties(${launchers} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O0;-xc++")

file(GLOB sources CONFIGURE_DEPENDS *.cc "${csrc}/ffi/*.cc" "${csrc}/plan/*.cc"
     "${csrc}/cpu/*/*.cc")
list(FILTER sources EXCLUDE REGEX "(_module|/simd)\\.cc$")
add_executable(fuzz ${sources} ${launchers} "${csrc}/cpu/dispatch.cc" "${csrc}/cpu/parallel.cc"
               "${csrc}/cpu/workspace.cc")
target_compile_options(fuzz PRIVATE -O1 -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE loops)
target_link_options(fuzz PRIVATE ${SANITIZE} -fsanitize=fuzzer)
