/* The driver double's modules, launches and graphs. A rewritten kernel reads its added argument whether or not the
 * caller supplied one, as the real driver does. */
#include "base/memory.h"
#include "image/fatbin.h"
#include "internal.h"

enum { MAX_NODES = 8, MAX_BLOCK_THREADS = 1024 };

struct CUfunc_st {
    CUmodule module;
    enum double_kernel kernel;
};

/* It serves as a library too, and its functions as kernels. */
struct CUmod_st {
    const struct double_image *image; /* read lazily, like the real driver's */
    struct CUfunc_st functions[KERNEL_COUNT];
    CUdeviceptr variable;
    bool is_library;
    const void *fatbin;    /* of a library, in place of its image */
    CUmodule on_device[2]; /* a library's modules */
};

struct CUgraphNode_st {
    bool updatable;
    CUgraph body; /* of a conditional node */
    CUfunction function;
    CUDA_MEMSET_NODE_PARAMS set; /* of a memset node */
    struct double_run run;
    void *params[COUNT_OF(double_params) + 1];
};

struct CUgraph_st {
    size_t count;
    struct CUgraphNode_st nodes[MAX_NODES];
};

struct CUgraphExec_st {
    CUgraph origin;
    struct CUgraph_st copy;
};

static _Thread_local struct double_run last_run;

const struct double_run *double_last_run(void)
{
    return &last_run;
}

API(cuModuleLoadData, CUmodule *ret, const struct double_image *image)
{
    static const struct double_image compiled = {.header.e_ident = ELFMAG};
    if (memcmp(image, ELFMAG, SELFMAG))
        image = strstr((const char *)image, ".entry") ? &compiled : NULL;
    if (!image || image->kind == IMAGE_SPOILED)
        return CUDA_ERROR_INVALID_IMAGE;
    *ret = calloc(1, sizeof **ret);
    (*ret)->image = image;
    for (int i = 0; i < KERNEL_COUNT; i++)
        (*ret)->functions[i] = (struct CUfunc_st){*ret, i};
    return CUDA_SUCCESS;
}

API(cuModuleLoadDataEx, CUmodule *ret, const void *image, unsigned count, CUjit_option *keys, void **values)
{
    return double_cuModuleLoadData(ret, image);
}

API(cuLibraryLoadData, CUmodule *ret, const void *image, void *a, void *b, unsigned c, void *d, void *e, unsigned f)
{
    bool is_fatbin = !memcmp(image, &(uint32_t){FATBIN_MAGIC}, 4);
    CUresult result = double_cuModuleLoadData(ret, is_fatbin ? ".entry" : image);
    if (!result) {
        (*ret)->is_library = true;
        (*ret)->fatbin = is_fatbin ? image : NULL;
    }
    return result;
}

API(cuLibraryGetModule, CUmodule *ret, CUmodule library)
{
    struct fatbin_entry entry = {.payload = (const void *)library->image};
    struct cursor fatbin = cursor_over(library->fatbin, PTRDIFF_MAX);
    if (library->fatbin && fatbin_choose(fatbin_entries(&fatbin), double_sm(double_device()), false, &entry))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    CUmodule *module = &library->on_device[double_device()];
    CUresult result = *module ? CUDA_SUCCESS : double_cuModuleLoadData(module, (const void *)entry.payload);
    *ret = *module;
    return result;
}

API(cuModuleUnload, CUmodule module)
{
    free(module);
    return CUDA_SUCCESS;
}

API(cuLibraryUnload, CUmodule library)
{
    return double_cuModuleUnload(library);
}

