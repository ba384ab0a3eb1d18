#include "gpu/det/tiles.h"

namespace jrx::gpu {

Status launch_det_tiles(TypeTag<double>, const DetProblem& problem, const Limits& limits,
                        void* stream) {
  using namespace tiles;
  using E = double;
  // A tile of 48 would take too much LDS for 8 waves, or have too few multiply-adds.
  return launch_first_fit<Square<E, 8, 4>, Square<E, 12, 4>, Square<E, 16, 8, 1, 4>,
                          Square<E, 24, 8>, Square<E, 32, 16, 1, 4>, Square<E, 64, 32, 2, 4>,
                          Square<E, 96, 32, 4, 4>, Square<E, 128, 32, 8, 4>>(problem, limits,
                                                                             stream);
}

}  // namespace jrx::gpu
