// A libcuda.so for Taichi 1.7.4 that runs its PTX on the CPU, a warp at a time with the lanes in step.
//
// Its settings are variables whose names begin with EMULATE_. __main__.py describes REVERSE, ROUGH and RACES.
//   FOLDER                 keeps each module's PTX
//   VERSION, CAPABILITY    the driver's CUDA, as 13000 for 13.0; the card's compute capability, as 90 for 9.0
//   CONTEXT, LOAD, WAIT    the error with which making a context, loading a module or waiting for a stream fails
#include <unistd.h>

#include <fstream>
#include <mutex>
#include <utility>

#include "decode.hpp"

static void run(Function &function);

// Gives the function a poisoned frame, and calls `fill` and then `collect` around its run.
template <class Fill, class Collect> static void enter(Function &function, Fill fill, Collect collect) {
    if (!function.decoded) Decoder{function};
    if (function.running) throw Fault{UNSUPPORTED, "recursion in " + function.name};
    const u64 depth = warp.depth;
    const u32 mask = warp.mask;
    if ((warp.depth += function.frame_bytes) > STACK_BYTES) throw Fault{LAUNCH_FAILED, "the stack is full"};
    EACH_LANE (l) function.frame.lane[l] = warp.stack.lane[l] + depth;
    EACH_ACTIVE (l) poison(function.frame.lane[l], function.frame_bytes), fill(l);
    run(function);
    warp.activate(mask & ~warp.gone), warp.depth = depth;
    EACH_ACTIVE (l) collect(l);
}

static void call(Function &caller, const Instruction &each) {
    const u64 address = each.in[0]->lane[std::countr_zero(warp.mask)];
    auto &known = caller.module->functions;
    if (std::none_of(known.begin(), known.end(), [&](auto &named) { return u64(&named.second) == address; }))
        throw Fault{ILLEGAL_ADDRESS, "a call of " + hex(address) + ", which is no function of this module"};
    EACH_ACTIVE (l)
        if (each.in[0]->lane[l] != address) throw Fault{UNSUPPORTED, "lanes that call different functions"};
    Function &callee = *(Function *)address;
    auto &arguments = caller.calls[each.target];
    auto copy = [&](int lane, bool back) {
        for (size_t nth = 0; nth < arguments.size(); nth++) {
            void *ours = (void *)(caller.frame.lane[lane] + arguments[nth].offset);
            void *theirs = (void *)(callee.frame.lane[lane] + callee.parameters.at(nth).offset);
            memcpy(back ? ours : theirs, back ? theirs : ours, arguments[nth].bytes);
        }
    };
    enter(callee, [&](int lane) { copy(lane, false); }, [&](int lane) { copy(lane, true); });
}

static void run(Function &function) {
    struct Path {
        int at, join;
        u32 mask;
    };
    std::vector<Path> waiting{{0, int(function.code.size()), warp.mask}};
    Instruction *each = nullptr;
    function.running = true;
    try {
        while (!waiting.empty()) {
            auto [at, join, mask] = waiting.back();
            waiting.pop_back();
            if (at != join) warp.activate(mask & ~warp.gone);
            while (at != join && warp.mask) {
                each = &function.code[at++];
                if (each->run)
                    each->run(*each);
                else if (each->kind == Kind::CALL)
                    call(function, *each);
                else if (each->kind == Kind::EXIT)
                    warp.gone |= std::exchange(warp.mask, 0);
                else if (u32 taken =
                             each->in[0] ? warp.where(*each->in[0]) ^ (each->negated ? warp.mask : 0) : warp.mask;
                         taken == warp.mask)
                    at = each->target;
                else if (taken) {
                    if (each->join != join) waiting.push_back({each->join, join, warp.mask});
                    waiting.push_back({each->target, join = each->join, taken});
                    warp.activate(warp.mask ^ taken);
                }
            }
        }
    } catch (Fault &fault) {
        fault.text += "\n  in " + function.name + " at " + function.module->path + ":" + std::to_string(each->line);
        function.running = false;
        throw;
    }
    function.running = false;
}

