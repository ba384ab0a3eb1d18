# The CPU back end: one source, compiled once for each instruction set of the target.

option(JRX_CPU_CHECK "Also build check_cpu, which tests the kernels without Python" OFF)

file(GLOB conv_sources CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/cpu/conv/*.cc")
set(shared_sources cofactors.cc dispatch.cc parallel.cc workspace.cc)
list(TRANSFORM shared_sources PREPEND "${JRX_SOURCE_DIR}/cpu/")
add_library(jrx_cpu OBJECT ${shared_sources} ${conv_sources})
target_link_libraries(jrx_cpu PRIVATE jrx_options)
set(JRX_CPU_OBJECTS jrx_plan jrx_cpu)

macro(jrx_add_instruction_set name)
  add_library(jrx_${name} OBJECT "${JRX_SOURCE_DIR}/cpu/operations.cc"
              "${JRX_SOURCE_DIR}/cpu/det.cc" "${JRX_SOURCE_DIR}/cpu/sum.cc"
              "${JRX_SOURCE_DIR}/cpu/conv.cc")
  target_compile_definitions(jrx_${name} PRIVATE JRX_ISA=${name} JRX_ISA_NAME="${name}")
  target_compile_options(jrx_${name} PRIVATE -O3 ${ARGN})
  target_link_libraries(jrx_${name} PRIVATE jrx_options)
  list(APPEND JRX_CPU_OBJECTS jrx_${name})
endmacro()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # The baseline comes first: of an inline function in several sets, the linker keeps the first copy.
  jrx_add_instruction_set(sse2)
  jrx_add_instruction_set(avx2 -mavx2 -mfma)
  jrx_add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
else()
  set(only portable)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(only neon)
  endif()
  jrx_add_instruction_set(${only})
  target_compile_definitions(jrx_cpu PRIVATE JRX_ISA=${only})
endif()

jrx_add_module(_cpu "${JRX_SOURCE_DIR}/ffi/cpu_module.cc")
target_link_libraries(_cpu PRIVATE ${JRX_CPU_OBJECTS})

if(JRX_CPU_CHECK)
  set(folder "${JRX_SOURCE_DIR}/../tests/differential")
  file(GLOB checks CONFIGURE_DEPENDS "${folder}/*.cc" "${folder}/cpu/*.cc")
  add_executable(check_cpu ${checks})
  set_target_properties(check_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(check_cpu PRIVATE -O2)
  target_link_libraries(check_cpu PRIVATE jrx_options ${JRX_CPU_OBJECTS} pthread)
endif()
