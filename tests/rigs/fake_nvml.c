/* A libnvidia-ml.so.1 that answers from files, which fake_nvml.py writes under $FAKE_NVML.
 *
 * A handle is the path of a device's folder. A call reads the file of its own name and arguments, such as
 * ClockInfo_1 or Field_165_3. It holds the answer, "!N" for error N, or "block" to wait until it changes.
 * No file means not supported. A file named "every", where there is one, answers every call instead.
 * Layouts follow nvml.h. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, TIMEOUT = 10, SIZE = 4096 };
typedef unsigned long long u64;
typedef const char *Device;
#define ROOT getenv("FAKE_NVML")
#define TRY(call) do { int code = (call); if (code) return code; } while (0)

static int slurp(Device device, const char *name, char *text) {
  char path[SIZE];
  snprintf(path, SIZE, "%s/%s", device, name);
  int file = open(path, O_RDONLY);
  if (file < 0) return 0;
  ssize_t length = read(file, text, SIZE - 1);
  text[length > 0 ? length : 0] = 0;
  close(file);
  return 1;
}

static int ask(Device device, char *text, const char *format, ...) {
  char name[128], path[SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(name, sizeof name, format, arguments);
  va_end(arguments);
  snprintf(path, SIZE, "%s/calls", device);
  int log = open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  dprintf(log, "%s\n", name);
  close(log);
  for (;; usleep(20000)) {
    if (!slurp(device, "every", text) && !slurp(device, name, text)) return NOT_SUPPORTED;
    if (strcmp(text, "block")) return text[0] == '!' ? atoi(text + 1) : 0;
  }
}

static u64 next(char **text) { return strtoull(*text, text, 10); }

static int child(Device parent, const char *name, Device *device) {
  char path[SIZE];
  snprintf(path, SIZE, "%s/%s", parent, name);
  if (access(path, F_OK)) return NOT_FOUND;
  *device = strdup(path);
  return 0;
}

static glob_t matches(const char *pattern) {
  char path[SIZE];
  glob_t found = {0};
  snprintf(path, SIZE, "%s/%s", ROOT, pattern);
  glob(path, 0, NULL, &found);
  return found;
}

/* Like the real one, it opens every GPU's node at once. */
int nvmlInitWithFlags(unsigned flags) {
  char text[SIZE];
  TRY(ask(ROOT, text, "Init"));
  glob_t nodes = matches("dev/nvidia*");
  for (size_t i = 0; i < nodes.gl_pathc; i++) open(nodes.gl_pathv[i], O_RDONLY | O_CLOEXEC);
  return 0;
}
const char *nvmlErrorString(int code) { return "another error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) {
  char text[SIZE];
  return snprintf(out, size, "%s", slurp(ROOT, "DriverVersion", text) ? text : "580.178.04"), 0;
}
/* The file ConfCompute holds whether the feature is on, and whether the GPUs have been set ready. */
int nvmlSystemGetConfComputeState(unsigned *state) {
  char text[SIZE];
  return state[1] = slurp(ROOT, "ConfCompute", text) && atoi(text), 0;
}
int nvmlSystemGetConfComputeGpusReadyState(unsigned *is_ready) {
  char text[SIZE];
  return *is_ready = slurp(ROOT, "ConfCompute", text) && atoi(text + 1), 0;
}
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = matches("0000:*").gl_pathc, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, Device *device) { return *device = matches("0000:*").gl_pathv[i], 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, Device *device) { return child(ROOT, address, device); }
int nvmlDeviceGetMigDeviceHandleByIndex(Device parent, unsigned index, Device *device) {
  char name[32];
  sprintf(name, "mig%u", index);
  return child(parent, name, device);
}
int nvmlDeviceGetPciInfo_v3(Device device, char *info) { return strcpy(info + 36, strrchr(device, '/') + 1), 0; }

#define CALL(name, parameters, answer, ...) \
  int nvmlDeviceGet##name parameters { \
    char text[SIZE], *at = text; \
    TRY(ask(device, text, __VA_ARGS__)); \
    answer; \
    return (void)at, 0; \
  }
