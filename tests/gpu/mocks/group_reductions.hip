// The exchanges of gpu/wave/group.h, each in a kernel of its own.
#include "gpu/wave/group.h"

using namespace jrx::gpu;

extern "C" __global__ void largest_int(int* values) {
  values[threadIdx.x] = group_reduce<16>(values[threadIdx.x], Larger{});
}

extern "C" __global__ void sum_float(float* values) {
  values[threadIdx.x] = group_reduce<16>(values[threadIdx.x], Plus{});
}

extern "C" __global__ void sum_double(double* values) {
  values[threadIdx.x] = group_reduce<16>(values[threadIdx.x], Plus{});
}

extern "C" __global__ void broadcast(float* values, int lane) {
  values[threadIdx.x] = wave_broadcast(values[threadIdx.x], lane);
}
