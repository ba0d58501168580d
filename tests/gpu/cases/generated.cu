// Random kernels from generate.py. Each also runs on the host, over arrays that model what the checks must do. In a
// good run every array ends at the last element that its kernel touches; in a bad run some are cut short. The results
// must equal the model's, and the runner compares the findings between modes.
#include "case.h"

#include <algorithm>
#include <numeric>

enum { BLOCKS = 2, THREADS = 48, N = 7, STEP = 3 };

// Past its size an array reads as zero and drops writes. `reach` is one more than the largest index that was used.
template <class T> struct ModelArray {
    std::vector<T> values;
    int size = 0, reach = 0;
    T discarded = 0;

    T &at(int index)
    {
        reach = std::max(reach, index + 1);
        return index < size ? values[index] : (discarded = 0);
    }
};

template <class T> struct ModelPointer {
    ModelArray<T> *array;
    int offset = 0;

    T &operator[](int index) const
    {
        return array->at(offset + index);
    }
    ModelPointer operator+(int distance) const
    {
        return {array, offset + distance};
    }
};

template <class T> using DevicePointer = T *;

template <template <class> class Pointer> struct Arrays {
    Pointer<unsigned> words;
    Pointer<uint8_t> bytes;
    Pointer<uint64_t> pairs;
    Pointer<unsigned> tile, loaded, marks, counts;
    int n, step;
};

static __device__ void add(unsigned *counter, unsigned value)
{
    atomicAdd(counter, value);
}

static void add(ModelPointer<unsigned> counter, unsigned value)
{
    counter[0] += value;
}

static __host__ __device__ unsigned folded(uint64_t value)
{
    return value + (value >> 32);
}

static __host__ __device__ int least(int a, int b)
{
    return a < b ? a : b;
}

// `loaded` comes from memory, not from a parameter. The tile's alignment is hidden, so that its loads stay apart.
static __device__ __forceinline__ Arrays<DevicePointer> prepared(Arrays<DevicePointer> arrays, unsigned **holder,
                                                                 int tile_size)
{
    arrays.loaded = *holder;
    arrays.tile = dynamic_shared<unsigned>() + unknown_zero();
#pragma unroll 1
    for (int i = threadIdx.x; i < tile_size; i += THREADS)
        arrays.tile[i] = i + 1;
    __syncthreads();
    return arrays;
}

struct Generated {
    const char *name;
    void (*kernel)(Arrays<DevicePointer> arrays, unsigned **holder, int tile_size, unsigned *hashes);
    unsigned (*model)(Arrays<ModelPointer> arrays, int t, int x, unsigned hash);
};

static std::vector<Generated> generated;

#ifdef __CUDA_ARCH__
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif
#define CALLED static __host__ __device__ __noinline__
#define INLINED static __host__ __device__ __forceinline__
#define UNPACK(arrays) [[maybe_unused]] auto [words, bytes, pairs, tile, loaded, marks, counts, n, step] = arrays
#define GENERATED_KERNEL(name, body)                                                                                  \
    extern "C" __global__ void name(Arrays<DevicePointer> arrays, unsigned **holder, int tile_size, unsigned *hashes) \
    {                                                                                                                 \
        hashes[thread_index()] =                                                                                      \
            body(prepared(arrays, holder, tile_size), thread_index(), blockIdx.x, thread_index());                    \
    }                                                                                                                 \
    static Generated registered_##name = generated.emplace_back(Generated{#name, name, body<Arrays<ModelPointer>>});

// The host's instances call host functions, and are never called on the device.
#pragma nv_diag_suppress 20011, 20013, 20014, 177, 550
#include "generated_kernels.inc"

struct Model {
    ModelArray<unsigned> words, tile, loaded, marks, counts;
    ModelArray<uint8_t> bytes;
    ModelArray<uint64_t> pairs;
    std::vector<unsigned> hashes;

    template <class F> void each_array(F visit)
    {
        visit(words), visit(bytes), visit(pairs), visit(tile), visit(loaded), visit(marks), visit(counts);
    }

    void run(const Generated &kernel)
    {
        each_array([](auto &array) {
            array.reach = 0;
            array.values.resize(array.size);
            std::iota(array.values.begin(), array.values.end(), 1);
        });
        marks.values.assign(marks.size, 0);
        hashes.clear();
        Arrays<ModelPointer> arrays = {{&words}, {&bytes}, {&pairs}, {&tile}, {&loaded}, {&marks}, {&counts}, N, STEP};
        for (int t = 0; t < BLOCKS * THREADS; t++)
            hashes.push_back(kernel.model(arrays, t, t / THREADS, t));
    }

    // How many elements past its end the worst array was touched.
    int overrun()
    {
        int most = 0;
        each_array([&](auto &array) { most = std::max(most, array.reach - array.size); });
        return most;
    }
};

// A zero that a fault reads changes later indices, so a cut may lead far past the end, where the padding ends and no
// check could suppress the access. Such cuts are tried again.
static Model fitted_model(const Generated &kernel, int bad, uint32_t seed)
{
    const int farthest = 256 / sizeof(uint64_t), largest = 12000;
    Model whole;
    whole.each_array([=](auto &array) { array.size = largest; });
    whole.run(kernel);
    CHECK(whole.overrun());
    whole.each_array([](auto &array) { array.size = std::max(array.reach, 1); });
    for (int attempt = 0; bad && attempt < 20; attempt++) {
        Model cut = whole;
        cut.each_array([&](auto &array) {
            seed = scramble(seed + 1);
            array.size = std::max<int>(array.size - (seed % 2 ? 1 + seed / 2 % 16 : 0), 1);
        });
        cut.run(kernel);
        if (cut.overrun() <= farthest)
            return cut;
    }
    whole.run(kernel);
    return whole;
}

static bool agrees_with_model(const Generated &kernel, const Model &model)
{
    unsigned *hashes = allocate<unsigned>(BLOCKS * THREADS), *loaded = counting<unsigned>(model.loaded.size);
    Arrays<DevicePointer> arrays = {counting<unsigned>(model.words.size),
                                    counting<uint8_t>(model.bytes.size),
                                    counting<uint64_t>(model.pairs.size),
                                    nullptr,
                                    nullptr,
                                    allocate<unsigned>(model.marks.size),
                                    counting<unsigned>(model.counts.size),
                                    N,
                                    STEP};
    unsigned **holder = upload<unsigned *>({loaded});
    kernel.kernel<<<BLOCKS, THREADS, model.tile.size * sizeof(unsigned)>>>(arrays, holder, model.tile.size, hashes);
    finish();
    return download(hashes, BLOCKS * THREADS) == model.hashes &&
           download(arrays.marks, model.marks.size) == model.marks.values &&
           download(arrays.counts, model.counts.size) == model.counts.values;
}

CASE(generated_kernels, differential)
{
    uint32_t seed = 0;
    for (const Generated &kernel : generated) {
        Model model = fitted_model(kernel, bad, scramble(++seed));
        if (model.overrun())
            printf("guilty %s\n", kernel.name);
        if (!agrees_with_model(kernel, model))
            printf("FAILED the results of %s differ from the model's\n", kernel.name);
    }
}
