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
      if(OPDOCK_NEON_EMULATE_AVX512 AND isa MATCHES "^avx512")
        target_compile_definitions(${family}_${isa} PRIVATE OPDOCK_EMULATE_AVX512)
      endif()
      if(OPDOCK_NEON_EMULATE_AVX512 AND "${family}_${isa}" MATCHES "^(quantized|packed|movement).*_avx512")
        # Optimizing SIMDe's byte shuffles in every unrolled tile would take many minutes.
        target_compile_options(${family}_${isa} PRIVATE -O0)
      endif()
      target_sources(opdock_neon PRIVATE $<TARGET_OBJECTS:${family}_${isa}>)
    endif()
  endforeach()
endfunction()
