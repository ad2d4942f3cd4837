/* A table for the instruction sets that cannot move chosen lanes side by side. */
#pragma once

/* BITS_OF_BYTE[b] lists the positions of the set bits of b. The position of set bit n, counting
 * from 0, is the number of k from 1 to 7 for which the lowest k bits of b hold at most n ones. */
#define AT_MOST(b, bits, n) (__builtin_popcount((b) & ((1 << (bits)) - 1)) <= (n))
#define NTH(b, n)                                                                \
    (AT_MOST(b, 1, n) + AT_MOST(b, 2, n) + AT_MOST(b, 3, n) + AT_MOST(b, 4, n) + \
     AT_MOST(b, 5, n) + AT_MOST(b, 6, n) + AT_MOST(b, 7, n))
#define BITS1(b) \
    {NTH(b, 0), NTH(b, 1), NTH(b, 2), NTH(b, 3), NTH(b, 4), NTH(b, 5), NTH(b, 6), NTH(b, 7)}
#define BITS4(b) BITS1(b), BITS1(b + 1), BITS1(b + 2), BITS1(b + 3)
#define BITS16(b) BITS4(b), BITS4(b + 4), BITS4(b + 8), BITS4(b + 12)
#define BITS64(b) BITS16(b), BITS16(b + 16), BITS16(b + 32), BITS16(b + 48)
static const uint16_t BITS_OF_BYTE[256][8]
    __attribute__((aligned(16))) = {BITS64(0), BITS64(64), BITS64(128), BITS64(192)};
