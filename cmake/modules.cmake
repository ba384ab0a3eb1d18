# What every back end's Python module is built from.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# Links a Python package into the build folder. pip gives each build's packages a new path, under
# which a compiler cache would find nothing.
function(jrx_link_package variable package)
  set(code "import ${package}, importlib.metadata as m
print(${package}.__path__[0], m.version('${package}'), sep=';')")
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "${code}" OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT answer folder version)
  set(link "${CMAKE_BINARY_DIR}/${package}-${version}")
  file(CREATE_LINK "${folder}" "${link}" SYMBOLIC RESULT failed)
  if(failed)  # Some file systems have no links.
    set(link "${folder}")
  endif()
  set(${variable} "${link}" PARENT_SCOPE)
endfunction()

jrx_link_package(JRX_JAXLIB_DIR jaxlib)
jrx_link_package(JRX_NANOBIND_DIR nanobind)
set(nanobind_DIR "${JRX_NANOBIND_DIR}/cmake")
find_package(nanobind CONFIG REQUIRED)
set(NB_DIR "${JRX_NANOBIND_DIR}")  # nanobind has resolved the link

set(JRX_SOURCE_DIR "${CMAKE_CURRENT_LIST_DIR}/../csrc")
cmake_path(NORMAL_PATH JRX_SOURCE_DIR)

# The kernels say where they fuse a multiply and an add. Exact cancellation depends on it.
set(JRX_CXX_FLAGS -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow)
if(JRX_WERROR)
  list(APPEND JRX_CXX_FLAGS -Werror)
endif()

add_library(jrx_options INTERFACE)
target_include_directories(jrx_options INTERFACE "${JRX_SOURCE_DIR}")
target_compile_options(jrx_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${JRX_CXX_FLAGS}>")

file(GLOB plan_sources CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/plan/*.cc")
add_library(jrx_plan OBJECT ${plan_sources})
target_link_libraries(jrx_plan PUBLIC jrx_options)

# Only this and the modules see jaxlib's headers, so a change of jaxlib compiles no kernel.
file(GLOB decode_sources CONFIGURE_DEPENDS "${JRX_SOURCE_DIR}/ffi/*.cc")
list(FILTER decode_sources EXCLUDE REGEX "_module\\.cc$")
add_library(jrx_decode OBJECT ${decode_sources})
target_include_directories(jrx_decode SYSTEM PUBLIC "${JRX_JAXLIB_DIR}/include")
target_link_libraries(jrx_decode PUBLIC jrx_options)

# Most of the time for each of nanobind's sources goes into the headers that they all include.
function(jrx_compile_nanobind_in_one_piece module)
  get_target_property(libraries ${module} LINK_LIBRARIES)
  list(FILTER libraries INCLUDE REGEX "^nanobind-static")
  set_property(TARGET ${libraries} PROPERTY UNITY_BUILD ON)
  set_property(TARGET ${libraries} PROPERTY UNITY_BUILD_BATCH_SIZE 0)
endfunction()

function(jrx_add_module name)
  # Not for size, since the handlers' decoding is part of every call.
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
  jrx_compile_nanobind_in_one_piece(${name})
  target_link_libraries(${name} PRIVATE jrx_plan jrx_decode)
  install(TARGETS ${name} LIBRARY DESTINATION jax_rocm_ext)
endfunction()