#define TEXT(name) CALL(name, (Device device, char *out, unsigned size), snprintf(out, size, "%s", text), #name)
#define NUMBER(name, type) CALL(name, (Device device, type *out), *out = next(&at), #name)
#define UINT(name) NUMBER(name, unsigned)
#define UINT_OF(name) CALL(name, (Device device, unsigned of, unsigned *out), *out = next(&at), #name "_%u", of)
#define PAIR(name) CALL(name, (Device device, unsigned *a, unsigned *b), *a = next(&at); *b = next(&at), #name)
/* A struct of `count` like members, of which the first `skip` are the caller's. */
#define STRUCT(name, type, skip, count) \
  CALL(name, (Device device, type *out), for (int i = skip; i < count; i++) out[i] = next(&at), #name)

TEXT(Name) TEXT(UUID) TEXT(Serial) TEXT(VbiosVersion) TEXT(BoardPartNumber)
UINT(Index) UINT(MinorNumber) UINT(VirtualizationMode) UINT(PowerUsage) UINT(EnforcedPowerLimit) UINT(FanSpeed)
UINT(CurrPcieLinkWidth) UINT(MaxPcieLinkWidth) UINT(CurrPcieLinkGeneration) UINT(MaxPcieLinkGeneration)
UINT(ComputeMode) UINT(MaxMigDeviceCount) UINT(GpuInstanceId) UINT(NumaNodeId) UINT(DefaultEccMode)
NUMBER(TotalEnergyConsumption, u64) NUMBER(CurrentClocksThrottleReasons, u64)
UINT_OF(Temperature) UINT_OF(TemperatureThreshold) UINT_OF(ClockInfo) UINT_OF(MaxClockInfo)
UINT_OF(NvLinkRemoteDeviceType)
CALL(NvLinkRemotePciInfo_v2, (Device device, unsigned link, char *info), strcpy(info + 36, text),
     "NvLinkRemotePciInfo_%u", link)
PAIR(CudaComputeCapability) PAIR(EncoderUtilization) PAIR(DecoderUtilization) PAIR(MigMode)
STRUCT(UtilizationRates, unsigned, 0, 2) STRUCT(Attributes_v2, unsigned, 0, 1) STRUCT(FanSpeedRPM, unsigned, 2, 3)
STRUCT(RepairStatus, unsigned, 1, 3) STRUCT(MemoryInfo_v2, u64, 1, 5) STRUCT(C2cModeInfoV, unsigned, 0, 1)
CALL(MemoryErrorCounter, (Device device, int kind, int span, int block, u64 *out), *out = next(&at),
     "MemoryErrorCounter_%d_%d_%d", kind, span, block)

CALL(SramEccErrorStatus, (Device device, unsigned *out), out[24] = next(&at), "SramEccErrorStatus")
int nvmlDeviceValidateInforom(Device device) {
  char text[SIZE];
  return ask(device, text, "ValidateInforom");
}

typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } Process;

