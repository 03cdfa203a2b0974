/* Makes system calls for the guard's tests, inside a guest, and prints how the last one ended.
 *
 * Usage: attempt [--i386] NUMBER ARGUMENT... [+ NUMBER ARGUMENT...]
 * An argument is a number, "result" for that of the call before, "x:" with bytes in hex, or else a string. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long parse(char *word, long result) {
    char *end;
    long number = strtol(word, &end, 0);
    if (*word && !*end)
        return number;
    if (strcmp(word, "result") == 0)
        return result;
    if (strncmp(word, "x:", 2) != 0)
        return (long)word;
    char *bytes = calloc(1, 4096);
    for (size_t i = 0; bytes && word[2 + 2 * i]; i++)
        bytes[i] = (char)strtol((char[]){word[2 + 2 * i], word[3 + 2 * i], 0}, NULL, 16);
    return (long)bytes;
}

int main(int count, char **words) {
    long result = 0;
    int i386 = count > 1 && strcmp(words[1], "--i386") == 0;
    if (!getenv("CORDON_SANDBOX"))
        return fputs("attempt runs only in a sandbox\n", stderr), 2;
    for (int next = 1 + i386; next < count && result >= 0; next++) {
        long values[7] = {0};
        for (size_t i = 0; i < 7 && next < count && strcmp(words[next], "+") != 0; i++)
            values[i] = parse(words[next++], result);
        if (i386)
            __asm__ volatile("int $0x80"
                             : "=a"(result)
                             : "a"(values[0]), "b"(values[1]), "c"(values[2])
                             : "memory");
        else if ((result = syscall(values[0], values[1], values[2], values[3], values[4], values[5],
                                   values[6])) < 0)
            result = -errno;
    }
    puts(result < 0 ? strerrorname_np((int)-result) : "done");
    return result < 0;
}