static void launch(Function &entry, u32 grid, u32 block, void **arguments) {
    static const u64 STRIDE = STACK_BYTES + 4160, stacks = (u64)aligned_alloc(64, LANES * STRIDE);
    if (size_t at = entry.header.find(".maxntid");
        !grid || !block || block > (at == entry.header.npos ? 1024 : atol(&entry.header[at + 8])))
        throw Fault{BAD_VALUE, "a grid or a block of a size that " + entry.name + " cannot have"};
    races.touched = {};
    warp.ntid.fill(block), warp.nctaid.fill(grid);
    EACH_LANE (l) warp.stack.lane[l] = stacks + l * STRIDE, warp.laneid.lane[l] = l;
    const u64 in_block = (block + LANES - 1) / LANES, warps = grid * in_block;
    for (u64 nth = 0; nth < warps; nth++) {
        const u64 index = REVERSE ? warps - 1 - nth : nth, first = index % in_block * LANES;
        warp.ctaid.fill(index / in_block);
        EACH_LANE (l) warp.tid.lane[l] = first + l;
        warp.activate(block - first >= LANES ? ~0u : (1u << (block - first)) - 1);
        warp.gone = ~warp.mask, warp.depth = 0;
        auto fill = [&](int lane) {
            void **argument = arguments;
            for (Place place : entry.parameters)
                memcpy((void *)(entry.frame.lane[lane] + place.offset), *argument++, place.bytes);
        };
        enter(entry, fill, [](int) {});
    }
}

static std::recursive_mutex lock;
static thread_local void *context;
static pid_t owner;

// Each call's rules: one at a time, in the process that began, with a context, and in IEEE's default arithmetic.
template <class F> static int guarded(F action) {
    if (owner != getpid()) return FORKED;
    std::lock_guard held(lock);
    fenv_t before;
    fegetenv(&before), fesetenv(FE_DFL_ENV);
    Status status = OK;
    try {
        if (context != &lock) throw Fault{NO_CONTEXT, "a call from a thread that does not have the GPU's context"};
        action();
    } catch (Fault &fault) {
        fprintf(stderr, "emulated GPU: %s\n", fault.text.c_str()), status = fault.status;
    } catch (std::exception &error) {
        fprintf(stderr, "emulated GPU: PTX that cannot be read (%s)\n", error.what()), status = BAD_PTX;
    }
    fesetenv(&before);
    return status;
}

static int refusal(const std::string &call) { return setting(("EMULATE_" + call).c_str()); }

static char *on_device(u64 address, u64 bytes) {
    if (bytes && !memory.find(address, bytes))
        throw Fault{BAD_VALUE, std::to_string(bytes) + " bytes at " + hex(address) + " are not the device's"};
    return (char *)address;
}

