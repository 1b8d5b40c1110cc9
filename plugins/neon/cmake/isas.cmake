# The instruction sets of the compiler's target, and the flags of each. CMAKE_SYSTEM_PROCESSOR would
# be the kernel's architecture, which is aarch64 under a 32-bit Raspberry Pi OS.
include(CheckCXXCompilerFlag)
include(CheckCXXSymbolExists)

set(target_isas portable)

# Adds the set if the compiler knows its flags. Only an OPTIONAL set may be left out: the code that
# chooses it is under OPDOCK_HAS_<NAME>.
function(add_isa isa)
  cmake_parse_arguments(PARSE_ARGV 1 ISA OPTIONAL "" FLAGS)
  list(JOIN ISA_FLAGS " " spelt)
  check_cxx_compiler_flag("${spelt}" compiler_knows_${isa})
  if(compiler_knows_${isa})
    set(target_isas ${target_isas} ${isa} PARENT_SCOPE)
    set(flags_${isa} ${ISA_FLAGS} PARENT_SCOPE)
  elseif(ISA_OPTIONAL)
    message(WARNING "Building without ${isa}: the compiler does not know ${spelt}")
  else()
    message(FATAL_ERROR "The compiler does not know ${spelt}. Use GCC 12 or Clang 14, or later")
  endif()
endfunction()

check_cxx_symbol_exists(__x86_64__ cstddef target_is_x86_64)
check_cxx_symbol_exists(__aarch64__ cstddef target_is_aarch64)
check_cxx_symbol_exists(__arm__ cstddef target_is_arm32)

if(target_is_x86_64)
  # Every processor with AVX2 also converts float16.
  add_isa(avx2 FLAGS -mavx2 -mfma -mf16c)
  # No set of its own: a second table for AVX2, which multiplies bytes unwidened.
  add_isa(avx2_bytes FLAGS ${flags_avx2})
  add_isa(avx_vnni OPTIONAL FLAGS ${flags_avx2} -mavxvnni)
  if(OPDOCK_NEON_EMULATE_AVX512)
    add_isa(avx512 FLAGS ${flags_avx2} -Wno-psabi)
    add_isa(avx512_vnni FLAGS ${flags_avx512})
  else()
    add_isa(avx512 FLAGS ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    add_isa(avx512_vnni FLAGS ${flags_avx512} -mavx512vnni)
  endif()
elseif(target_is_aarch64)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC's first scheduling pass hoists loads until a tile no longer fits the registers.
    set(flags_neon -fno-schedule-insns)
  endif()
  add_isa(neon FLAGS ${flags_neon})
  # No set of its own: a second table for plain NEON, which multiplies bytes unwidened.
  add_isa(neon_bytes FLAGS ${flags_neon})
  add_isa(neon_fp16 OPTIONAL FLAGS ${flags_neon} -march=armv8.2-a+fp16)
  add_isa(neon_dot OPTIONAL FLAGS ${flags_neon} -march=armv8.2-a+dotprod)
  add_isa(neon_i8mm OPTIONAL FLAGS ${flags_neon} -march=armv8.2-a+dotprod+i8mm)
elseif(target_is_arm32)
  # GCC would note each argument that GCC 6 passed differently.
  add_compile_options(-Wno-psabi)
  # Raspberry Pi OS targets ARMv6, where 64-bit atomics are library calls.
  link_libraries(atomic)
endif()

list(TRANSFORM target_isas TOUPPER OUTPUT_VARIABLE isa_definitions)
list(TRANSFORM isa_definitions PREPEND OPDOCK_HAS_)
if(OPDOCK_NEON_EMULATE_AVX512)
  list(APPEND isa_definitions OPDOCK_EMULATE_AVX512)
endif()
if(OPDOCK_NEON_EVEX_VNNI)
  list(APPEND isa_definitions OPDOCK_EVEX_VNNI)
  list(APPEND flags_avx_vnni -DOPDOCK_EVEX_VNNI)
endif()
file(GLOB choosing_sources CONFIGURE_DEPENDS native/core/isa.cpp native/*/microkernels.cpp)
set_source_files_properties(${choosing_sources} PROPERTIES COMPILE_DEFINITIONS "${isa_definitions}")
