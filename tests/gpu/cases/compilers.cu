// Code that is compiled while the program runs, by NVRTC and nvJitLink.
#include "driver.h"

#include <nvJitLink.h>
#include <nvrtc.h>

#include <string>

// The source of a STORE_KERNEL that claims the line of the macro's use.
#define STORE_SOURCE(name)                                                                             \
    ("#line " + std::to_string(__LINE__) +                                                             \
     " \"" __FILE__ "\"\nextern \"C\" __global__ void " name "(int *out, int index) { out[index] = " + \
     std::to_string(STORED) + "; }")

using GetSize = nvrtcResult(nvrtcProgram, size_t *);
using Get = nvrtcResult(nvrtcProgram, char *);

static std::string compile(const std::string &source, std::vector<const char *> options, GetSize *get_size, Get *get)
{
    nvrtcProgram program;
    size_t size;
    options.push_back("-lineinfo");
    CHECK(nvrtcCreateProgram(&program, source.c_str(), "generated.cu", 0, nullptr, nullptr));
    CHECK(nvrtcCompileProgram(program, options.size(), options.data()));
    CHECK(get_size(program, &size));
    std::string output(size, 0);
    CHECK(get(program, output.data()));
    CHECK(nvrtcDestroyProgram(&program));
    return output;
}

CASE(nvrtc_cubin)
{
    std::string source = STORE_SOURCE("nvrtc_cubin"); // FAULT out-of-bounds global write 4
    check_image(compile(source, {"-arch=sm_90"}, nvrtcGetCUBINSize, nvrtcGetCUBIN).data(), "nvrtc_cubin", bad);
}

CASE(nvrtc_ptx)
{
    std::string source = STORE_SOURCE("nvrtc_ptx"); // FAULT out-of-bounds global write 4
    check_image(compile(source, {"-arch=compute_80"}, nvrtcGetPTXSize, nvrtcGetPTX).data(), "nvrtc_ptx", bad);
}

CASE(link_time_optimization)
{
    std::string source = STORE_SOURCE("optimized_late"); // FAULT out-of-bounds global write 4
    std::string code = compile(source, {"-arch=compute_90", "-dlto", "-rdc=true"}, nvrtcGetLTOIRSize, nvrtcGetLTOIR);
    const char *options[] = {"-arch=sm_90", "-lto", "-lineinfo"};
    nvJitLinkHandle link;
    size_t size;
    CHECK(nvJitLinkCreate(&link, 3, options));
    CHECK(nvJitLinkAddData(link, NVJITLINK_INPUT_LTOIR, code.data(), code.size(), "generated"));
    CHECK(nvJitLinkComplete(link));
    CHECK(nvJitLinkGetLinkedCubinSize(link, &size));
    std::string cubin(size, 0);
    CHECK(nvJitLinkGetLinkedCubin(link, cubin.data()));
    CHECK(nvJitLinkDestroy(&link));
    check_image(cubin.data(), "optimized_late", bad);
}