API(cuModuleGetFunction, CUfunction *ret, CUmodule module, const char *name)
{
    for (int i = 0; i < KERNEL_COUNT; i++) {
        *ret = &module->functions[i];
        if (!strcmp(name, double_kernel_names[i]))
            return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

API(cuLibraryGetKernel, CUfunction *ret, CUmodule module, const char *name)
{
    return double_cuModuleGetFunction(ret, module, name);
}

API(cuModuleEnumerateFunctions, CUfunction *ret, unsigned count, CUmodule module)
{
    for (unsigned i = 0; i < count; i++)
        ret[i] = &module->functions[i];
    return CUDA_SUCCESS;
}

API(cuFuncGetModule, CUmodule *ret, CUfunction function)
{
    *ret = function->module;
    return CUDA_SUCCESS;
}

API(cuFuncGetName, const char **ret, CUfunction function)
{
    *ret = double_kernel_names[function->kernel];
    return CUDA_SUCCESS;
}

API(cuModuleGetGlobal_v2, CUdeviceptr *ret, size_t *ret_size, CUmodule module, const char *name)
{
    if (!module->variable)
        module->variable = double_allocate_unseen(DOUBLE_VARIABLE_BYTES + DOUBLE_VARIABLE_PADDING);
    *ret = module->variable;
    *ret_size = DOUBLE_VARIABLE_BYTES + DOUBLE_VARIABLE_PADDING;
    return CUDA_SUCCESS;
}

API(cuLibraryGetGlobal, CUdeviceptr *ret, size_t *ret_size, CUmodule library, const char *name)
{
    CUmodule module = NULL;
    return double_cuLibraryGetModule(&module, library) ?: double_cuModuleGetGlobal_v2(ret, ret_size, module, name);
}

static bool is_rewritten(CUfunction function)
{
    return function->module->image->kind == IMAGE_REWRITTEN;
}

static size_t own_param_count(CUfunction function)
{
    return function->kernel == KERNEL_RECURSIVE ? 0 : COUNT_OF(double_params);
}

API(cuFuncGetAttribute, int *ret, CUfunction_attribute attribute, CUfunction function)
{
    *ret = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS           ? DOUBLE_REGISTERS + 6 * is_rewritten(function)
           : attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES ? GMC_STACK_RESERVE * is_rewritten(function)
                                                             : 0;
    return CUDA_SUCCESS;
}

API(cuFuncGetParamInfo, CUfunction function, size_t index, size_t *ret_offset, size_t *ret_size)
{
    return index < own_param_count(function) + is_rewritten(function) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

struct CUlinkState_st {
    struct double_image image;
};

API(cuLinkCreate_v2, unsigned count, CUjit_option *keys, void **values, CUlinkState *ret)
{
    if (!double_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    *ret = malloc(sizeof **ret);
    (*ret)->image = double_image(IMAGE_ORIGINAL);
    (*ret)->image.header.e_flags = double_sm(double_device());
    for (unsigned i = 0; i < count; i++) {
        double_state.linked_with_line_info |= keys[i] == CU_JIT_GENERATE_LINE_INFO && values[i];
        if (keys[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES)
            values[i] = NULL;
    }
    return CUDA_SUCCESS;
}

API(cuLinkAddData_v2, CUlinkState link, CUjitInputType type, char *text, size_t size, const char *name, unsigned count,
    CUjit_option *keys, void **values)
{
    double_state.linked_with_line_info |= count && *keys == CU_JIT_GENERATE_LINE_INFO && *values;
    return type == CU_JIT_INPUT_PTX && strstr(text, ".entry") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

API(cuLinkComplete, CUlinkState link, void **ret, size_t *ret_size)
{
    *ret = &link->image;
    *ret_size = sizeof link->image;
    return CUDA_SUCCESS;
}

API(cuLinkDestroy, CUlinkState link)
{
    free(link);
    return CUDA_SUCCESS;
}

static CUresult read_arguments(struct CUgraphNode_st *node, CUfunction function, void **params, void **extra)
{
    CUmodule module = NULL;
    if (function->module->is_library && double_cuLibraryGetModule(&module, function->module))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    function = module ? &module->functions[function->kernel] : function;
    size_t count = own_param_count(function), added_offset = count ? DOUBLE_OWN_BYTES : 0;
    struct double_run run = {.rewritten = is_rewritten(function), .module = function->module->image->module};
    if (extra && run.rewritten && *(size_t *)extra[3] != added_offset + sizeof run.added)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        const struct gmc_param_info *param = &double_params[i];
        memcpy(run.own + param->offset, extra ? (char *)extra[1] + param->offset : params[i], param->size);
        node->params[i] = node->run.own + param->offset;
    }
    if (run.rewritten)
        memcpy(&run.added, extra ? (char *)extra[1] + added_offset : params[count], sizeof run.added);
    node->params[count] = &node->run.added;
    node->function = function;
    node->run = run;
    return CUDA_SUCCESS;
}

API(cuLaunchKernel, CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
    unsigned shared, CUstream stream, void **params, void **extra)
{
    CUgraph graph = capture_of(stream);
    struct CUgraphNode_st node = {0};
    if (double_state.sticky || bx > MAX_BLOCK_THREADS)
        return double_state.sticky ?: CUDA_ERROR_INVALID_VALUE;
    if (graph)
        return read_arguments(&graph->nodes[graph->count++], function, params, extra);
    CUresult result = read_arguments(&node, function, params, extra);
    last_run = node.run;
    if (double_state.run_kernel)
        double_state.run_kernel(params);
    return result;
}

API(cuLaunchKernel_ptsz, CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
    unsigned bz, unsigned shared, CUstream stream, void **params, void **extra)
{
    return double_cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra);
}

API(cuLaunchCooperativeKernel, CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
    unsigned bz, unsigned shared, CUstream stream, void **params)
{
    return double_cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, NULL);
}

API(cuLaunchKernelEx, const CUlaunchConfig *config, CUfunction function, void **params, void **extra)
{
    return double_cuLaunchKernel(function, 1, 1, 1, config->blockDimX, 1, 1, 0, config->hStream, params, extra);
}

API(cuGraphCreate, CUgraph *ret, unsigned flags)
{
    *ret = calloc(1, sizeof **ret);
    double_state.graphs++;
    return CUDA_SUCCESS;
}

API(cuGraphDestroy, CUgraph graph)
{
    free(graph);
    double_state.graphs--;
    return CUDA_SUCCESS;
}

API(cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode mode)
{
    return double_cuGraphCreate(&stream->capture, 0);
}

API(cuStreamEndCapture, CUstream stream, CUgraph *ret)
{
    *ret = TAKE(stream->capture);
    stream->invalidated = false;
    return CUDA_SUCCESS;
}

API(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus *ret)
{
    *ret = capture_of(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (*ret && stream->invalidated)
        *ret = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_SUCCESS;
}

API(cuGraphKernelNodeSetParams_v2, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    return read_arguments(node, params->func, params->kernelParams, params->extra);
}

API(cuGraphAddKernelNode_v2, CUgraphNode *ret, CUgraph graph, void *dependencies, size_t count,
    const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    *ret = &graph->nodes[graph->count++];
    return double_cuGraphKernelNodeSetParams_v2(*ret, params);
}

API(cuGraphAddNode_v2, CUgraphNode *ret, CUgraph graph, void *dependencies, void *edges, size_t count,
    struct node_params *params)
{
    if ((int)params->type != NODE_TYPE_CONDITIONAL)
        return double_cuGraphAddKernelNode_v2(ret, graph, dependencies, count, &params->kernel);
    *ret = &graph->nodes[graph->count++];
    params->conditional.bodies = &(*ret)->body;
    return double_cuGraphCreate(&(*ret)->body, 0);
}

API(cuGraphAddMemsetNode, CUgraphNode *ret, CUgraph graph, void *dependencies, size_t count,
    const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context)
{
    *ret = &graph->nodes[graph->count++];
    (*ret)->set = *params;
    return CUDA_SUCCESS;
}

API(cuGraphMemsetNodeGetParams, CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *ret)
{
    *ret = node->set;
    return CUDA_SUCCESS;
}

API(cuGraphExecMemsetNodeSetParams, CUgraphExec exec, CUgraphNode node, const void *params, CUcontext context)
{
    return CUDA_SUCCESS;
}

API(cuGraphNodeSetEnabled, CUgraphExec exec, CUgraphNode node, unsigned enabled)
{
    return CUDA_SUCCESS;
}

API(cuGraphKernelNodeSetAttribute, CUgraphNode node, int attribute, const int *value)
{
    node->updatable = *value;
    return CUDA_SUCCESS;
}

API(cuGraphKernelNodeGetAttribute, CUgraphNode node, int attribute, int *ret)
{
    *ret = node->updatable;
    return CUDA_SUCCESS;
}

API(cuGraphDestroyNode, CUgraphNode node)
{
    return CUDA_SUCCESS;
}

API(cuGraphGetNodes, CUgraph graph, CUgraphNode *ret, size_t *ret_count)
{
    for (size_t i = 0; ret && i < graph->count; i++)
        ret[i] = &graph->nodes[i];
    *ret_count = graph->count;
    return CUDA_SUCCESS;
}

API(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType *ret)
{
    *ret = node->body      ? (CUgraphNodeType)NODE_TYPE_CONDITIONAL
           : node->set.dst ? CU_GRAPH_NODE_TYPE_MEMSET
                           : CU_GRAPH_NODE_TYPE_KERNEL;
    return CUDA_SUCCESS;
}

API(cuGraphKernelNodeGetParams_v2, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2 *ret)
{
    *ret = (CUDA_KERNEL_NODE_PARAMS_v2){.func = node->function, .kernelParams = node->params};
    return CUDA_SUCCESS;
}

API(cuGraphInstantiateWithFlags, CUgraphExec *ret, CUgraph graph, unsigned long long flags)
{
    *ret = malloc(sizeof **ret);
    **ret = (struct CUgraphExec_st){graph, *graph};
    return CUDA_SUCCESS;
}

API(cuGraphExecUpdate_v2, CUgraphExec exec, CUgraph graph, void *ret_info)
{
    exec->copy = *graph;
    return CUDA_SUCCESS;
}

/* The node must still exist, in the graph that was instantiated. */
API(cuGraphExecKernelNodeSetParams_v2, CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    if (exec->copy.nodes[0].body && node == exec->copy.nodes[0].body->nodes)
        return double_cuGraphKernelNodeSetParams_v2(node, params);
    size_t index = ((uintptr_t)node - (uintptr_t)exec->origin->nodes) / sizeof *node;
    if (index >= exec->origin->count)
        return CUDA_ERROR_INVALID_VALUE;
    double_state.graph_changes++;
    return double_cuGraphKernelNodeSetParams_v2(&exec->copy.nodes[index], params);
}

API(cuGraphLaunch, CUgraphExec exec, CUstream stream)
{
    const struct CUgraphNode_st *last = &exec->copy.nodes[exec->copy.count - 1];
    last_run = (last->body ? last->body->nodes : last)->run;
    return CUDA_SUCCESS;
}

API(cuGraphExecDestroy, CUgraphExec exec)
{
    free(exec);
    return CUDA_SUCCESS;
}
