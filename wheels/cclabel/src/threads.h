// What one GPU thread does in each kernel. No thread waits for or shares memory with its block, so
// this also compiles for the host, where the tests run the threads in any order.
//
// Each set pixel is a node of a union-find forest. A parent is never later than its child, so a
// component's root is its first pixel, and its label is the number of roots up to there.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define CCLABEL_DEVICE __device__ __forceinline__
#else
#define CCLABEL_DEVICE inline
#endif

namespace cclabel {

// Pixels whose roots one thread counts, and counts that one thread sums. Mirrored in _cuda.py.
constexpr int kGroup = 32;

// The one argument of every kernel. Mirrored in _cuda.py.
struct Job {
  int64_t threads;
  const uint8_t* mask;
  int32_t* parents;  // Positions within the image, or -1 for background.
  int32_t* labels;
  int64_t width;
  int64_t pixels;  // Of one image.
  int64_t connectivity;
  // Two levels of the tree that sums the roots, and how many entries each has for one image.
  int32_t* fine;
  int64_t fine_count;
  int32_t* coarse;
  int64_t coarse_count;
};

#ifdef __CUDACC__
CCLABEL_DEVICE int32_t Load(const int32_t* at) { return *static_cast<const volatile int32_t*>(at); }
CCLABEL_DEVICE void Store(int32_t* at, int32_t value) {
  *static_cast<volatile int32_t*>(at) = value;
}
CCLABEL_DEVICE int32_t CompareAndSwap(int32_t* at, int32_t expected, int32_t value) {
  return atomicCAS(at, expected, value);
}
#else
inline int32_t Load(const int32_t* at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
inline void Store(int32_t* at, int32_t value) { __atomic_store_n(at, value, __ATOMIC_RELAXED); }
inline int32_t CompareAndSwap(int32_t* at, int32_t expected, int32_t value) {
  return __sync_val_compare_and_swap(at, expected, value);
}
#endif

// Halves the path on the way. That needs no atomic: it only ever gives a node that is not a root
// another of its ancestors, and only roots are ever joined.
CCLABEL_DEVICE int32_t Root(int32_t* parents, int32_t node) {
  for (;;) {
    const int32_t parent = Load(parents + node);
    const int32_t grandparent = Load(parents + parent);
    if (parent == grandparent) return parent;
    Store(parents + node, grandparent);
    node = grandparent;
  }
}

CCLABEL_DEVICE void Join(int32_t* parents, int32_t a, int32_t b) {
  while ((a = Root(parents, a)) != (b = Root(parents, b))) {
    const int32_t later = a > b ? a : b, earlier = a > b ? b : a;
    if (CompareAndSwap(parents + later, later, earlier) == later) return;
  }
}

// A thread per pixel. Points it at the start of its run, or of the run's part in its group.
CCLABEL_DEVICE void Start(const Job& job, int64_t thread) {
  const int32_t pixel = int32_t(thread % job.pixels);
  const int32_t room = pixel % int32_t(job.width) % kGroup;
  int32_t back = 0;
  while (job.mask[thread] && back < room && job.mask[thread - back - 1]) ++back;
  job.parents[thread] = job.mask[thread] ? pixel - back : -1;
}

// A thread per pixel. Joins it to the neighbours before it, except where another thread is sure to
// make an equivalent link.
CCLABEL_DEVICE void Merge(const Job& job, int64_t thread) {
  const uint8_t* const here = job.mask + thread;
  if (!*here) return;
  const int32_t pixel = int32_t(thread % job.pixels), width = int32_t(job.width), x = pixel % width;
  int32_t* const parents = job.parents + (thread - pixel);
  const bool left = x > 0 && here[-1];
  if (left && x % kGroup == 0) Join(parents, pixel, pixel - 1);
  if (pixel < width) return;

  const uint8_t* const above = here - width;
  const bool above_left = x > 0 && above[-1];
  if (*above) {
    if (!(left && above_left)) Join(parents, pixel, pixel - width);
  } else if (job.connectivity == 8) {
    if (above_left && !left) Join(parents, pixel, pixel - width - 1);
    if (x + 1 < width && above[1] && !here[1]) Join(parents, pixel, pixel - width + 1);
  }
}

// The entries that an entry of the level above covers, as positions within the image's.
struct Group {
  CCLABEL_DEVICE Group(int64_t thread, int64_t groups, int64_t entries)
      : image_start(thread / groups * entries),
        begin(thread % groups * kGroup),
        end(begin + kGroup < entries ? begin + kGroup : entries) {}

  const int64_t image_start;
  const int64_t begin;
  const int64_t end;
};

// A thread per entry of `coarse`, the lowest level.
CCLABEL_DEVICE void CountRoots(const Job& job, int64_t thread) {
  const Group group(thread, job.coarse_count, job.pixels);
  int32_t roots = 0;
  for (int64_t i = group.begin; i < group.end; ++i)
    roots += job.parents[group.image_start + i] == i;
  job.coarse[thread] = roots;
}

// A thread per entry of `coarse`.
CCLABEL_DEVICE void SumCounts(const Job& job, int64_t thread) {
  const Group group(thread, job.coarse_count, job.fine_count);
  int32_t roots = 0;
  for (int64_t i = group.begin; i < group.end; ++i) roots += job.fine[group.image_start + i];
  job.coarse[thread] = roots;
}

// The top level has one entry for an image, and no roots come before that.
CCLABEL_DEVICE int32_t RootsBefore(const Job& job, int64_t thread) {
  return job.coarse_count == 1 ? 0 : job.coarse[thread];
}

// A thread per entry of `coarse`, going down. Turns each count into the number of roots before it.
CCLABEL_DEVICE void SpreadCounts(const Job& job, int64_t thread) {
  const Group group(thread, job.coarse_count, job.fine_count);
  int32_t before = RootsBefore(job, thread);
  for (int64_t i = group.begin; i < group.end; ++i) {
    const int32_t own = job.fine[group.image_start + i];
    job.fine[group.image_start + i] = before;
    before += own;
  }
}

// A thread per entry of `coarse`, the lowest level.
CCLABEL_DEVICE void LabelRoots(const Job& job, int64_t thread) {
  const Group group(thread, job.coarse_count, job.pixels);
  int32_t label = RootsBefore(job, thread);
  for (int64_t i = group.begin; i < group.end; ++i) {
    if (job.parents[group.image_start + i] == i) job.labels[group.image_start + i] = ++label;
  }
}

// A thread per pixel.
CCLABEL_DEVICE void LabelOthers(const Job& job, int64_t thread) {
  if (!job.mask[thread]) {
    job.labels[thread] = 0;
    return;
  }
  const int32_t pixel = int32_t(thread % job.pixels);
  const int32_t root = Root(job.parents + (thread - pixel), pixel);
  if (root != pixel) job.labels[thread] = job.labels[thread - pixel + root];
}

// One thread of a grid, which takes several of the job's if the grid is smaller.
template <typename Kernel>
CCLABEL_DEVICE void Stride(Kernel kernel, const Job& job, int64_t thread, int64_t grid_size) {
  for (; thread < job.threads; thread += grid_size) kernel(job, thread);
}

}  // namespace cclabel

#define CCLABEL_FOR_EACH_KERNEL(X) \
  X(Start) X(Merge) X(CountRoots) X(SumCounts) X(SpreadCounts) X(LabelRoots) X(LabelOthers)
