#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Buffer0 { uint values[]; };
layout(binding = 1) buffer Buffer1 { uint result[]; };

shared uint totals[64];

void main() {
    uint at = gl_WorkGroupID.x * 256 + gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
    uint sum = subgroupInclusiveAdd(values[at]);
    if (gl_SubgroupInvocationID == gl_SubgroupSize - 1) totals[gl_SubgroupID] = sum;
    barrier();
    for (uint other = 0; other < gl_SubgroupID; other++) sum += totals[other];
    result[at] = sum;
}
