// A stand-in for the CUDA driver and runtime. Kernels do nothing, and device memory is host memory whose pages
// cost no RAM until they are touched. launcher.py adds every function that is not here, as one that succeeds.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

// Read from Python; counters.py has the same fields.
struct Counters {
  long host_syncs;       // calls that make the host wait for the device
  long pageable_copies;  // large copies to the device from memory that is not pinned, which wait too
  long illegal_calls;    // calls that a real driver refuses during a capture
  long captures, replays, pinned_bytes, capturing;
};
Counters standin_counters;

namespace {

long setting(const char* name, long otherwise) {
  const char* value = getenv(name);
  return value ? atol(value) : otherwise;
}

const int capability = setting("STANDIN_SM", 90);
const bool is_h100 = capability == 90, is_a100 = capability == 80;  // or else an A10
const size_t capacity = size_t(setting("STANDIN_MIB", 80400)) << 20;  // an 80 GB card, less its context
const size_t largest_copy = getenv("STANDIN_EXACT") ? SIZE_MAX : 4 << 20;  // a larger one would fill the RAM
const size_t staged_copy = 64 << 10;  // up to this size, a pageable copy does not wait
const int multiprocessors = is_h100 ? 132 : is_a100 ? 108 : 72;
const int shared_memory = is_h100 ? 232448 : is_a100 ? 166912 : 101376;

using Regions = std::map<char*, size_t>;
std::mutex mutex;
Regions device_regions, pinned_regions;
std::map<CUmemGenericAllocationHandle, size_t> physical_blocks;  // of expandable segments
size_t used;

cudaStream_t captured_stream;
unsigned long long capture_id;
thread_local bool captures_here;
thread_local cudaError_t last_error;

template <typename Handle>
Handle new_handle() {
  static std::atomic<uintptr_t> next{0x1000};
  return Handle(next += 16);
}

void* map_region(Regions& regions, size_t size) {
  void* start = mmap(nullptr, size ? size : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  regions[(char*)start] = size;
  return start;
}

size_t unmap_region(Regions& regions, void* start) {
  size_t size = regions[(char*)start];
  munmap(start, size);
  regions.erase((char*)start);
  return size;
}

bool contains(const Regions& regions, const void* address) {
  std::lock_guard guard(mutex);
  auto region = regions.upper_bound((char*)address);
  return region != regions.begin() && (--region, (char*)address < region->first + region->second);
}

cudaError_t refuse_in_capture(const char* call) {
  if (!captures_here) return cudaSuccess;
  standin_counters.illegal_calls++;
  fprintf(stderr, "stand-in GPU: %s during a capture\n", call);
  return last_error = cudaErrorStreamCaptureUnsupported;
}

cudaError_t wait_for_device() {
  standin_counters.host_syncs++;
  return refuse_in_capture("a host sync");
}

int attribute(int which) {
  switch (which) {
    case cudaDevAttrMaxThreadsPerBlock: return 1024;
    case cudaDevAttrMaxGridDimX: return 2147483647;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 65535;
    case cudaDevAttrMaxSharedMemoryPerBlock: return 49152;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return 65536;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1980000;
    case cudaDevAttrMultiProcessorCount: return multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2619000;
    case cudaDevAttrGlobalMemoryBusWidth: return 5120;
    case cudaDevAttrL2CacheSize: return 50 << 20;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrComputeCapabilityMajor: return capability / 10;
    case cudaDevAttrComputeCapabilityMinor: return capability % 10;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return shared_memory + 1024;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return shared_memory;
    default: return 0;
  }
}

// Most calls hand back one value and succeed.
template <typename Out, typename Value>
cudaError_t give(Out* out, Value value) {
  if (out) *out = Out(value);
  return cudaSuccess;
}

template <typename Out, typename Value>
CUresult driver_give(Out* out, Value value) {
  return CUresult(give(out, value));
}

}  // namespace

extern "C" {

// ---- The device

cudaError_t cudaGetDeviceCount(int* count) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return give(count, !visible || *visible);
}

int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDA_VERSION); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) { return give(value, attribute(which)); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) { return driver_give(value, attribute(which)); }
CUresult cuDriverGetVersion(int* version) { return driver_give(version, CUDA_VERSION); }
CUresult cuDeviceGet(CUdevice* device, int) { return driver_give(device, 0); }
CUresult cuCtxGetDevice(CUdevice* device) { return driver_give(device, 0); }
CUresult cuCtxGetCurrent(CUcontext* context) { return driver_give(context, 16L); }
CUresult cuGetErrorString(CUresult, const char** text) { return driver_give(text, "an error of the stand-in GPU"); }
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }  // NVRTC asks

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  return driver_give(active, 1);
}

cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int) {
  memset(p, 0, sizeof *p);
  strcpy(p->name, is_h100 ? "Stand-in for an NVIDIA H100" : is_a100 ? "Stand-in for an NVIDIA A100" : "Stand-in for an NVIDIA A10");
  p->major = capability / 10;
  p->minor = capability % 10;
  p->totalGlobalMem = capacity;
  p->multiProcessorCount = multiprocessors;
  p->warpSize = p->maxBlocksPerMultiProcessor = 32;
  p->maxThreadsPerBlock = p->maxThreadsDim[0] = p->maxThreadsDim[1] = 1024;
  p->maxThreadsDim[2] = 64;
  p->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  p->maxGridSize[0] = attribute(cudaDevAttrMaxGridDimX);
  p->maxGridSize[1] = p->maxGridSize[2] = attribute(cudaDevAttrMaxGridDimY);
  p->regsPerBlock = p->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
  p->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  p->sharedMemPerBlockOptin = shared_memory;
  p->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  p->l2CacheSize = attribute(cudaDevAttrL2CacheSize);
  p->memoryBusWidth = attribute(cudaDevAttrGlobalMemoryBusWidth);
  p->unifiedAddressing = 1;
  return cudaSuccess;
}

