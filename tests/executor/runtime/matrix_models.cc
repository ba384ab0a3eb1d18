// D = A B + C as each matrix instruction computes it.
//
// A layout says which lane and which register hold an element of a matrix, as AMD's matrix
// instruction calculator and NVIDIA's PTX manual have it. gpu/wave/matrix.h answers the opposite
// question, and the two share no code.
#include <matrix_models.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "numeric/narrow_float.h"
#include "runtime/device.h"
#include "runtime/fault.h"
#include "runtime/scheduler.h"

namespace executor {
namespace {

using jrx::Dtype;
using jrx::gpu::CoreFamily;

// Elements count through a lane's registers, the low half of each first.
struct Slot {
  int lane, element;
};

struct Layout {
  int lanes, m, n, k;
  Slot (*a)(int i, int k);
  Slot (*b)(int j, int k);
  Slot (*c)(int i, int j);
  bool repeats_operands = false;  // in the upper 16 lanes
  bool rounds_to_tf32 = false;
};

// v_mfma_f32_16x16x4_f32, v_mfma_f64_16x16x4_f64, and v_mfma_f32_16x16x16_f16 or _bf16
Slot mfma_operand(int line, int k) { return {16 * k + line, 0}; }
Slot mfma_narrow_operand(int line, int k) { return {16 * (k / 4) + line, k % 4}; }
Slot mfma_f32_result(int i, int j) { return {16 * (i / 4) + j, i % 4}; }
Slot mfma_f64_result(int i, int j) { return {16 * (i % 4) + j, i / 4}; }
constexpr Layout kMfmaF32{64, 16, 16, 4, mfma_operand, mfma_operand, mfma_f32_result};
constexpr Layout kMfmaF64{64, 16, 16, 4, mfma_operand, mfma_operand, mfma_f64_result};
constexpr Layout kMfmaNarrow{
    64, 16, 16, 16, mfma_narrow_operand, mfma_narrow_operand, mfma_f32_result};

// v_wmma_f32_16x16x16_f16 or _bf16, in a wave of 32
Slot rdna3_operand(int line, int k) { return {line, k}; }
Slot rdna3_result(int i, int j) { return {16 * i % 32 + j, i / 2}; }
Slot rdna4_operand(int line, int k) { return {16 * (k / 4 % 2) + line, 4 * (k / 8) + k % 4}; }
Slot rdna4_result(int i, int j) { return {16 * (i / 8) + j, i % 8}; }
constexpr Layout kWmmaRdna3{32, 16, 16, 16, rdna3_operand, rdna3_operand, rdna3_result, true};
constexpr Layout kWmmaRdna4{32, 16, 16, 16, rdna4_operand, rdna4_operand, rdna4_result};

// mma.sync.m8n8k4 for f64, and m16n8k16 for f16 or bf16. A lane is 4 groupID + threadID_in_group.
Slot mma_f64_operand(int line, int k) { return {4 * line + k, 0}; }
Slot mma_a(int i, int k) { return {4 * (i % 8) + k % 8 / 2, 4 * (k / 8) + 2 * (i / 8) + k % 2}; }
Slot mma_b(int j, int k) { return {4 * j + k % 8 / 2, 2 * (k / 8) + k % 2}; }
Slot mma_result(int i, int j) { return {4 * (i % 8) + j / 2, 2 * (i / 8) + j % 2}; }
constexpr Layout kMmaF64{32, 8, 8, 4, mma_f64_operand, mma_f64_operand, mma_result};
constexpr Layout kMmaNarrow{32, 16, 8, 16, mma_a, mma_b, mma_result};

// mma.sync.m16n8k8 for tf32, after cvt.rna on each operand
Slot tf32_a(int i, int k) { return {4 * (i % 8) + k % 4, 2 * (k / 4) + i / 8}; }
Slot tf32_b(int j, int k) { return {4 * j + k % 4, k / 4}; }
constexpr Layout kMmaTf32{32, 16, 8, 8, tf32_a, tf32_b, mma_result, false, true};

// To ten bits of fraction, with ties away from zero.
float to_tf32(float x) {
  if (std::isnan(x)) return x;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffu);
}

const Layout* layout_of(CoreFamily family, Dtype dtype) {
  const bool narrow = size_of(dtype) == 2, wide = dtype == Dtype::kF64;
  switch (family) {
    case CoreFamily::kCdna:
      return narrow ? &kMfmaNarrow : wide ? &kMfmaF64 : &kMfmaF32;
    case CoreFamily::kRdna3:
      return narrow ? &kWmmaRdna3 : nullptr;
    case CoreFamily::kRdna4:
      return narrow ? &kWmmaRdna4 : nullptr;
    case CoreFamily::kNvidia:
      return narrow ? &kMmaNarrow : wide ? &kMmaF64 : &kMmaTf32;
    default:
      return nullptr;
  }
}

// One lane's part in an instruction.
struct Operands {
  const Layout& layout;
  const void *a, *b;
  void* c;
};

float widen(jrx::Half x) { return jrx::from_half<float>(static_cast<uint32_t>(x)); }
float widen(jrx::Bfloat x) { return jrx::from_bfloat<float>(static_cast<uint32_t>(x)); }
float widen(float x) { return x; }
double widen(double x) { return x; }

// Each sum is a chain of fused multiply-adds in ascending k.
template <class T>
void multiply(std::span<void* const> parts) {
  using Sum = decltype(widen(T{}));
  const auto lane = [&](int index) -> Operands& { return *static_cast<Operands*>(parts[index]); };
  const Layout& layout = lane(0).layout;
  const auto read = [&](const void* Operands::* matrix, Slot slot) {
    const auto in = [&](int index) {
      return static_cast<const T*>(lane(index).*matrix) + slot.element;
    };
    if (layout.repeats_operands && std::memcmp(in(slot.lane), in(slot.lane + 16), sizeof(T)) != 0) {
      throw Fault(
          text("lanes ", slot.lane, " and ", slot.lane + 16, " give WMMA different operands"));
    }
    const Sum value = widen(*in(slot.lane));
    return layout.rounds_to_tf32 ? Sum{to_tf32(value)} : value;
  };

  Sum a[16][16], b[16][16];
  for (int k = 0; k < layout.k; ++k) {
    for (int i = 0; i < layout.m; ++i) a[i][k] = read(&Operands::a, layout.a(i, k));
    for (int j = 0; j < layout.n; ++j) b[j][k] = read(&Operands::b, layout.b(j, k));
  }
  for (int i = 0; i < layout.m; ++i) {
    for (int j = 0; j < layout.n; ++j) {
      const Slot slot = layout.c(i, j);
      Sum& sum = static_cast<Sum*>(lane(slot.lane).c)[slot.element];
      for (int k = 0; k < layout.k; ++k) sum = std::fma(a[i][k], b[j][k], sum);
    }
  }
}

}  // namespace

CoreFamily core_family() {
  return settings.cores.value_or(settings.wave == 64 ? CoreFamily::kCdna : CoreFamily::kNvidia);
}

void multiply_matrices(CoreFamily family, Dtype dtype, const void* a, const void* b, void* c) {
  const void* site = __builtin_return_address(0);
  const Layout* layout = layout_of(family, dtype);
  if (layout == nullptr) stop_launch("these matrix cores lack the type", site);
  Operands operands{*layout, a, b, c};
  const auto apply = jrx::visit_floats(
      dtype, [](auto stored, auto) { return &multiply<typename decltype(stored)::Type>; });
  join_product(layout->lanes, &operands, apply, site);
}

}  // namespace executor
