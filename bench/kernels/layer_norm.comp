#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Buffer0 { float values[]; };
layout(binding = 1) buffer Buffer1 { float result[]; };
layout(push_constant) uniform Arguments { uint width; };

shared vec2 totals[64];

void main() {
    float x = values[gl_GlobalInvocationID.x];
    vec2 own = subgroupAdd(vec2(x, x * x)), sums = vec2(0);
    if (subgroupElect()) totals[gl_SubgroupID] = own;
    barrier();
    for (uint other = gl_SubgroupInvocationID; other < gl_NumSubgroups; other += gl_SubgroupSize)
        sums += totals[other];
    sums = subgroupAdd(sums);
    result[gl_GlobalInvocationID.x] = (width * x - sums.x) / sqrt(width * sums.y - sums.x * sums.x);
}
