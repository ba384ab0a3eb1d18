#include "specimens.h"

#include <string>
#include <utility>

#include "gpu/runtime/api.h"
#include "gpu/wave/shuffle.h"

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
