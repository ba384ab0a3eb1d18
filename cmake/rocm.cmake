# The _rocm module. It needs HIP's headers to build, and links no HIP runtime.

jrx_setting(JRX_ROCM AUTO "Build the ROCm back end: AUTO, ON or OFF")
jrx_setting(JRX_ROCM_ARCHITECTURES "" "AMD targets")
jrx_setting(JRX_ROCM_COMPILER "" "The clang++ to use")
jrx_setting(JRX_ROCM_PATH "" "The folder that holds include/hip")
jrx_setting(JRX_ROCM_DEVICE_LIBS "" "The folder that holds ocml.bc")

# What JAX's plugin supports. A generic target serves the rest of its generation.
set(JRX_ROCM_DEFAULT_ARCHITECTURES
    gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201 gfx1250
    gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic)

execute_process(COMMAND "${Python_EXECUTABLE}" -E "${CMAKE_CURRENT_LIST_DIR}/environment.py"
                OUTPUT_VARIABLE described OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(POP_FRONT described JRX_ROCM_FROM_PIP JRX_ROCM_PLUGIN)

# The default targets, without those that are newer than the compiler.
function(jrx_known_rocm_architectures result)
  set(known "")
  foreach(architecture IN LISTS JRX_ROCM_DEFAULT_ARCHITECTURES)
    execute_process(COMMAND ${ARGN} --offload-arch=${architecture} "-###" -c /dev/null
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE output)
    if(NOT failed AND NOT output MATCHES "error:")
      list(APPEND known ${architecture})
    endif()
  endforeach()
  if(NOT known)  # The compiler is at fault. Let the trial compilation say how.
    set(known ${JRX_ROCM_DEFAULT_ARCHITECTURES})
  endif()
  set(${result} ${known} PARENT_SCOPE)
endfunction()

function(jrx_add_rocm)
  set(roots "${JRX_ROCM_PATH}")
  if(NOT roots)
    set(roots $ENV{ROCM_PATH} ${JRX_ROCM_FROM_PIP} /opt/rocm /opt/rocm/core /usr)
  endif()
  find_path(root include/hip/hip_runtime.h PATHS ${roots} NO_DEFAULT_PATH NO_CACHE)
  if(NOT root)
    list(JOIN roots ", " roots)
    set(problem "HIP's headers are not in ${roots}; install ROCm or set JRX_ROCM_PATH")
    return(PROPAGATE problem)
  endif()

  set(clang "${JRX_ROCM_COMPILER}")
  if(NOT clang)
    unset(clang)
    find_program(clang NAMES amdclang++ clang++-22 clang++ NAMES_PER_DIR
                 HINTS "${root}/llvm/bin" "${root}/lib/llvm/bin" NO_CACHE)
  endif()
  if(NOT clang)
    set(problem "there is no clang++; install ROCm's or set JRX_ROCM_COMPILER")
    return(PROPAGATE problem)
  endif()

  set(compile "${clang}" -x hip -std=c++17 -O3 -DNDEBUG "-I${JRX_SOURCE_DIR}" "--rocm-path=${root}"
      -fPIC -fvisibility=hidden ${JRX_CXX_FLAGS})
  # Clang prefers /usr/include to --rocm-path, and without a version it leaves out its HIP math.
  if(NOT root MATCHES "^/usr/?$")
    file(STRINGS "${root}/include/hip/hip_version.h" lines REGEX "define HIP_VERSION_M(AJ|IN)OR ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers "." version)
    list(APPEND compile -isystem "${root}/include" --hip-version=${version})
  endif()
  if(JRX_ROCM_DEVICE_LIBS)
    list(APPEND compile "--rocm-device-lib-path=${JRX_ROCM_DEVICE_LIBS}")
  elseif(EXISTS "${root}/lib/llvm/amdgcn/bitcode/ocml.bc")  # where clang may not look
    list(APPEND compile "--rocm-device-lib-path=${root}/lib/llvm/amdgcn/bitcode")
  endif()

  string(REGEX MATCHALL "[^,; ]+" architectures "${JRX_ROCM_ARCHITECTURES}")
  if(NOT architectures)
    jrx_known_rocm_architectures(architectures ${compile})
  endif()
  list(TRANSFORM architectures PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  list(GET targets 0 first_target)
  jrx_try_compiler(problem ${compile} ${first_target})
  if(problem)
    return(PROPAGATE problem)
  endif()

  jrx_add_gpu_module(_rocm "${architectures}")
  set(for_gpus ${compile} ${targets} -fno-gpu-flush-denormals-to-zero)
  # The factorisations pair their floats themselves. The compiler's pairs would cost registers.
  set(factorisations ${JRX_KERNEL_SOURCES})
  set(others ${JRX_KERNEL_SOURCES})
  list(FILTER factorisations INCLUDE REGEX "/(det|factor|pfaffian|solve)/[^/]+$")
  list(REMOVE_ITEM others ${factorisations})
  jrx_add_gpu_sources(_rocm COMMAND ${for_gpus} -fno-slp-vectorize SOURCES ${factorisations})
  jrx_add_gpu_sources(_rocm COMMAND ${for_gpus} SOURCES ${others})
  jrx_add_gpu_sources(_rocm COMMAND ${compile} ${first_target} --offload-host-only
                      SOURCES ${JRX_GPU_HOST_SOURCES})
  target_sources(_rocm PRIVATE "${JRX_SOURCE_DIR}/gpu/runtime/hip_binding.cc")
  target_include_directories(_rocm SYSTEM PRIVATE "${root}/include")
  target_compile_definitions(_rocm PRIVATE JRX_GPU_LATE_RUNTIME __HIP_PLATFORM_AMD__)
endfunction()

jrx_optional_backend(JRX_ROCM jrx_add_rocm "${JRX_ROCM_PLUGIN}")
