#include "gpu/det/tiles.h"

namespace jrx::gpu {

Status launch_det_tiles(TypeTag<float>, const DetProblem& problem, const Limits& limits,
                        void* stream) {
  using namespace tiles;
  using E = float;
  // At n = 16, four threads would take too much LDS for 16 waves.
  return launch_first_fit<Square<E, 12, 4>, Square<E, 16, 8>, Square<E, 24, 8>, Square<E, 32, 8>,
                          Square<E, 48, 16>, Square<E, 64, 32>, Square<E, 96, 32, 2>,
                          Square<E, 128, 32, 4>>(problem, limits, stream);
}

}  // namespace jrx::gpu
