// Kernels whose addresses depend on data: index arrays, loaded pointers, local arrays and real calls.
#include "bench.h"

#include <vector>

__global__ void gather(float *out, const float *table, const int *indices, int n)
{
    int i = thread_index();
    if (i < n)
        out[i] = table[indices[i]];
}

BENCHMARK(kernels, gather)
{
    const int n = 16 << 20;
    auto table = random_reals(n, 1);
    auto indices = random_below(n, n, 2);
    DeviceArray<float> out(n);
    measure(out, [&] { gather<<<blocks_for(n), 256>>>(out, table, indices, n); });
}

// Rows of 1 to 31 entries, 16 on average, near the diagonal.
struct SparseRows {
    DeviceArray<int> starts, columns;
};

SparseRows sparse_rows(int rows)
{
    auto starts = generate<int>(rows + 1, [] __device__(int row) { return 16 * row + scramble(row) % 16; });
    auto columns =
        generate<int>(16 * (rows + 1), [=] __device__(int i) { return (i / 16 + scramble(i) % 4096) % rows; });
    return {std::move(starts), std::move(columns)};
}

__global__ void spmv(float *y, const int *starts, const int *columns, const float *values, const float *x, int rows)
{
    int row = thread_index();
    if (row >= rows)
        return;
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; i++)
        sum += values[i] * x[columns[i]];
    y[row] = sum;
}

BENCHMARK(kernels, spmv_csr)
{
    const int rows = 3 << 20;
    SparseRows matrix = sparse_rows(rows);
    auto values = random_reals(matrix.columns.count, 1), x = random_reals(rows, 2);
    DeviceArray<float> y(rows);
    measure(y, [&] { spmv<<<blocks_for(rows), 256>>>(y, matrix.starts, matrix.columns, values, x, rows); });
}

struct Graph {
    int vertices;
    const int *starts, *neighbours, *distances;
    int *improved;
};

// The arrays are reached through a structure in device memory.
__global__ void relax_edges(const Graph *graph)
{
    int vertex = thread_index();
    if (vertex >= graph->vertices)
        return;
    for (int edge = graph->starts[vertex]; edge < graph->starts[vertex + 1]; edge++) {
        int other = graph->neighbours[edge], distance = graph->distances[vertex] + 1;
        if (distance < graph->distances[other])
            atomicMin(&graph->improved[other], distance);
    }
}

BENCHMARK(kernels, graph_relaxation)
{
    const int n = 2 << 20;
    SparseRows edges = sparse_rows(n);
    auto distances = random_below(n, 1000, 1), improved = random_below(n, 1000, 1);
    Graph host = {n, edges.starts, edges.columns, distances, improved};
    DeviceArray<Graph> graph(1);
    CHECK(cudaMemcpy(graph, &host, sizeof host, cudaMemcpyHostToDevice));
    measure(improved, [&] { relax_edges<<<blocks_for(n), 256>>>(graph); });
}

__global__ void lennard_jones(double *energies, const double3 *atoms, const int *neighbours, int n, int per_atom)
{
    int i = thread_index();
    double3 self = atoms[i];
    double energy = 0;
    for (int j = 0; j < per_atom; j++) {
        double3 other = atoms[neighbours[j * n + i]];
        double dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        double squared = dx * dx + dy * dy + dz * dz + 0.01;
        if (squared < 0.5) {
            double sixth = 1 / (squared * squared * squared);
            energy += sixth * (sixth - 1);
        }
    }
    energies[i] = energy;
}

BENCHMARK(kernels, neighbour_list_double)
{
    const int n = 1 << 20, per_atom = 48;
    auto atoms = random_reals<double>(3 * n, 1);
    auto neighbours = generate<int>(n * per_atom, [=] __device__(int i) { return (i + scramble(i) % 256) % n; });
    DeviceArray<double> energies(n);
    measure(energies,
            [&] { lennard_jones<<<n / 256, 256>>>(energies, (double3 *)atoms.data, neighbours, n, per_atom); });
}

__global__ void lower_bounds(int *places, const int *sorted, int size, const int *keys)
{
    int key = keys[thread_index()], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    places[thread_index()] = low;
}

BENCHMARK(kernels, binary_search)
{
    const int size = 1 << 20, n = 8 << 20;
    auto sorted = generate<int>(size, [] __device__(int i) { return 4 * i + scramble(i) % 4; });
    auto keys = random_below(n, 4 * size, 1);
    DeviceArray<int> places(n);
    measure(places, [&] { lower_bounds<<<n / 256, 256>>>(places, sorted, size, keys); });
}

__global__ void hash_insert(int *slots, unsigned mask, const int *keys, int *copies)
{
    int key = keys[thread_index()] + 1;
    for (unsigned slot = scramble(key) & mask;; slot = (slot + 1) & mask) {
        int found = atomicCAS(&slots[slot], 0, key);
        if (found == key)
            atomicAdd(&copies[key - 1], 1);
        if (found == 0 || found == key)
            return;
    }
}

BENCHMARK(kernels, hash_table)
{
    const int n = 8 << 20, distinct = 2 << 20;
    auto keys = random_below(n, distinct, 1);
    DeviceArray<int> slots(2 * distinct), copies(distinct);
    measure(copies, [&] { hash_insert<<<n / 256, 256>>>(slots, 2 * distinct - 1, keys, copies); });
}

