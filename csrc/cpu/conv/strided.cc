#include "cpu/conv/strided.h"

#include <algorithm>
#include <utility>

namespace jrx::cpu::conv {

void copy_strided(const Copier& copier, Strided sizes, const void* from, Strided from_strides,
                  void* to, Strided to_strides) {
  struct Axis {
    int64_t size = 1, from = 1, to = 1;
  };
  // Takes the longest axis that suits out of the loops below.
  const auto take = [&](auto suits) {
    int best = -1;
    for (int i = 0; i < 4; ++i) {
      if (suits(i) && sizes[i] > (best < 0 ? 1 : sizes[best])) best = i;
    }
    if (best < 0) return Axis{};
    return Axis{std::exchange(sizes[best], 1), from_strides[best], to_strides[best]};
  };
  const Axis along = take([&](int i) { return from_strides[i] == 1; });
  const bool straight = along.size > 1 && along.to == 1;
  const Axis across = take([&](int i) { return straight || to_strides[i] == 1; });

  Copy copy{nullptr,    nullptr,     across.size,
            along.size, across.from, straight ? across.to : along.to};
  for (int64_t a = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        for (int64_t d = 0; d < sizes[3]; ++d) {
          copy.from = advanced(from, offset_of({a, b, c, d}, from_strides), copier.from_bytes);
          copy.to = advanced(to, offset_of({a, b, c, d}, to_strides), copier.to_bytes);
          (straight ? copier.straight : copier.transposed)(copy);
        }
      }
    }
  }
}

}  // namespace jrx::cpu::conv
