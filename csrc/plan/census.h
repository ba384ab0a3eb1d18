// Counts the calls that each kernel has served, so that a test can prove which one ran.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace jrx {

enum class Kernel {
  kDetFormula,    // CPU: `det` alone at orders 2 and 3
  kDetRegisters,  // a matrix a SIMD lane or GPU thread, held in registers
  kDetLanes,      // CPU: a matrix a SIMD lane, held in cache
  kDetBlocked,    // CPU: vectors run along the rows of one matrix
  kDetComplete,   // CPU: complete pivoting, for the cofactors of a singular matrix
  kDetRows,       // GPU: a row a lane
  kDetLds,        // GPU: a block a matrix
  kSum,
  kConvWide,       // CPU: lanes run along the result's channels, within a group
  kConvThin,       // CPU: lanes run along the channels that are summed
  kConvGrouped,    // CPU: a vector holds several small groups
  kConvDepthwise,  // CPU: a lane is a group
  kConvDirect,     // GPU: operands come straight from memory
  kConvTiled,      // GPU: an implicit matrix product, tiled in LDS
  kCount,
};

void count_call(Kernel kernel);

std::map<std::string, int64_t> kernel_calls();

}  // namespace jrx
