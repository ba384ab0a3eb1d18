#include "specimens.h"

#include <string>
#include <utility>

#include "../gpu/mocks/matrix_products.hip"
#include "gpu/runtime/api.h"
#include "gpu/wave/group.h"

namespace executor {
namespace {

using namespace jrx::gpu;

using Vector = int __attribute__((vector_size(16)));

struct Triple {
  int elements[3];
};

JRX_DEVICE int64_t global_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
JRX_DEVICE int* lds_integers() { return reinterpret_cast<int*>(dynamic_lds()); }

// Reverses each block's values through LDS.
template <bool kWithBarrier>
__global__ void reverse(Specimen s) {
  lds_integers()[threadIdx.x] = s.input[global_index()];
  if (kWithBarrier) __syncthreads();
  s.output[global_index()] = lds_integers()[blockDim.x - 1 - threadIdx.x];
}

__global__ void overwrite_while_others_read(Specimen s) {
  if (threadIdx.x == s.parameter) lds_integers()[0] = 1;
  __syncthreads();
  s.output[global_index()] = lds_integers()[0];
  if (threadIdx.x == s.parameter) lds_integers()[0] = 2;
}

__global__ void read_at(Specimen s) { s.output[global_index()] = s.input[s.parameter]; }
__global__ void write_at(Specimen s) { s.output[s.parameter] = 0; }
__global__ void write_operand(Specimen s) { *const_cast<int*>(s.input) = 0; }

// Microkernels a value behind for the next block to find.
__global__ void read_lds_at(Specimen s) {
  s.output[global_index()] = std::exchange(lds_integers()[s.parameter], 0);
}

__global__ void read_private_at(Specimen s) {
  int values[4] = {1, 2, 3, 4};
  const int* volatile hidden = values;
  s.output[global_index()] = hidden[s.parameter];
}

__global__ void copy_vectors_from(Specimen s) {
  reinterpret_cast<Vector*>(s.output)[global_index()] =
      reinterpret_cast<const Vector*>(s.input + s.parameter)[global_index()];
}

__global__ void copy_structs(Specimen s) {
  reinterpret_cast<Triple*>(s.output)[global_index()] =
      reinterpret_cast<const Triple*>(s.input)[global_index()];
}

template <class T>
__global__ void sum_groups_of_eight(Specimen s) {
  T sum = static_cast<T>(s.input[global_index()]);
  for (int bit = 1; bit < 8; bit *= 2) sum += shuffle_xor<8>(sum, bit);
  s.output[global_index()] = static_cast<int>(sum);
}

__global__ void broadcast_in_groups_of_eight(Specimen s) {
  s.output[global_index()] = shuffle<8>(s.input[global_index()], static_cast<int>(s.parameter));
}

// Meant to tell each run of 32 threads whether any of them holds a zero.
__global__ void assume_wave_of_32(Specimen s) {
  s.output[global_index()] = wave_any(s.input[global_index()] == 0);
}

__global__ void assume_wave_of_64(Specimen s) {
  s.output[global_index()] = shuffle<64>(s.input[global_index()], 0);
}

__global__ void exit_before_barrier(Specimen s) {
  if (threadIdx.x >= s.parameter) return;
  __syncthreads();
}

__global__ void barrier_in_each_branch(Specimen s) {
  if (threadIdx.x < s.parameter) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void shuffle_in_one_branch(Specimen s) {
  if (threadIdx.x < s.parameter) s.output[global_index()] = shuffle<8>(1, 0);
}

__global__ void shuffle_in_each_branch(Specimen s) {
  s.output[global_index()] = threadIdx.x < s.parameter ? shuffle<8>(1, 0) : shuffle<8>(2, 0);
}

// The values are the bits of a T. The parameter is the group's width.
template <class T, class Combine, int kGroup = 32>
__global__ void reduce(Specimen s) {
  if constexpr (kGroup > 1) {
    if (s.parameter < kGroup) return reduce<T, Combine, kGroup / 2>(s);
  }
  reinterpret_cast<T*>(s.output)[global_index()] =
      group_reduce<kGroup>(reinterpret_cast<const T*>(s.input)[global_index()], Combine{});
}

// The threads with a positive value add to their group's sum that of the lane that the sum names.
// All then meet in a shuffle of 32, which keeps each value where it is, and in a barrier.
template <int kGroup>
__global__ void reduce_where_positive(Specimen s) {
  int value = s.input[global_index()];
  if (value > 0) {
    const int sum = group_reduce<kGroup, true>(value, Plus{});
    value = sum + shuffle<kGroup, true>(value, sum % kGroup);
  }
  s.output[global_index()] = shuffle<32>(value, threadIdx.x % 32);
  __syncthreads();
}

// The threads below the parameter read the lane that their value names.
__global__ void broadcast_in_wave(Specimen s) {
  if (threadIdx.x >= s.parameter) return;
  const double value = wave_broadcast(1001.0 * threadIdx.x, s.input[global_index()]);
  s.output[global_index()] = static_cast<int>(value);
}

// The values are the bits of as many C as the parameter says, then of the A, then of the B.
template <class T>
__global__ void multiply(Specimen s) {
  const int count = static_cast<int>(s.parameter), elements = 256 * count;
  const auto* const given = reinterpret_cast<const SumOf<T>*>(s.input);
  auto* const c = reinterpret_cast<SumOf<T>*>(s.output);
  for (int e = threadIdx.x; e < elements; e += blockDim.x) c[e] = given[e];
  __syncthreads();
  const T* const a = reinterpret_cast<const T*>(given + elements);
  products::multiply(a, a + elements, c, count);
}

// The threads below the parameter multiply matrices that hold their values.
__global__ void multiply_own_values(Specimen s) {
  with_matrix_cores<jrx::Half>([&](auto cores) {
    using Cores = decltype(cores);
    const jrx::Half own[Cores::kLeft] = {static_cast<jrx::Half>(s.input[global_index()])};
    const jrx::Half zeros[Cores::kRight] = {};
    float sums[Cores::kSums] = {};
    if (threadIdx.x < s.parameter) Cores::multiply_add(own, zeros, sums);
  });
}

// Tells the forms apart.
template <class T>
__global__ void describe_cores(Specimen s) {
  with_matrix_cores<T>([&](auto cores) {
    using Cores = decltype(cores);
    s.output[0] = Cores::kLanes;
    s.output[1] = Cores::kDepth;
    s.output[2] = Cores::sum(16, 1).row;
  });
}

// Writes down the order in which the threads ran. The last element counts them, from the poison.
__global__ void record_order(Specimen s) {
  s.output[++s.output[gridDim.x * blockDim.x]] = static_cast<int>(global_index());
}

__global__ void idle(Specimen) {}

template <int kThreads>
__global__ void __launch_bounds__(kThreads) idle_within(Specimen) {}

constexpr std::pair<std::string_view, void (*)(Specimen)> kSpecimens[] = {
    {"reverse", reverse<true>},
    {"reverse_without_barrier", reverse<false>},
    {"overwrite_while_others_read", overwrite_while_others_read},
    {"read_at", read_at},
    {"write_at", write_at},
    {"write_operand", write_operand},
    {"read_lds_at", read_lds_at},
    {"read_private_at", read_private_at},
    {"copy_vectors_from", copy_vectors_from},
    {"copy_structs", copy_structs},
    {"sum_ints", sum_groups_of_eight<int>},
    {"sum_floats", sum_groups_of_eight<float>},
    {"sum_doubles", sum_groups_of_eight<double>},
    {"broadcast_in_groups_of_eight", broadcast_in_groups_of_eight},
    {"assume_wave_of_32", assume_wave_of_32},
    {"assume_wave_of_64", assume_wave_of_64},
    {"exit_before_barrier", exit_before_barrier},
    {"barrier_in_each_branch", barrier_in_each_branch},
    {"shuffle_in_one_branch", shuffle_in_one_branch},
    {"shuffle_in_each_branch", shuffle_in_each_branch},
    {"largest_int32", reduce<int, Larger>},
    {"largest_uint32", reduce<unsigned, Larger>},
    {"largest_uint64", reduce<uint64_t, Larger>},
    {"sum_float32", reduce<float, Plus>},
    {"sum_float64", reduce<double, Plus>},
    {"reduce_2_where_positive", reduce_where_positive<2>},
    {"reduce_4_where_positive", reduce_where_positive<4>},
    {"reduce_8_where_positive", reduce_where_positive<8>},
    {"reduce_16_where_positive", reduce_where_positive<16>},
    {"reduce_32_where_positive", reduce_where_positive<32>},
    {"broadcast_in_wave", broadcast_in_wave},
    {"multiply_float16", multiply<jrx::Half>},
    {"multiply_bfloat16", multiply<jrx::Bfloat>},
    {"multiply_float32", multiply<float>},
    {"multiply_float64", multiply<double>},
    {"describe_cores_float16", describe_cores<jrx::Half>},
    {"describe_cores_bfloat16", describe_cores<jrx::Bfloat>},
    {"describe_cores_float32", describe_cores<float>},
    {"describe_cores_float64", describe_cores<double>},
    {"multiply_own_values", multiply_own_values},
    {"record_order", record_order},
    {"idle", idle},
    {"idle_within_128", idle_within<128>},
};

}  // namespace

jrx::Status launch_specimen(std::string_view name, Specimen arguments, int64_t blocks, int threads,
                            int lds_bytes, void* stream) {
  for (const auto& [known, kernel] : kSpecimens) {
    if (known == name) return launch(kernel, {blocks, threads, lds_bytes}, stream, arguments);
  }
  return jrx::Status::invalid("no specimen is named " + std::string(name));
}

}  // namespace executor
