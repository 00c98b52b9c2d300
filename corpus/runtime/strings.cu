// `printf` of strings that are made on the device. It prints what they hold at the time of the call.
#include "../prelude.h"

extern "C" __device__ int printf(const char *format, ...);

// Keeps the compiler from knowing the characters, or from dropping those that are written later.
INLINE char *hidden(char *text) {
    asm volatile("" : "+l"(text)::"memory");
    return text;
}

// Writes `count` letters from `first` on, with no zero after them.
INLINE void spell(char *text, char first, u32 count) {
    for (u32 index = 0; index < count; index++) text[index] = first + index;
}

INLINE void print_and_change(const char *space, char *text) {
    spell(text, 'a' + threadIdx.x, 5);
    text[5] = 0;
    printf("%s %s\n", space, text);
    spell(text, 'A' + threadIdx.x, 2);
    text[2] = 0;
    printf("%s then %s\n", space, text);
    text[0] = '?';
    hidden(text);
}

// The strings start at odd addresses, since nothing promises more of a `char *`.
KERNEL each_space(char *global) {
    __shared__ char shared[16];
    char local[8];
    print_and_change("local", local + 1);
    print_and_change("shared", shared + 1 + 7 * threadIdx.x);
    print_and_change("global", global + 1 + 7 * threadIdx.x);
}

// With a precision, an array needs no zero at its end.
KERNEL precision(char *unterminated, int count) {
    char local[3];
    spell(local, 'x', 3);
    printf("[%.3s] [%.3s]\n", local, unterminated);
    printf("[%.*s] [%.*s] [%.0s]\n", count, local, count + 2, unterminated, local);
    printf("[%6.2s] [%-*.*s] %d\n", local, 5, count, unterminated, 7);
}

KERNEL null_string(char *null) { printf("before %s after %d\n", null, 1); }

// The format says which arguments are strings, and is itself known only at run time.
KERNEL built_format(char conversion) {
    char format[12] = "%? %s %.1f\n", word[4];
    format[1] = conversion + 20 * threadIdx.x;
    spell(word, 'k', 3);
    word[3] = 0;
    printf(format, 255, word, 2.5);
    format[0] = word[0] = 0;
    hidden(format);
    hidden(word);
}

KERNEL several(char *global) {
    __shared__ char shared[4];
    char local[301], empty[1] = {0};
    spell(shared, 's', 3);
    shared[3] = 0;
    for (u32 index = 0; index < 300; index++) local[index] = '0' + index % 10;
    local[300] = 0;
    printf("%s|%d|%s|%s|%lld|%s|%s|%c\n", shared, -4, local + 297, "fixed", 1ll << 40, hidden(empty), global, '!');
    printf("%s\n", local);
}
