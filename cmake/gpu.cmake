# What the ROCm and CUDA back ends share. Both call their compiler directly, because CMake's own HIP
# and CUDA languages refuse the toolchains that distributions and wheels provide.

file(GLOB JRX_KERNEL_SOURCES CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/gpu/*/*.hip")
# These have no kernel, so they need no pass of the compiler for each AMD target.
file(GLOB JRX_GPU_HOST_SOURCES CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/gpu/*/launch.cc"
     "${JRX_SOURCE_DIR}/gpu/runtime/device.cc")
set(JRX_EXPORTS "${CMAKE_CURRENT_LIST_DIR}/exports.map")

# A setting comes from -D, else from the environment variable of its name, else from its default.
# Only -D is cached, so a build folder that is used again follows the environment.
function(jrx_setting name default help)
  set(${name} "" CACHE STRING "${help}")
  foreach(value "${${name}}" "$ENV{${name}}" "${default}")
    if(NOT value STREQUAL "")
      set(${name} "${value}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Runs a compiler on vendor.h. `problem` receives what it said if it failed, and is empty otherwise.
function(jrx_try_compiler problem)
  set(probe "${CMAKE_CURRENT_BINARY_DIR}/probe")
  file(WRITE "${probe}.hip" "#include \"gpu/vendor.h\"\n__global__ void probe() { __syncthreads(); }\n")
  execute_process(COMMAND ${ARGN} -c "${probe}.hip" -o "${probe}.o"
                  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  set(${problem} "" PARENT_SCOPE)
  if(failed)
    list(GET ARGN 0 compiler)
    set(${problem} "${compiler} cannot compile a kernel (${failed}):\n${output}" PARENT_SCOPE)
  endif()
endfunction()

# Compiles each source to an object of its own and adds that to `module`.
function(jrx_add_gpu_sources module)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;SOURCES")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${JRX_SOURCE_DIR}" OUTPUT_VARIABLE name)
    string(REPLACE "/" "." flat "${name}")
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${module}.${flat}.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${arg_COMMAND}
              -MD -MF "${object}.d" -c "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${object}.d"
      COMMENT "Compiling ${name} for ${module}"
      VERBATIM)
    target_sources(${module} PRIVATE "${object}")
  endforeach()
endfunction()

function(jrx_add_gpu_module module architectures)
  list(JOIN architectures "," names)
  message(STATUS "jax_rocm_ext: building ${module} for ${names}")
  jrx_add_module(${module} "${JRX_SOURCE_DIR}/ffi/gpu_module.cc")
  target_compile_definitions(${module} PRIVATE JRX_GPU_MODULE=${module}
                                               JRX_GPU_ARCHITECTURES="${names}")
  target_link_libraries(${module} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${module} PRIVATE "LINKER:--version-script=${JRX_EXPORTS}")
endfunction()

# Calls `add_backend`, which either adds its module or sets `problem`, as the setting `switch` asks.
# `plugin` names an installed plugin of JAX's that makes the module a must, or is empty.
function(jrx_optional_backend switch add_backend plugin)
  string(TOUPPER "${${switch}}" wanted)
  if(NOT wanted MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|1|0)$")
    message(FATAL_ERROR "${switch} is '${${switch}}'; set it to AUTO, ON or OFF")
  elseif(NOT wanted)
    return()
  endif()
  set(problem "")
  cmake_language(CALL ${add_backend})
  if(problem STREQUAL "")
    return()
  elseif(NOT wanted STREQUAL "AUTO")
    set(need "${switch} is ON")
  elseif(plugin)
    set(need "${plugin} is installed")
  else()
    message(STATUS "jax_rocm_ext: ${switch}=AUTO leaves this back end out: ${problem}")
    return()
  endif()
  message(FATAL_ERROR "${need}, but ${problem}\n"
                      "See docs/building.md, or set ${switch}=OFF to build without it.")
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/rocm.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/cuda.cmake")
