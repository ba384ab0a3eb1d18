// Decodes calls of the determinants and the Pfaffians. Their kernels take too long to compile with
// sanitizers.
#include <algorithm>
#include <string>

#include "arrays.h"
#include "ffi/det.h"
#include "ffi/outputs.h"
#include "ffi/pfaffian.h"
#include "targets.h"

namespace fuzz {
namespace {

class Results {
 public:
  // Some of them, in any order.
  Results(Input& input, Arrays& arrays, ffi::DataType type, const Numbers& shape,
          const jrx::OutputNames& own_names) {
    std::vector<std::string_view> left{"sign", own_names.logarithm, own_names.value, "workspace"};
    left.push_back(
        input.one_of<std::string_view>({"inverse", own_names.log_gradient, "cofactors"}));
    for (int64_t count = input.between(1, 5); count > 0; --count) {
      const auto name = left.begin() + input.between(0, left.size() - 1);
      const bool is_matrix =
          *name == "inverse" || *name == own_names.log_gradient || *name == "cofactors";
      const Numbers own(shape.begin(), shape.end() - (is_matrix ? 0 : 2));
      const ffi::DataType own_type = *name == own_names.logarithm ? ffi::ToReal(type) : type;
      Array& array =
          *name == "workspace" ? arrays.add_workspace() : arrays.add_result(own_type, own);
      arrays_.push_back(&array);
      buffers_.push_back(&array.raw);
      names += (names.empty() ? "" : ",") + std::string(*name);
      if (!input.spoils()) left.erase(name);
    }
    if (input.spoils()) names[input.between(0, names.size() - 1)] = input.between(0, 127);
    if (input.spoils()) names += input.one_of({",", ",det", "_t"});
    types_.assign(buffers_.size(), XLA_FFI_RetType_BUFFER);
    list_ = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, std::ssize(types_), types_.data(), buffers_.data()};
  }

  ffi::RemainingRets list() const { return {&list_, 0}; }

  // Whether a kernel may write so many bytes there.
  bool have_room(const void* data, double bytes) const {
    return data == nullptr || std::ranges::any_of(arrays_, [&](const Array* array) {
             return array->raw.data == data && array->bytes() == bytes;
           });
  }

  std::string names;

 private:
  std::vector<const Array*> arrays_;
  std::vector<void*> buffers_;
  std::vector<XLA_FFI_RetType> types_;
  XLA_FFI_Rets list_;
};

}  // namespace

void fuzz_det(Input& input) {
  ++dets.drawn;
  Numbers shape(input.between(0, 4));
  for (int64_t& size : shape) size = input.one_in(8) ? 0 : input.size();
  const int64_t n = input.size();
  shape.insert(shape.end(), {n, n});
  const ffi::DataType type = input.one_of({ffi::F32, ffi::F64, ffi::C64, ffi::C128});

  Arrays arrays(input);
  const Array& matrices = arrays.add_operand(type, shape);
  const bool is_pfaffian = input.one_in(2);
  const Results results(input, arrays, type, shape,
                        is_pfaffian ? jrx::OutputNames{"logabspf", "pf", "log_gradient"}
                                    : jrx::OutputNames{"logabsdet", "det", "inverse_t"});
  arrays.place();
  jrx::PfaffianProblem p;
  const jrx::Status status =
      is_pfaffian
          ? jrx::PfaffianTarget::decode(p, matrices.buffer(), results.list(), results.names, true)
          : jrx::DetTarget::decode(p, matrices.buffer(), results.list(), results.names);
  if (!arrays.judge(status, n <= 32768 && !(is_pfaffian && n % 2))) return;
  REQUIRE(!is_pfaffian || p.n % 2 == 0);
  ++dets.accepted;

  const double scalars = static_cast<double>(p.batch) * size_of(p.dtype);
  REQUIRE(p.n >= 1 && p.n <= jrx::kMaxOrder && scalars * p.n * p.n == matrices.bytes());
  REQUIRE(p.batch == 0 || p.sign || p.logabsdet || p.det || p.inverse ||
          results.names == "workspace");
  REQUIRE(results.have_room(p.sign, scalars) && results.have_room(p.det, scalars));
  REQUIRE(results.have_room(p.logabsdet, is_complex(p.dtype) ? scalars / 2 : scalars));
  REQUIRE(results.have_room(p.inverse, matrices.bytes()));
  REQUIRE(p.workspace_bytes == 0 ||
          (p.workspace && results.have_room(p.workspace, p.workspace_bytes)));
}

void fuzz_interleaved_det(Input& input) {
  ++dets.drawn;
  const int64_t groups = input.one_in(8) ? 0 : input.size(), n = input.between(1, 4);
  const int64_t width = input.one_in(8) ? 0 : input.size();
  const ffi::DataType type = input.one_of({ffi::F32, ffi::F64, ffi::C64, ffi::C128});

  Arrays arrays(input);
  const Array& matrices = arrays.add_operand(type, {groups, n, n, width});
  const Array& det = arrays.add_result(type, {groups, width});
  arrays.place();
  jrx::DetProblem p;
  const jrx::Status status = jrx::InterleavedDetTarget::decode(p, matrices.buffer(), det.buffer());
  if (!arrays.judge(status, n == 2 || n == 3)) return;
  ++dets.accepted;

  const double scalars = static_cast<double>(p.batch) * size_of(p.dtype);
  REQUIRE((p.n == 2 || p.n == 3) && scalars * p.n * p.n == matrices.bytes());
  REQUIRE(scalars == det.bytes() && (p.batch == 0 || p.batch % p.interleaved == 0));
}

}  // namespace fuzz
