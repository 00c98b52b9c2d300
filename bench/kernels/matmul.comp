#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Buffer0 { uint a[]; };
layout(binding = 1) readonly buffer Buffer1 { uint b[]; };
layout(binding = 2) buffer Buffer2 { uint result[]; };
layout(push_constant) uniform Arguments { uint side; };

uvec4 bytes(uint word) { return uvec4(word) >> uvec4(0, 8, 16, 24) & 255; }

// Each invocation makes the elements that a thread of the kernel holds.
void main() {
    uint warp = gl_GlobalInvocationID.x / 32, lane = gl_GlobalInvocationID.x % 32, words = side / 4;
    uint top = warp / (side / 32) * 32 + lane / 4, left = warp % (side / 32) * 32 + lane % 4 * 2;
    uint sums[32];
    [[unroll]] for (uint i = 0; i < 32; i++) sums[i] = 0;
    for (uint k = 0; k < words; k++) {
        uvec4 rows[4], columns[8];
        [[unroll]] for (uint i = 0; i < 4; i++) rows[i] = bytes(a[(top + 8 * i) * words + k]);
        [[unroll]] for (uint i = 0; i < 8; i++) columns[i] = bytes(b[(left + i / 2 * 8 + i % 2) * words + k]);
        [[unroll]] for (uint i = 0; i < 32; i++) {
            uvec4 terms = rows[i / 8] * columns[i % 8];
            sums[i] += terms.x + terms.y + terms.z + terms.w;
        }
    }
    [[unroll]] for (uint i = 0; i < 32; i++)
        result[(top + i / 8 * 8) * side + left + i % 8 / 2 * 8 + i % 2] = sums[i];
}
