#pragma once

#include <string>
#include <vector>

namespace opdock {

/// The instruction sets that micro-kernels are compiled for. Each one has the instructions of those
/// before it on its architecture, except that AVX-512 need not come with AVX-VNNI.
enum class Isa { portable, neon, neon_dot, neon_i8mm, avx2, avx_vnni, avx512, avx512_vnni };

/// The name that users see, such as "avx512-vnni".
const char* isa_name(Isa isa);

/// The sets that this processor runs, weakest first.
std::vector<Isa> supported_isas();

/// The set that weights and kernels made from now on use. At first it is the best supported one.
Isa active_isa();

/// Whether the processor computes on vectors of float16, and the active set is not `portable`.
bool has_half_vectors();

/// Makes the named set the active one. Throws std::invalid_argument if it cannot run here.
void select_isa(const std::string& name);

}  // namespace opdock
