// The FFI targets of the factorisations and solves. All buffers of a call share their batch axes.
#pragma once

#include <string_view>

#include "ffi/buffers.h"
#include "plan/solve.h"

namespace jrx {

// Gives the factors [..., n, n], and the pivots and the permutation, both int32 [..., n].
struct LuTarget {
  static constexpr char kName[] = "jax_rocm_ext_lu_v1";

  static auto signature() {
    using Buffer = ffi::AnyBuffer;
    return ffi::Ffi::Bind().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>().Ret<Buffer>();
  }

  static Status decode(SolveProblem& problem, ffi::AnyBuffer matrices,
                       ffi::Result<ffi::AnyBuffer> factors, ffi::Result<ffi::AnyBuffer> pivots,
                       ffi::Result<ffi::AnyBuffer> permutation);
};

struct CholeskyTarget {
  static constexpr char kName[] = "jax_rocm_ext_cholesky_v1";

  static auto signature() {
    return ffi::Ffi::Bind()
        .Arg<ffi::AnyBuffer>()
        .Ret<ffi::AnyBuffer>()
        .Attr<std::string_view>("reads")
        .Attr<bool>("upper");
  }

  // `reads` is lower, upper or both.
  static Status decode(SolveProblem& problem, ffi::AnyBuffer matrices,
                       ffi::Result<ffi::AnyBuffer> factors, std::string_view reads, bool upper);
};

// Takes matrices [..., n, n] and right-hand sides [..., n, count].
struct SolveTarget {
  static constexpr char kName[] = "jax_rocm_ext_solve_v1";

  static auto signature() {
    return ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>();
  }

  static Status decode(SolveProblem& problem, ffi::AnyBuffer matrices, ffi::AnyBuffer sides,
                       ffi::Result<ffi::AnyBuffer> solutions);
};

// The same for matrices that are factors. Those of an LU have their pivots as a third operand.
struct SubstituteTarget {
  static constexpr char kName[] = "jax_rocm_ext_substitute_v1";

  static auto signature() {
    return ffi::Ffi::Bind()
        .Arg<ffi::AnyBuffer>()
        .Arg<ffi::AnyBuffer>()
        .RemainingArgs()
        .Ret<ffi::AnyBuffer>()
        .Attr<std::string_view>("factors")
        .Attr<bool>("transposed")
        .Attr<bool>("conjugated")
        .Attr<bool>("by_rows");
  }

  // `factors` is lower, upper, unit_lower, unit_upper, cholesky_lower, cholesky_upper or lu. It is
  // the matrix that they stand for that is `transposed` or `conjugated`. With `by_rows`, the sides
  // are [..., count, n].
  static Status decode(SolveProblem& problem, ffi::AnyBuffer matrices, ffi::AnyBuffer sides,
                       ffi::RemainingArgs pivots, ffi::Result<ffi::AnyBuffer> solutions,
                       std::string_view factors, bool transposed, bool conjugated, bool by_rows);
};

template <class Exports>
void define(TypeTag<SolveProblem>, Exports& exports) {
  exports.template add_target<LuTarget>();
  exports.template add_target<CholeskyTarget>();
  exports.template add_target<SolveTarget>();
  exports.template add_target<SubstituteTarget>();
}

}  // namespace jrx
