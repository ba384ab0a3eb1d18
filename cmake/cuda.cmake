# The _cuda module: the HIP sources, compiled by nvcc, with the CUDA runtime linked in.

jrx_setting(JRX_CUDA AUTO "Build the CUDA back end: AUTO, ON or OFF")
jrx_setting(JRX_CUDA_ARCHITECTURES "" "NVIDIA targets; the newest is also kept as PTX")
jrx_setting(JRX_CUDA_COMPILER "" "The nvcc to use")

set(JRX_CUDA_DEFAULT_ARCHITECTURES sm_80 sm_90)

function(jrx_add_cuda)
  set(nvcc "${JRX_CUDA_COMPILER}")
  if(NOT nvcc)
    unset(nvcc)
    find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
                 PATH_SUFFIXES bin NO_CACHE)
  endif()
  if(NOT nvcc)
    set(problem "there is no nvcc; install the CUDA toolkit or set JRX_CUDA_COMPILER")
    return(PROPAGATE problem)
  endif()

  string(REGEX MATCHALL "[^,; ]+" architectures "${JRX_CUDA_ARCHITECTURES}")
  if(NOT architectures)
    set(architectures ${JRX_CUDA_DEFAULT_ARCHITECTURES})
  endif()
  list(TRANSFORM architectures REPLACE "^([0-9]+)$" "sm_\\1")
  list(SORT architectures COMPARE NATURAL)
  set(targets "")
  foreach(architecture IN LISTS architectures)
    if(NOT architecture MATCHES "^sm_([0-9]+)$")
      message(FATAL_ERROR "JRX_CUDA_ARCHITECTURES has '${architecture}'; use names such as sm_90")
    endif()
    set(virtual compute_${CMAKE_MATCH_1})
    list(APPEND targets -gencode=arch=${virtual},code=${architecture})
  endforeach()
  list(APPEND targets -gencode=arch=${virtual},code=${virtual})
  list(APPEND architectures ${virtual})

  list(JOIN JRX_CXX_FLAGS "," host_flags)
  set(compile "${nvcc}" -x cu -std=c++17 -O3 -DNDEBUG "-I${JRX_SOURCE_DIR}" ${targets}
      -fmad=false -ftz=false --expt-relaxed-constexpr
      -ccbin "${CMAKE_CXX_COMPILER}" -Xcompiler=-fPIC,-fvisibility=hidden,${host_flags})
  if(JRX_WERROR)
    list(APPEND compile -Werror=all-warnings)
  endif()
  jrx_try_compiler(problem ${compile})
  if(problem)
    return(PROPAGATE problem)
  endif()

  # nvcc may be a link or a script, so ask it where its toolkit is.
  execute_process(COMMAND "${nvcc}" --dryrun -c probe.cu ERROR_VARIABLE steps OUTPUT_QUIET)
  string(REGEX MATCH "__CUDACC_VER_MAJOR__=([0-9]+)" _ "${steps}")
  set(major "${CMAKE_MATCH_1}")
  string(REGEX MATCH "__CUDACC_VER_MINOR__=([0-9]+)" _ "${steps}")
  math(EXPR version "${major} * 1000 + ${CMAKE_MATCH_1} * 10")
  string(REGEX MATCH " TOP=([^\n]*)" _ "${steps}")
  set(toolkit "${CMAKE_MATCH_1}")
  find_library(cudart cudart_static HINTS "${toolkit}" PATH_SUFFIXES lib64 lib NO_CACHE)
  if(NOT cudart)
    set(problem "${toolkit} has no libcudart_static.a; install CUDA's runtime development files")
    return(PROPAGATE problem)
  endif()

  jrx_add_gpu_module(_cuda "${architectures}")
  jrx_add_gpu_sources(_cuda COMMAND ${compile}
                      SOURCES ${JRX_KERNEL_SOURCES} ${JRX_GPU_HOST_SOURCES})
  target_compile_definitions(_cuda PRIVATE JRX_GPU_TOOLKIT=${version})
  target_link_libraries(_cuda PRIVATE "${cudart}" pthread rt)
endfunction()

jrx_optional_backend(JRX_CUDA jrx_add_cuda "")
