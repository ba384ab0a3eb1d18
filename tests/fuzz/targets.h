// Each target makes one call from its input, and aborts if anything is wrong.
#pragma once

#include "input.h"

namespace fuzz {

void fuzz_det(Input& input);
void fuzz_interleaved_det(Input& input);
void fuzz_lu(Input& input);
void fuzz_cholesky(Input& input);
void fuzz_solve(Input& input);
void fuzz_substitute(Input& input);
void fuzz_sum(Input& input);
void fuzz_conv(Input& input);

// How far the calls got. The fuzzer prints this as it ends.
struct Tally {
  int64_t drawn = 0, accepted = 0, computed = 0;
};

inline Tally dets, solves, sums, convolutions;

}  // namespace fuzz
