/* Under --no-text: hashes that show where two prompts differ, and not what they say.
 *
 * A hash of each token alone would be a substitution cipher, so each is of a window of tokens. The
 * key is random, and stays in the process. */
#include <errno.h>
#include <sys/random.h>

#include "target/recorder/engine/engine.h"

static uint64_t key[2];
static bool has_key;

static void make_key(void)
{
    int saved_errno = errno;
    has_key = getrandom(key, sizeof key, GRND_NONBLOCK) == sizeof key;
    errno = saved_errno;
}

bool hashes_are_ready(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    return has_key;
}

static inline uint64_t rotated(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

INLINED void mix(uint64_t *v)
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotated(v[1], 13) ^ v[0];
    v[3] = rotated(v[3], 16) ^ v[2];
    v[0] = rotated(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotated(v[1], 17) ^ v[2];
    v[3] = rotated(v[3], 21) ^ v[0];
    v[2] = rotated(v[2], 32);
}

/* SipHash-1-3, which libc lacks. Unlike xxHash, it is made so that its results do not give the key
 * away. */
int16_t hash_of_window(const int32_t *tokens, size_t last)
{
    uint64_t words[HASHED_WINDOW / 2 + 1] = {[HASHED_WINDOW / 2] = HASHED_WINDOW * sizeof *tokens
                                                                   << 56};
    size_t count = MIN(last + 1, (size_t)HASHED_WINDOW);
    memset(words, 0xFF, HASHED_WINDOW * sizeof *tokens);
    memcpy(words, tokens + last + 1 - count, count * sizeof *tokens);
    uint64_t v[] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                    key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        v[3] ^= words[i];
        mix(v);
        v[0] ^= words[i];
    }
    v[2] ^= 0xFF;
    mix(v);
    mix(v);
    mix(v);
    return (int16_t)(v[0] ^ v[1] ^ v[2] ^ v[3]);
}