int standin_succeed() { return 0; }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  void* found = dlsym(RTLD_DEFAULT, name);
  *function = found ? found : (void*)standin_succeed;
  return give(result, cudaDriverEntryPointSuccess);
}

// ---- Memory

cudaError_t cudaMalloc(void** start, size_t size) {
  std::lock_guard guard(mutex);
  if (used + size > capacity) return last_error = cudaErrorMemoryAllocation;
  used += size;
  return give(start, map_region(device_regions, size));
}

cudaError_t cudaFree(void* start) {
  std::lock_guard guard(mutex);
  if (start) used -= unmap_region(device_regions, start);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** start, size_t size, unsigned) {
  std::lock_guard guard(mutex);
  standin_counters.pinned_bytes += size;
  return give(start, map_region(pinned_regions, size));
}

cudaError_t cudaFreeHost(void* start) {
  std::lock_guard guard(mutex);
  standin_counters.pinned_bytes -= unmap_region(pinned_regions, start);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = capacity - used;
  return give(total, capacity);
}

// An expandable segment reserves addresses, and maps blocks of physical memory to them as it grows.
CUresult cuMemAddressReserve(CUdeviceptr* start, size_t size, size_t, CUdeviceptr, unsigned long long) {
  std::lock_guard guard(mutex);
  return driver_give(start, map_region(device_regions, size));
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t) {
  std::lock_guard guard(mutex);
  unmap_region(device_regions, (void*)start);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* block, size_t size, const CUmemAllocationProp*, unsigned long long) {
  std::lock_guard guard(mutex);
  if (used + size > capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  *block = new_handle<CUmemGenericAllocationHandle>();
  used += physical_blocks[*block] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle block) {
  std::lock_guard guard(mutex);
  used -= physical_blocks[block];
  physical_blocks.erase(block);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size) {
  madvise((void*)start, size, MADV_DONTNEED);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  return driver_give(size, 2 << 20);
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind, cudaStream_t) {
  if (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost)
    if (cudaError_t error = refuse_in_capture("a copy to or from the host")) return error;
  if (kind == cudaMemcpyHostToDevice && size > staged_copy && !contains(pinned_regions, source))
    standin_counters.pageable_copies++;
  if (size <= largest_copy && !captures_here) memmove(target, source, size);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  standin_counters.host_syncs++;
  return cudaMemcpyAsync(target, source, size, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t) {
  if (size <= largest_copy && !captures_here) memset(target, value, size);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  memset(attributes, 0, sizeof *attributes);
  attributes->devicePointer = attributes->hostPointer = (void*)address;
  if (contains(device_regions, address)) attributes->type = cudaMemoryTypeDevice;
  if (contains(pinned_regions, address)) attributes->type = cudaMemoryTypeHost;
  return cudaSuccess;
}

// Triton asks this of each argument, and so refuses a tensor that is on the CPU.
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute, CUdeviceptr address) {
  bool known = contains(device_regions, (void*)address) || contains(pinned_regions, (void*)address);
  return known ? driver_give((CUdeviceptr*)out, address) : CUDA_ERROR_INVALID_VALUE;
}

// ---- Streams and events

cudaError_t cudaStreamSynchronize(cudaStream_t) { return wait_for_device(); }
cudaError_t cudaDeviceSynchronize() { return wait_for_device(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return wait_for_device(); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return give(stream, new_handle<cudaStream_t>()); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return give(event, new_handle<cudaEvent_t>()); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return give(milliseconds, 20); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return give(greatest, -5);
}

// ---- Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  captured_stream = stream;
  capture_id++;
  standin_counters.captures++;
  standin_counters.capturing = captures_here = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  standin_counters.capturing = captures_here = false;
  return give(graph, new_handle<cudaGraph_t>());
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  bool active = standin_counters.capturing && stream == captured_stream;
  return give(status, active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     size_t* dependencies) {
  give(id, capture_id);
  give(graph, 16L);
  give(dependencies, 0);
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, size_t* count) { return give(count, 1); }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t, unsigned long long) {
  return give(executable, new_handle<cudaGraphExec_t>());
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) {
  standin_counters.replays++;
  return cudaSuccess;
}

// ---- Kernels

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  memset(attributes, 0, sizeof *attributes);
  attributes->maxThreadsPerBlock = 1024;
  attributes->ptxVersion = attributes->binaryVersion = capability;
  attributes->numRegs = 32;
  attributes->maxDynamicSharedSizeBytes = shared_memory;
  return cudaSuccess;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return driver_give(value, 1024);
  return driver_give(value, which == CU_FUNC_ATTRIBUTE_NUM_REGS ? 32 : 0);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  return give(blocks, 2);
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  refuse_in_capture("loading a kernel");
  return driver_give(module, new_handle<CUmodule>());
}

CUresult cuModuleLoad(CUmodule* module, const char*) { return cuModuleLoadData(module, nullptr); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) { return driver_give(function, new_handle<CUfunction>()); }

int cublasCreate_v2(void** handle) { return give(handle, new_handle<void*>()); }
int cublasLtCreate(void** handle) { return give(handle, new_handle<void*>()); }
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*, int* found) { return give(found, 1); }

}  // extern "C"
