cmake_minimum_required(VERSION 3.18)
project(opdock_neon LANGUAGES CXX)

set(OPDOCK_NEON_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(OPDOCK_NEON_WERROR "Treat warnings as errors" OFF)
option(OPDOCK_NEON_EMULATE_AVX512 "Build the AVX-512 code on SIMDe, to test it with AVX2" OFF)
option(OPDOCK_NEON_EVEX_VNNI "Encode AVX-VNNI as AVX-512 does, to test it with AVX-512 VNNI" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimization would mix code that was compiled for different instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
# The hot loops are unrolled by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include_directories(native)
add_compile_options(-Wall -Wextra $<$<BOOL:${OPDOCK_NEON_WERROR}>:-Werror>)
if(OPDOCK_NEON_SANITIZE)
  add_compile_options(-fsanitize=${OPDOCK_NEON_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(OPDOCK_SANITIZED)
  add_link_options(-fsanitize=${OPDOCK_NEON_SANITIZE})
endif()
include(cmake/isas.cmake)

# The library: operators, compiled once, above micro-kernels, compiled for each instruction set.
find_package(Threads REQUIRED)
file(GLOB library_sources CONFIGURE_DEPENDS native/*/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "native/python/[^/]*$")
# The generic loops and those over integer weights leave vectorizing to the compiler.
file(GLOB loop_sources CONFIGURE_DEPENDS native/generic/loops/*.cpp)
set_source_files_properties(${loop_sources} native/quantized_conv/weights.cpp
  native/quantized_conv/dynamic.cpp
  PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;-ftree-vectorize;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")
add_library(opdock_neon STATIC ${library_sources} ${loop_sources})
target_link_libraries(opdock_neon PUBLIC Threads::Threads)
# Parsing the standard headers is most of the work for each file, so a folder is compiled as one.
set_target_properties(opdock_neon PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS library_sources)
  string(REGEX REPLACE ".*/([^/]+)/[^/]+$" "\\1" folder "${source}")
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
endforeach()

include(cmake/microkernels.cmake)
add_microkernels(float portable neon avx2 avx512)
add_microkernels(half neon_fp16)
add_microkernels(quantized portable neon avx2 avx512)
add_microkernels(quantized_conv
  portable neon neon_bytes neon_dot neon_i8mm avx2 avx2_bytes avx_vnni avx512 avx512_vnni)
add_microkernels(movement portable neon avx2 avx512)
add_microkernels(generic portable neon avx2 avx512)
add_microkernels(attention portable neon avx2 avx512)
add_microkernels(packed portable neon neon_dot neon_i8mm avx2 avx_vnni avx512_vnni)

# The Python layer.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS native/python/*.cpp)
pybind11_add_module(_native NO_EXTRAS ${binding_sources})
# GCC cannot see that pybind11 sets an enumeration's value before it is read.
target_compile_options(_native PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Parsing pybind11 is most of the work for each of these files, so they are compiled as one.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(_native PRIVATE opdock_neon)
install(TARGETS _native DESTINATION opdock_neon)