extern "C" {
// For pretend_torch.py: a tensor's storage is the device's between these two calls.
void emulate_lend(u64 start, u64 bytes) {
    std::lock_guard held(lock);
    memory.ranges[start] = start + bytes;
}
void emulate_take_back(u64 start) {
    std::lock_guard held(lock);
    memory.remove(start);
}

int cuInit() { return (owner = owner ? owner : getpid()) == getpid() ? OK : FORKED; }
int cuDriverGetVersion(int *version) { return *version = setting("EMULATE_VERSION", 13000), OK; }
int cuDeviceGetCount(int *count) { return *count = 1, OK; }
int cuDeviceGet(int *device) { return *device = 0, OK; }
int cuDeviceGetName(char *name, int size) { return snprintf(name, size, "an emulated GPU"), OK; }
int cuMemGetInfo_v2(u64 *available, u64 *total) { return *available = *total = u64(80) << 30, OK; }
int cuDeviceGetAttribute(int *value, int attribute) {
    // Threads in a block, processors, unified addressing, the capability, shared memory, blocks on a processor, pools.
    const int capability = setting("EMULATE_CAPABILITY", 90);
    std::map<int, int> known = {{2, 1024},             {16, 2},         {41, 1},   {75, capability / 10},
                                {76, capability % 10}, {97, 227 << 10}, {106, 32}, {115, 1}};
    return known.contains(attribute) ? (*value = known[attribute], OK) : UNSUPPORTED;
}
int cuGetErrorName(int status, const char **name) {
    static const std::map<int, const char *> names = {{BAD_VALUE, "CUDA_ERROR_INVALID_VALUE"},
                                                      {NO_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                      {FORKED, "CUDA_ERROR_NOT_INITIALIZED"},
                                                      {NO_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
                                                      {BAD_PTX, "CUDA_ERROR_INVALID_PTX"},
                                                      {NEWER_PTX, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
                                                      {NOT_FOUND, "CUDA_ERROR_NOT_FOUND"},
                                                      {ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
                                                      {MISALIGNED, "CUDA_ERROR_MISALIGNED_ADDRESS"},
                                                      {LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED"},
                                                      {UNSUPPORTED, "CUDA_ERROR_NOT_SUPPORTED"}};
    return *name = names.contains(status) ? names.at(status) : "CUDA_ERROR_UNKNOWN", OK;
}
int cuGetErrorString(int, const char **text) { return *text = "see the emulated GPU's message on stderr", OK; }

int cuDevicePrimaryCtxRetain(void **handle) { return *handle = &lock, refusal("CONTEXT"); }
int cuDeviceGetDefaultMemPool(void **handle) { return *handle = &memory, OK; }
int cuCtxSetCurrent(void *chosen) { return context = chosen, OK; }
int cuCtxGetCurrent(void **handle) { return *handle = context, OK; }

int cuMemAlloc_v2(u64 *to, u64 bytes) {
    return guarded([&] {
        if (!(*to = memory.allocate(bytes))) throw Fault{NO_MEMORY, "no memory"};
    });
}
int cuMemFree_v2(u64 start) {
    return guarded([&] {
        if (!start) return;
        if (!memory.remove(start)) throw Fault{BAD_VALUE, "freeing " + hex(start) + ", which was not allocated"};
        free((void *)start);
    });
}
int cuPointerGetAttribute(int *kind, int attribute, u64 address) {
    std::lock_guard held(lock);
    return attribute != 2 ? UNSUPPORTED : memory.find(address, 1) ? (*kind = 2, OK) : BAD_VALUE;
}
int cuMemcpyHtoD_v2(u64 to, void *from, u64 bytes) {
    return guarded([&] { memcpy(on_device(to, bytes), from, bytes); });
}
int cuMemcpyDtoH_v2(void *to, u64 from, u64 bytes) {
    return guarded([&] { memcpy(to, on_device(from, bytes), bytes); });
}
int cuMemcpyDtoD_v2(u64 to, u64 from, u64 bytes) {
    return guarded([&] { memmove(on_device(to, bytes), on_device(from, bytes), bytes); });
}
int cuMemsetD8_v2(u64 to, u8 value, u64 count) {
    return guarded([&] { memset(on_device(to, count), value, count); });
}
int cuMemsetD32_v2(u64 to, u32 value, u64 count) {
    return guarded([&] { std::fill_n((u32 *)on_device(to, 4 * count), count, value); });
}
int cuMemAllocAsync(u64 *to, u64 bytes) { return cuMemAlloc_v2(to, bytes); }
int cuMemAllocManaged(u64 *to, u64 bytes) { return cuMemAlloc_v2(to, bytes); }
int cuMemFreeAsync(u64 start) { return cuMemFree_v2(start); }
int cuMemcpyHtoDAsync_v2(u64 to, void *from, u64 bytes) { return cuMemcpyHtoD_v2(to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void *to, u64 from, u64 bytes) { return cuMemcpyDtoH_v2(to, from, bytes); }

int cuModuleLoadDataEx(Module **module, const char *ptx) {
    if (int status = refusal("LOAD")) return status;
    return guarded([&] {
        const char *folder = getenv("EMULATE_FOLDER");
        *module = new Module{std::string(folder ? folder : ".") + "/" +
                             hex(std::hash<std::string_view>{}(ptx)).substr(2) + ".ptx"};
        if (folder) std::ofstream((*module)->path) << ptx;
        read_module(**module, ptx);
    });
}
int cuModuleGetFunction(Function **function, Module *module, const char *name) {
    auto found = module->functions.find(name);
    return found == module->functions.end() ? NOT_FOUND : (*function = &found->second, OK);
}
int cuLaunchKernel(Function *entry, u32 grid, u32 grid_y, u32 grid_z, u32 block, u32 block_y, u32 block_z, u32 shared,
                   void *, void **arguments) {
    if (grid_y * grid_z * block_y * block_z != 1 || shared) return UNSUPPORTED;
    return guarded([&] { launch(*entry, grid, block, arguments); });
}

// Taichi insists on finding the rest.
#define NOTHING_TO_DO(name)    \
    int name() {               \
        return guarded([] {}); \
    }
#define REFUSED(name) \
    int name() { return UNSUPPORTED; }
int cuMemPoolSetAttribute() { return OK; }
int cuStreamSynchronize() { return refusal("WAIT") ?: guarded([] {}); }
NOTHING_TO_DO(cuCtxSetLimit)
NOTHING_TO_DO(cuMemAdvise)
REFUSED(cuCtxCreate_v2)
REFUSED(cuStreamCreate)
REFUSED(cuFuncGetAttribute)
REFUSED(cuFuncSetAttribute)
REFUSED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
REFUSED(cuEventCreate)
REFUSED(cuEventDestroy)
REFUSED(cuEventRecord)
REFUSED(cuEventSynchronize)
REFUSED(cuEventElapsedTime)
REFUSED(cuImportExternalMemory)
REFUSED(cuImportExternalSemaphore)
REFUSED(cuExternalMemoryGetMappedBuffer)
REFUSED(cuExternalMemoryGetMappedMipmappedArray)
REFUSED(cuMipmappedArrayGetLevel)
REFUSED(cuSurfObjectCreate)
REFUSED(cuSignalExternalSemaphoresAsync)
REFUSED(cuWaitExternalSemaphoresAsync)
}
