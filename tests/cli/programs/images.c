// Arrays, mipmaps, textures, surfaces and references.
#include "harness.h"

int cuMipmappedArrayCreate(Handle *, const ArrayShape *, u32), cuMipmappedArrayGetLevel(Handle *, Handle, u32);
int cuTexObjectDestroy(uint64_t), cuArrayDestroy(Handle), cuMemcpyHtoA_v2(Handle, size_t, const void *, size_t);
int cuModuleGetTexRef(Handle *, Handle, const char *), cuTexRefSetArray(Handle, Handle, u32), cuTexRefSetFilterMode(Handle, u32);

enum { MIPMAP = 1, LINEAR = 2, PITCHED = 3, NORMALIZED = 2 };

static Address out;

static float result(void) {
    float value;
    OK(cuMemcpyDtoH_v2(&value, out, sizeof value));
    return value;
}

static float sample(uint64_t texture, float x, float y, float level) {
    Address handle = out + 8;
    OK(cuMemcpyHtoD_v2(handle, &texture, sizeof texture));
    OK(cuLaunchKernel(kernel("sample"), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out, &handle, &x, &y, &level}, NULL));
    return result();
}

static void upload(Handle array, const float *texels, size_t width, size_t height) {
    OK(cuMemcpy3D_v2(&(Copy){{.type = HOST, .host = texels, .pitch = 4 * width}, {.type = ARRAY, .array = array}, 4 * width, height, 1}));
}

static void surfaces(void) {
    Handle array;
    uint64_t line, surface;
    u32 row = 1, got[2][3];
    Address numbers = zeros(4);
    OK(cuArray3DCreate_v2(&array, &(ArrayShape){4, 3, 0, FORMAT_U32, 1, 2}));
    OK(cuSurfObjectCreate(&surface, &(Resource){.of = (uint64_t)array}));
    OK(cuTexObjectCreate(&line, &(Resource){LINEAR, numbers, FORMAT_U32, 1, .width = 16}, &(Sampler){.flags = 1}, NULL));
    OK(launch(kernel("iota"), 4, NULL, numbers, 10));
    OK(cuLaunchKernel(kernel("paint"), 1, 1, 1, 4, 1, 1, 0, NULL, (void *[]){&line, &surface, &row}, NULL));
    Side from = {4, 1, .type = ARRAY, .array = array}, to = {.type = HOST, .host = got, .pitch = sizeof got[0]};
    OK(cuMemcpy3D_v2(&(Copy){from, to, 12, 2, 1}));
    TRUE(!memcmp(got, (u32[]){15, 25, 35, 0, 0, 0}, sizeof got));
    EQUAL(cuMemcpy3D_v2(&(Copy){from, to, 12, 3, 1}), INVALID_VALUE);
    OK(cuTexObjectDestroy(line));
    OK(cuArrayDestroy(array));
    EQUAL(cuArrayDestroy(array), INVALID_HANDLE);
}

static void layers(void) {
    Handle array;
    u32 texels[3][2][2], got[2];
    for (int i = 0; i < 12; i++) texels[i / 4][i / 2 % 2][i % 2] = i;
    OK(cuArray3DCreate_v2(&array, &(ArrayShape){2, 2, 3, FORMAT_U32, 1, 1}));
    OK(cuMemcpy3D_v2(&(Copy){{.type = HOST, .host = texels, .pitch = 8, .height = 2}, {.type = ARRAY, .array = array}, 8, 2, 3}));
    OK(cuMemcpy3D_v2(&(Copy){{4, 1, 1, .type = ARRAY, .array = array}, {.type = HOST, .host = got, .pitch = 4, .height = 1}, 4, 1, 2}));
    TRUE(got[0] == 7 && got[1] == 11);
}

// These two are sampled from copies, which must follow what is written later.
static void pitched_memory_and_mipmaps(void) {
    uint64_t texture;
    Address rows = zeros(16);
    OK(cuTexObjectCreate(&texture, &(Resource){PITCHED, rows, FORMAT_F32, 1, 2, 2, 32, {0}}, &(Sampler){.filter = 1}, NULL));
    for (float corner = 4; corner < 10; corner += 4) {
        OK(cuMemcpyHtoD_v2(rows + 36, &corner, 4));
        TRUE(sample(texture, 1, 1, 0) == corner / 4);
    }
    OK(cuTexObjectDestroy(texture));

    Handle mipmap, levels[2];
    OK(cuMipmappedArrayCreate(&mipmap, &(ArrayShape){2, 2, 0, FORMAT_F32, 1, 0}, 2));
    for (u32 level = 0; level < 2; level++) OK(cuMipmappedArrayGetLevel(&levels[level], mipmap, level));
    Resource resource = {MIPMAP, .of = (uint64_t)mipmap};
    OK(cuTexObjectCreate(&texture, &resource, &(Sampler){.flags = NORMALIZED, .most = 1}, NULL));
    upload(levels[0], (float[]){1, 2, 3, 4}, 2, 2);
    upload(levels[1], (float[]){50}, 1, 1);
    TRUE(sample(texture, 0.75, 0.25, 0) == 2 && sample(texture, 0.75, 0.25, 1) == 50);
    OK(cuTexObjectCreate(&texture, &resource, &(Sampler){.flags = NORMALIZED, .most = 0}, NULL));
    TRUE(sample(texture, 0.75, 0.25, 1) == 2);
    EQUAL(cuTexObjectCreate(&texture, &resource, &(Sampler){.address = {3}, .border = {1}}, NULL), NOT_SUPPORTED);
}

static void references(void) {
    Handle array, ramp;
    OK(cuArray3DCreate_v2(&array, &(ArrayShape){2, 0, 0, FORMAT_F32, 1, 0}));
    OK(cuMemcpyHtoA_v2(array, 0, (float[]){10, 20}, 8));
    EQUAL(cuModuleGetTexRef(&ramp, module, "absent"), NOT_FOUND);
    OK(cuModuleGetTexRef(&ramp, module, "ramp"));
    OK(cuTexRefSetArray(ramp, array, 1));
    for (u32 filter = 0; filter < 2; filter++) {
        OK(cuTexRefSetFilterMode(ramp, filter));
        OK(launch(kernel("halfway"), 1, NULL, out, 0));
        TRUE(result() == (filter ? 15 : 20));
    }
}

int main(void) {
    start();
    out = zeros(4);
    surfaces();
    layers();
    pitched_memory_and_mipmaps();
    references();
}
