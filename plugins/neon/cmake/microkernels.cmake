# The instruction sets of the target processor, and the compiler flags of each.
set(target_isas portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND target_isas avx2 avx512 avx512_vnni)
  # Every processor with AVX2 also converts float16.
  set(flags_avx2 -mavx2 -mfma -mf16c)
  if(OPDOCK_NEON_EMULATE_AVX512)
    set(flags_avx512 ${flags_avx2} -Wno-psabi)
    set(flags_avx512_vnni ${flags_avx512})
  else()
    set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set(flags_avx512_vnni ${flags_avx512} -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  list(APPEND target_isas neon neon_bytes neon_dot neon_i8mm)
  # GCC's first scheduling pass hoists loads until a tile no longer fits the registers.
  set(flags_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  # No set of its own: a second table for plain NEON, which multiplies bytes unwidened.
  set(flags_neon_bytes ${flags_neon})
  set(flags_neon_dot ${flags_neon} -march=armv8.2-a+dotprod)
  set(flags_neon_i8mm ${flags_neon} -march=armv8.2-a+dotprod+i8mm)
endif()

# Clang's `flatten` goes one call deep, and a tile that a function is called on leaves the registers.
set(inline_flags "$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-mllvm -inline-threshold=3000>")

# Compiles native/FAMILY/micro/*.cpp once for each listed instruction set that the target has.
# OPDOCK_ISA names the namespace of that copy, and OPDOCK_ISA_<NAME> selects its intrinsics.
function(add_microkernels family)
  file(GLOB sources CONFIGURE_DEPENDS native/${family}/micro/*.cpp)
  foreach(isa IN LISTS ARGN)
    if(isa IN_LIST target_isas)
      string(TOUPPER ${isa} upper)
      add_library(${family}_${isa} OBJECT ${sources})
      target_compile_definitions(${family}_${isa} PRIVATE OPDOCK_ISA=${isa} OPDOCK_ISA_${upper})
      target_compile_options(${family}_${isa} PRIVATE ${flags_${isa}} "${inline_flags}")
      if(OPDOCK_NEON_EMULATE_AVX512 AND "${family}_${isa}" MATCHES "^(quantized|packed)_avx512")
        # Optimizing SIMDe's byte shuffles in every unrolled tile would take many minutes.
        target_compile_options(${family}_${isa} PRIVATE -O0)
      endif()
      target_sources(opdock_neon PRIVATE $<TARGET_OBJECTS:${family}_${isa}>)
    endif()
  endforeach()
endfunction()