struct Node {
    const Node *left, *right;
    int value;
};

__global__ void walk_lists(int *sums, const Node *nodes, int steps)
{
    const Node *node = &nodes[thread_index()];
    int sum = 0;
    for (int step = 0; step < steps; step++, node = node->left)
        sum += node->value;
    sums[thread_index()] = sum;
}

BENCHMARK(kernels, pointer_chase)
{
    const int n = 1 << 20, walkers = 1 << 18;
    DeviceArray<Node> nodes(n);
    Node *base = nodes;
    generate_kernel<<<n / 256, 256>>>(base, n, [=] __device__(unsigned i) {
        return Node{base + (i * 1664525 + 1013904223) % n, nullptr, int(i % 1000)};
    });
    DeviceArray<int> sums(walkers);
    measure(sums, [&] { walk_lists<<<walkers / 256, 256>>>(sums, nodes, 96); });
}

// A depth-first search with its stack in local memory, as in ray tracing.
__global__ void search_tree(int *sums, const Node *root)
{
    const Node *stack[32] = {root};
    int depth = 1, sum = 0;
    while (depth > 0) {
        const Node *node = stack[--depth];
        sum += node->value;
        if (!node->left)
            continue;
        unsigned choice = scramble(node->value + thread_index() / 4) % 16;
        if (choice < 9)
            stack[depth++] = node->left;
        if (choice > 6)
            stack[depth++] = node->right;
    }
    sums[thread_index()] = sum;
}

BENCHMARK(kernels, tree_traversal)
{
    const int n = (1 << 18) - 1, searches = 1 << 20;
    DeviceArray<Node> nodes(n);
    Node *base = nodes;
    generate_kernel<<<blocks_for(n), 256>>>(base, n, [=] __device__(int i) {
        return i < n / 2 ? Node{base + 2 * i + 1, base + 2 * i + 2, i} : Node{nullptr, nullptr, i};
    });
    DeviceArray<int> sums(searches);
    measure(sums, [&] { search_tree<<<searches / 256, 256>>>(sums, nodes); });
}

// Indexed by global position, as in a slab of a decomposed domain.
__global__ void smooth_slab(float *out, const float *in, size_t first)
{
    size_t i = first + 1 + thread_index();
    out[i] = (in[i - 1] + in[i] + in[i + 1]) / 3;
}

BENCHMARK(kernels, biased_pointers)
{
    const size_t n = 64 << 20, first = size_t(1) << 38;
    auto in = random_reals(n + 2, 1);
    DeviceArray<float> out(n + 2);
    measure(out, [&] { smooth_slab<<<n / 256, 256>>>(out.data - first, in.data - first, first); });
}

__global__ void add_batches(float *out, const float *const *batches, int per_block, int length)
{
    int i = thread_index();
    float sum = 0;
    for (int batch = blockIdx.y * per_block; batch < (blockIdx.y + 1) * per_block; batch++)
        sum += batches[batch][i];
    out[blockIdx.y * length + i] = sum;
}

BENCHMARK(kernels, pointer_array)
{
    const int count = 512, length = 1 << 18, per_block = 8;
    std::vector<DeviceArray<float>> arrays;
    std::vector<float *> pointers;
    for (int i = 0; i < count; i++) {
        arrays.push_back(random_reals(length, i));
        pointers.push_back(arrays.back());
    }
    DeviceArray<float *> batches(count);
    CHECK(cudaMemcpy(batches, pointers.data(), batches.bytes(), cudaMemcpyHostToDevice));
    DeviceArray<float> out(count / per_block * length);
    measure(out, [&] { add_batches<<<dim3(length / 256, count / per_block), 256>>>(out, batches, per_block, length); });
}

__global__ void median_filter(float *out, const float *in, int window)
{
    float sorted[32];
    for (int i = 0; i < window; i++) {
        float value = in[thread_index() + i];
        int at = i;
        for (; at > 0 && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = value;
    }
    out[thread_index()] = sorted[window / 2];
}

BENCHMARK(kernels, local_array_sort)
{
    const int n = 2 << 20, window = 15;
    auto in = random_reals(n + window - 1, 1);
    DeviceArray<float> out(n);
    measure(out, [&] { median_filter<<<n / 256, 256>>>(out, in, window); });
}

__device__ __noinline__ float interpolate(const float *table, int size, float x)
{
    float place = x * (size - 1);
    int below = min(int(place), size - 2);
    return table[below] + (place - below) * (table[below + 1] - table[below]);
}

// One function reads both a global table and a shared one, so its loads are generic.
__global__ void apply_curves(float *out, const float *in, const float *fine, int fine_size, const float *coarse)
{
    __shared__ float cached[256];
    cached[threadIdx.x] = coarse[threadIdx.x];
    __syncthreads();
    float x = in[thread_index()];
    for (int pass = 0; pass < 4; pass++)
        x = interpolate(cached, 256, interpolate(fine, fine_size, x));
    out[thread_index()] = x;
}

BENCHMARK(kernels, noinline_calls)
{
    const int n = 12 << 20, fine_size = 4096;
    auto in = random_reals(n, 1), fine = random_reals(fine_size, 2), coarse = random_reals(256, 3);
    DeviceArray<float> out(n);
    measure(out, [&] { apply_curves<<<n / 256, 256>>>(out, in, fine, fine_size, coarse); });
}
