#include "gpu/det/tiles.h"

namespace jrx::gpu {

Status launch_det_tiles(TypeTag<Complex<float>>, const DetProblem& problem, const Limits& limits,
                        void* stream) {
  using namespace tiles;
  using E = Complex<float>;
  // Panels of 32 bytes would repeat too much arithmetic.
  return launch_first_fit<Square<E, 8, 4>, Square<E, 16, 4>, Square<E, 24, 8>, Square<E, 32, 16>,
                          Square<E, 48, 16, 2>, Square<E, 64, 32, 2>, Square<E, 96, 32, 4>,
                          Square<E, 128, 32, 8>>(problem, limits, stream);
}

}  // namespace jrx::gpu