static int list_processes(char *at, unsigned *count, Process *out) {
  char version[SIZE];
  unsigned room = *count, pid, minor = 0;
  /* Drivers 535.43 to 535.98 add 8 bytes to each entry. */
  if (slurp(ROOT, "DriverVersion", version)) sscanf(version, "535.%u", &minor);
  size_t stride = sizeof(Process) + (minor >= 43 && minor <= 98 ? 8 : 0);
  for (*count = 0; (pid = next(&at)); ++*count) {
    Process process = {pid, next(&at), -1, -1};
    if (*count < room) memcpy((char *)out + *count * stride, &process, sizeof process);
  }
  return *count > room ? INSUFFICIENT_SIZE : 0;
}
#define PROCESSES(kind) \
  CALL(kind##RunningProcesses_v3, (Device device, unsigned *count, Process *out), \
       TRY(list_processes(at, count, out)), #kind "RunningProcesses")
PROCESSES(Compute) PROCESSES(Graphics) PROCESSES(MPSCompute)

typedef struct { unsigned pid; u64 time; unsigned sm, memory, encoder, decoder; } ProcessUse;

/* The file holds pairs of a pid and its percent. */
int nvmlDeviceGetProcessUtilization(Device device, ProcessUse *out, unsigned *count, u64 since) {
  char text[SIZE], *at = text;
  TRY(ask(device, text, "ProcessUtilization"));
  if (!out) return *count = 100, INSUFFICIENT_SIZE;
  unsigned pid, room = *count;
  for (*count = 0; *count < room && (pid = next(&at)); ++*count) out[*count] = (ProcessUse){pid, since + 1, next(&at)};
  return *count ? 0 : NOT_FOUND;
}

typedef struct { char cluster[16]; int status; unsigned clique; unsigned char state; } Fabric;
typedef struct { unsigned version; Fabric fabric; unsigned mask; unsigned char summary; } FabricV;

/* The file holds the state, the status, the health mask and its summary. */
CALL(GpuFabricInfo, (Device device, Fabric *out), out->state = next(&at); out->status = next(&at), "GpuFabricInfo_1")
CALL(GpuFabricInfoV, (Device device, FabricV *out),
     out->fabric.state = next(&at); out->fabric.status = next(&at); out->mask = next(&at);
     if (out->version >> 24 > 2) out->summary = next(&at),
     "GpuFabricInfo_%u", out->version >> 24)

/* A GPM sample holds its device's file: pairs of a metric's id and its value over the window just ended. */
typedef struct { char text[SIZE]; u64 order; } GpmSample;
typedef struct { unsigned id; int code; double value; char *names[3]; } GpmMetric;
typedef struct { unsigned version, count; GpmSample *older, *newer; GpmMetric metrics[]; } GpmRequest;
int fake_gpm_buffers;

int nvmlGpmQueryDeviceSupport(Device device, unsigned *support) {
  char text[SIZE];
  TRY(ask(device, text, "GpmSupport"));
  return support[1] = atoi(text), 0;
}
int nvmlGpmSampleAlloc(GpmSample **sample) { return fake_gpm_buffers++, *sample = calloc(1, sizeof **sample), 0; }
int nvmlGpmSampleFree(GpmSample *sample) { return fake_gpm_buffers--, free(sample), 0; }
static u64 gpm_samples;
int nvmlGpmSampleGet(Device device, GpmSample *sample) {
  return sample->order = ++gpm_samples, ask(device, sample->text, "GpmSample");
}
int nvmlGpmMigSampleGet(Device device, unsigned instance, GpmSample *sample) {
  return sample->order = ++gpm_samples, ask(device, sample->text, "GpmSample_%u", instance);
}
int nvmlGpmMetricsGet(GpmRequest *request) {
  if (request->version != 1 || !request->older->order || request->older->order >= request->newer->order)
    return INVALID_ARGUMENT;
  for (GpmMetric *metric = request->metrics; metric < request->metrics + request->count; metric++) {
    char *at = request->newer->text;
    metric->code = NOT_SUPPORTED;
    for (unsigned id; (id = next(&at));) {
      double value = strtod(at, &at);
      if (id == metric->id) metric->code = 0, metric->value = value;
    }
  }
  return 0;
}

typedef struct { unsigned id, scope; long long time, latency; int type, code; u64 value; } Field;

int nvmlDeviceGetFieldValues(Device device, int count, Field *fields) {
  char text[SIZE];
  TRY(ask(device, text, "FieldValues"));
  for (Field *field = fields; field < fields + count; field++) {
    field->code = ask(device, text, "Field_%u_%u", field->id, field->scope);
    field->type = 3;
    field->value = field->code ? 0xdead : strtoull(text, NULL, 10);
  }
  return 0;
}

/* The file "xids" only grows. A set starts at its end. */
typedef struct { Device device; size_t offset; } EventSet;
typedef struct { Device device; u64 type, data; } Event;

int nvmlEventSetCreate(EventSet **set) { return *set = calloc(1, sizeof **set), 0; }
int nvmlEventSetFree(EventSet *set) { return free(set), 0; }
int nvmlDeviceRegisterEvents(Device device, u64 types, EventSet *set) {
  char text[SIZE];
  TRY(ask(device, text, "xids"));
  *set = (EventSet){device, strlen(text)};
  return 0;
}
int nvmlEventSetWait_v2(EventSet *set, Event *event, unsigned milliseconds) {
  char text[SIZE], *at = text + set->offset;
  TRY(ask(set->device, text, "xids"));
  *event = (Event){set->device, 8, next(&at)};
  set->offset = at - text;
  return event->data ? 0 : TIMEOUT;
}
