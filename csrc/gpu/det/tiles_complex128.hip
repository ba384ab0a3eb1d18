#include "gpu/det/tiles.h"

namespace jrx::gpu {

Status launch_det_tiles(TypeTag<Complex<double>>, const DetProblem& problem, const Limits& limits,
                        void* stream) {
  using namespace tiles;
  using E = Complex<double>;
  // A tile of 24 would take too much LDS for 8 waves, or have too few multiply-adds.
  return launch_first_fit<Square<E, 8, 4>, Square<E, 16, 8, 1, 2>, Square<E, 32, 16, 2, 2>,
                          Square<E, 48, 16, 4, 2>, Square<E, 64, 32, 4, 2>,
                          Square<E, 96, 32, 8, 2>>(problem, limits, stream);
}

}  // namespace jrx::gpu
